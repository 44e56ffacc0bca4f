// Package merge combines streams of rows: it appends, merges in order, sorts, removes duplicates, adds up
// partial aggregates and limits. It knows no SQL and no engine; an [Order] or an [Arithmetic] tells it how
// values compare and add.
//
// An operator owns its inputs: closing it closes them. If an input fails, the result fails, because a short
// result would pass for a full one.
package merge

import "database/sql/driver"

// Stream is a source of rows, used by one goroutine at a time.
type Stream interface {
	// Width is the number of columns.
	Width() int
	// Next fills dest, which has Width elements, and returns io.EOF after the last row.
	// A []byte value is valid until the next call.
	Next(dest []driver.Value) error
	// Close releases the stream. It may be called before the end, and more than once.
	Close() error
}

// Order says how the values of one column compare. None of its functions is ever given NULL.
type Order struct {
	// Compare returns a negative number, zero or a positive number as a is below, equal to or above b.
	Compare func(a, b driver.Value) int
	// AppendKey appends bytes that are the same for two values exactly if they are equal.
	AppendKey func(dst []byte, v driver.Value) []byte
	// Rank asks an engine for a rank for each value: equal for equal values, larger for larger ones.
	// It is used where the function that an operator needs is nil. Ranks of different calls are unrelated.
	Rank func(values []driver.Value) ([]int64, error)
}

// Key is a column and the way its values compare. NULL equals NULL.
type Key struct {
	Column int
	Order  Order
}

// SortKey is one term of an ORDER BY. NullsFirst is the place of NULL in the result, whatever Desc is.
type SortKey struct {
	Key
	Desc       bool
	NullsFirst bool
}

// Arithmetic starts a total of zero that adds and divides as one engine does for one type.
type Arithmetic func() Total

// Total is a running sum.
type Total interface {
	// Add adds a partial sum, which is not NULL. It keeps no reference to v.
	Add(v driver.Value) error
	// Sum returns what SUM would.
	Sum() (driver.Value, error)
	// Avg returns what AVG would over count values, which is above zero.
	Avg(count int64) (driver.Value, error)
}
