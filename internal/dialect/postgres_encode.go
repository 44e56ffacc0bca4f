package dialect

import (
	"bytes"
	"database/sql/driver"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/federate/federate/internal/sqltype"
)

// postgresEncoder refuses what a cast to t would silently cut or round, as happens when t is out of date.
func postgresEncoder(t sqltype.Type) encoder {
	switch t.Class {
	case sqltype.Bool, sqltype.Int:
		return appendExact
	case sqltype.Decimal:
		return func(dst []byte, v driver.Value) ([]byte, bool) {
			out, ok := appendExact(dst, v)
			return out, ok && (t.Precision == 0 || len(splitDigits(out[len(dst):]).fraction) <= max(t.Scale, 0))
		}
	case sqltype.Float32, sqltype.Float64:
		return appendPostgresFloat
	case sqltype.Bytes:
		return func(dst []byte, v driver.Value) ([]byte, bool) { return appendHex(append(dst, `\x`...), v) }
	case sqltype.Date, sqltype.Time, sqltype.Timestamp, sqltype.Instant:
		return postgresTimeEncoder(t)
	}
	name := postgresName(t)
	if name == "record" || name == "record[]" { // these have no input function
		return onlyNull
	}
	limited := t.Class == sqltype.Text && t.Length > 0 && strings.HasSuffix(name, ")")
	return func(dst []byte, v driver.Value) ([]byte, bool) {
		out, ok := appendText(dst, v)
		text := out[len(dst):]
		tooLong := limited && len(text) > t.Length && utf8.RuneCount(text) > t.Length
		return out, ok && !tooLong && bytes.IndexByte(text, 0) < 0
	}
}

func appendPostgresFloat(dst []byte, v driver.Value) ([]byte, bool) {
	f, ok := asFloat(v)
	return appendFloat(dst, f, 'g'), ok
}

func postgresTimeEncoder(t sqltype.Type) encoder {
	unit := 1 // the nanoseconds in the type's last digit
	for range 9 - t.Scale {
		unit *= 10
	}
	return func(dst []byte, v driver.Value) ([]byte, bool) {
		moment, ok := v.(time.Time)
		if !ok {
			return appendText(dst, v) // infinity
		}
		if t.Class == sqltype.Time {
			return appendPostgresTime(dst, moment), moment.Nanosecond()%unit == 0
		}
		return appendPostgresTimestamp(dst, moment, t.Class == sqltype.Instant), moment.Nanosecond()%unit == 0
	}
}

func appendPostgresTime(dst []byte, t time.Time) []byte {
	if t.Year() == 0 && t.YearDay() == 2 { // how lib/pq returns the end of the day
		return append(dst, "24:00:00"...)
	}
	return appendClock(dst, t)
}

func appendPostgresTimestamp(dst []byte, t time.Time, zoned bool) []byte {
	zone, era := "", ""
	if zoned {
		t, zone = t.UTC(), "+00"
	}
	year, month, day := t.Date()
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	dst = appendClock(append(appendDate(dst, year, month, day), ' '), t)
	return append(append(dst, zone...), era...)
}

func appendDate(dst []byte, year int, month time.Month, day int) []byte {
	dst = append(appendPadded(dst, year, 1000), '-')
	dst = append(appendPadded(dst, int(month), 10), '-')
	return appendPadded(dst, day, 10)
}

func appendClock(dst []byte, t time.Time) []byte {
	hour, minute, second := t.Clock()
	dst = append(appendPadded(dst, hour, 10), ':')
	dst = append(appendPadded(dst, minute, 10), ':')
	dst = appendPadded(dst, second, 10)
	if t.Nanosecond() != 0 {
		dst = bytes.TrimRight(appendPadded(append(dst, '.'), t.Nanosecond(), 1e8), "0")
	}
	return dst
}

// appendPadded appends n with leading zeros, to as many digits as the power of ten has.
func appendPadded(dst []byte, n, power int) []byte {
	for ; power > 1 && n < power; power /= 10 {
		dst = append(dst, '0')
	}
	return strconv.AppendInt(dst, int64(n), 10)
}

// postgresArray encodes one column of r as an array literal.
func postgresArray(r *Relation, column int) (string, error) {
	var (
		encode  = postgresEncoder(r.Columns[column].Type)
		literal = append(make([]byte, 0, 2+8*len(r.Rows)), '{')
		text    []byte
	)
	for i, row := range r.Rows {
		if i > 0 {
			literal = append(literal, ',')
		}
		if row[column] == nil {
			literal = append(literal, "NULL"...)
			continue
		}
		var ok bool
		if text, ok = encode(text[:0], row[column]); !ok {
			return "", lossy(r.Columns[column], row[column])
		}
		literal = append(literal, '"')
		for _, c := range text {
			if c == '"' || c == '\\' {
				literal = append(literal, '\\')
			}
			literal = append(literal, c)
		}
		literal = append(literal, '"')
	}
	return string(append(literal, '}')), nil
}
