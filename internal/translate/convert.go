package translate

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/federate/federate/internal/sqltype"
)

// A plain value is one that no longer depends on an engine: an int64 (booleans too), *apd.Decimal, float32, float64,
// string, []byte, moment or clock. SQLite's stored values are plain as they are.
type plain = any

// LossError says that a type cannot hold a value. It does not show the value.
type LossError struct {
	Type   sqltype.Type
	Reason error
}

func (e *LossError) Error() string {
	return fmt.Sprintf("a value does not fit the type %s: %v", describe(e.Type), e.Reason)
}

var (
	errKind     = errors.New("it is of another kind")
	errRange    = errors.New("it is out of range")
	errDigits   = errors.New("it has more digits than the type keeps")
	errTooLong  = errors.New("it is too long")
	errAlphabet = errors.New("it has a character that the type cannot store")
)

// Converter returns a function that turns a carried value of one type into a carried value of the other, or nil
// where no value changes. NULL stays NULL. The function fails with a *LossError rather than change a value's meaning.
// Its result may share the bytes of its argument.
func Converter(from, to sqltype.Type) (func(driver.Value) (driver.Value, error), error) {
	if from == to || from.Engine == to.Engine && (from.Engine == sqltype.SQLite || holdsAsItIs(to, from)) {
		return nil, nil
	}
	if from.Engine != sqltype.SQLite && to.Engine != sqltype.SQLite && family(shape(from).Class) != family(shape(to).Class) {
		return nil, fmt.Errorf("values of type %s cannot be converted to %s", describe(from), describe(to))
	}
	source, encode := shape(from), encoder(to)
	return func(v driver.Value) (driver.Value, error) {
		if v == nil {
			return nil, nil
		}
		p, err := decode(source, v)
		if err == nil {
			v, err = encode(p)
		}
		if err != nil {
			return nil, &LossError{Type: to, Reason: err}
		}
		return v, nil
	}, nil
}

// holdsAsItIs reports whether every carried value of from, a type of the same engine, is also one of to.
func holdsAsItIs(to, from sqltype.Type) bool {
	s, ok := wider(to, from)
	return ok && sameShape(s, to) && from.Class == to.Class && from.Scale == to.Scale &&
		isFixed(from) == isFixed(to) && (!isFixed(to) || from.Length == to.Length) &&
		(from.Collation.Charset == to.Collation.Charset || to.Collation.Charset == "utf8mb4")
}

// family returns one class for all those between which values convert.
func family(c sqltype.Class) sqltype.Class {
	switch {
	case c == sqltype.Bool || c.IsNumber():
		return sqltype.Decimal
	case c == sqltype.Date || c == sqltype.Instant:
		return sqltype.Timestamp
	case isTextual(c):
		return sqltype.Text
	}
	return c
}

// decode makes a carried value of the shape s plain.
func decode(s sqltype.Type, v driver.Value) (plain, error) {
	switch v := v.(type) {
	case bool:
		return boolNumber(v), nil
	case uint64:
		return parseNumber(strconv.FormatUint(v, 10))
	case float64:
		if s.Class == sqltype.Float32 && s.Engine != sqltype.SQLite {
			return float32(v), nil
		}
		return v, nil
	case int64, float32:
		return v, nil
	case []byte:
		if s.Class == sqltype.Bytes || s.Engine == sqltype.SQLite {
			return v, nil
		}
		return decodeText(s, string(v))
	case string:
		if s.Engine == sqltype.SQLite {
			return v, nil
		}
		return decodeText(s, v)
	}
	return decodeTime(s, v)
}

func decodeText(s sqltype.Type, text string) (plain, error) {
	switch {
	case s.Class == sqltype.Float32 || s.Class == sqltype.Float64:
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, errKind
		}
		return decode(s, f)
	case family(s.Class) == sqltype.Decimal:
		return parseNumber(text)
	case isTemporal(s.Class):
		return decodeTime(s, text)
	case isFixed(s):
		return strings.TrimRight(text, " "), nil
	}
	return text, nil
}

// encoder returns the function that makes a plain value a carried value of the type t.
func encoder(t sqltype.Type) func(plain) (driver.Value, error) {
	if t.Engine == sqltype.SQLite {
		return func(p plain) (driver.Value, error) { return encodeSQLite(t, p) }
	}
	if t.Class == sqltype.Other {
		t = shape(t)
	}
	encode := encodeText
	switch t.Class {
	case sqltype.Bool:
		encode = encodeBool
	case sqltype.Int:
		encode = encodeInt
	case sqltype.Decimal:
		encode = encodeDecimal
	case sqltype.Float32, sqltype.Float64:
		encode = encodeFloat
	case sqltype.Bytes:
		encode = encodeBytes
	case sqltype.Time:
		encode = encodeClock
	case sqltype.Date, sqltype.Timestamp, sqltype.Instant:
		encode = encodeMoment
	}
	return func(p plain) (driver.Value, error) { return encode(t, p) }
}

// encodeSQLite returns what SQLite stores for p in a column of the type t.
func encodeSQLite(t sqltype.Type, p plain) (driver.Value, error) {
	switch v := p.(type) {
	case moment:
		if t.Class == sqltype.Int {
			return unixSeconds(v)
		}
		return v.sqliteText()
	case clock:
		return v.text(-1), nil
	case string:
		if hasNumericAffinity(t) && isNumeral(strings.TrimSpace(v)) {
			n, err := parseNumber(strings.TrimSpace(v))
			if err != nil {
				return nil, err
			}
			return encodeSQLite(t, n)
		}
		return v, nil
	case []byte:
		return v, nil
	case *apd.Decimal:
		if n, err := v.Int64(); err == nil {
			return encodeSQLite(t, n)
		}
	case int64:
		if t.Affinity != sqltype.RealAffinity {
			return v, nil
		}
	}
	f, err := toFloat(p)
	if n, whole := wholeFloat(f); err == nil && whole && keepsIntegers(t) {
		return n, nil
	}
	return f, err
}

func hasNumericAffinity(t sqltype.Type) bool { return t.Affinity >= sqltype.NumericAffinity }
