package main

import (
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
)

// answer gathers what a side returned. A nil *answer reads every value and keeps nothing.
type answer struct {
	mu       sync.Mutex // covers rows, which a fan-out adds to from several goroutines
	rows     []row
	affected int64
}

// row is a row as it is compared. SQLite adds money as floats, whose last digits depend on the order of the terms.
type row struct {
	text   string
	floats []float64
}

func newRow(values []any) (r row) {
	for _, v := range values {
		switch v := v.(type) {
		case float64:
			r.floats = append(r.floats, v)
		case []byte:
			r.text += string(v)
		default:
			r.text += fmt.Sprint(v)
		}
		r.text += "|"
	}
	return r
}

func (r row) equal(other row) bool {
	return r.text == other.text && slices.EqualFunc(r.floats, other.floats, func(x, y float64) bool {
		return math.Abs(x-y) <= 1e-12*math.Abs(y)
	})
}

func (a *answer) scan(rows *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, dest := make([]any, len(columns)), make([]any, len(columns))
	for i := range dest {
		dest[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if a != nil {
			a.mu.Lock()
			a.rows = append(a.rows, newRow(values))
			a.mu.Unlock()
		}
	}
	return rows.Err()
}

func (a *answer) count(result sql.Result, err error) error {
	if a == nil || err != nil {
		return err
	}
	affected, err := result.RowsAffected()
	a.affected += affected
	return err
}

// agreement is what two answers must share.
type agreement int

const (
	sameRows  agreement = iota
	sameOrder           // and the same rows
	unmerged            // the wanted rows, among others that a merge would have dropped
)

// diff returns nil if a passes for want. It may drop rows from a.
func (a *answer) diff(want *answer, need agreement) error {
	got := a.rows
	if need == unmerged {
		got = slices.DeleteFunc(got, func(r row) bool { return !slices.ContainsFunc(want.rows, r.equal) })
	}
	if a.affected != want.affected {
		return fmt.Errorf("%d rows affected, but %d in one database", a.affected, want.affected)
	}
	if len(got) != len(want.rows) {
		return fmt.Errorf("%d rows, but %d in one database", len(got), len(want.rows))
	}
	wanted := want.rows
	if need != sameOrder {
		byText := func(a, b row) int { return strings.Compare(a.text, b.text) }
		got, wanted = slices.SortedFunc(slices.Values(got), byText), slices.SortedFunc(slices.Values(wanted), byText)
	}
	for i := range got {
		if !got[i].equal(wanted[i]) {
			return fmt.Errorf("row %v, but %v in one database", got[i], wanted[i])
		}
	}
	return nil
}
