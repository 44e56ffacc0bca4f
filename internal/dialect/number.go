package dialect

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/federate/federate/merge"
)

// magnitude is a number's place among the kinds of number, in PostgreSQL's order.
type magnitude int8

const (
	negativeInfinity magnitude = iota - 2
	negative
	zero
	positive
	positiveInfinity
	notANumber
)

// digits is a decimal number, as views of its text.
type digits struct {
	kind magnitude
	// whole has no leading zeros, and fraction no trailing ones.
	whole, fraction []byte
	// scale counts the digits after the point as written.
	scale int
}

// splitDigits reads a decimal as the engines print it. It does not check the digits; see valid.
func splitDigits(text []byte) digits {
	switch string(text) {
	case "NaN":
		return digits{kind: notANumber}
	case "Infinity":
		return digits{kind: positiveInfinity}
	case "-Infinity":
		return digits{kind: negativeInfinity}
	}
	d := digits{kind: positive, whole: text}
	if len(text) > 0 && text[0] == '-' {
		d.kind, d.whole = negative, text[1:]
	}
	if point := bytes.IndexByte(d.whole, '.'); point >= 0 {
		d.whole, d.fraction = d.whole[:point], d.whole[point+1:]
	}
	d.scale = len(d.fraction)
	d.whole, d.fraction = bytes.TrimLeft(d.whole, "0"), bytes.TrimRight(d.fraction, "0")
	if len(d.whole)+len(d.fraction) == 0 {
		d.kind = zero
	}
	return d
}

func (d digits) finite() bool { return d.kind >= negative && d.kind <= positive }

func (d digits) valid() bool { return allDigits(d.whole) && allDigits(d.fraction) }

func allDigits(text []byte) bool {
	for _, c := range text {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}

func (d digits) compare(o digits) int {
	if d.kind != o.kind {
		return cmp.Compare(d.kind, o.kind)
	}
	order := cmp.Or(cmp.Compare(len(d.whole), len(o.whole)), bytes.Compare(d.whole, o.whole), bytes.Compare(d.fraction, o.fraction))
	if d.kind == negative {
		return -order
	}
	return order
}

// decimalText returns a number's text, whatever form a driver gave it, or nil for another value.
func decimalText(v driver.Value) (text []byte) {
	switch v := v.(type) {
	case []byte:
		text = v
	case float64:
		text = appendFloat(nil, v, 'f')
	case float32:
		text = appendFloat(nil, float64(v), 'f')
	default:
		text, _ = appendExact(nil, v)
	}
	return text
}

// appendFloat spells infinities as PostgreSQL does.
func appendFloat(dst []byte, f float64, format byte) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	default:
		return strconv.AppendFloat(dst, f, format, -1, 64)
	}
}

func appendExact(dst []byte, v driver.Value) ([]byte, bool) {
	switch v := v.(type) {
	case int64:
		return strconv.AppendInt(dst, v, 10), true
	case uint64:
		return strconv.AppendUint(dst, v, 10), true
	case bool:
		return strconv.AppendInt(dst, boolNumber(v), 10), true
	default:
		return appendText(dst, v)
	}
}

func boolNumber(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// exactOrder orders integers, decimals and booleans. 1.0 equals 1.00, and NaN is above all else.
var exactOrder = merge.Order{
	Compare: func(a, b driver.Value) int {
		if x, ok := a.(int64); ok {
			if y, ok := b.(int64); ok {
				return cmp.Compare(x, y)
			}
		}
		return splitDigits(decimalText(a)).compare(splitDigits(decimalText(b)))
	},
	AppendKey: func(dst []byte, v driver.Value) []byte {
		if n, ok := v.(int64); ok {
			return strconv.AppendInt(dst, n, 10)
		}
		switch d := splitDigits(decimalText(v)); {
		case !d.finite():
			return append(dst, decimalText(v)...)
		case d.kind == zero:
			return append(dst, '0')
		default:
			if d.kind == negative {
				dst = append(dst, '-')
			}
			dst = append(dst, d.whole...)
			if len(d.fraction) > 0 {
				dst = append(append(dst, '.'), d.fraction...)
			}
			return dst
		}
	},
}

func asFloat(v driver.Value) (float64, bool) {
	switch v := v.(type) {
	case float64:
		return v, true
	case float32:
		return float64(v), true
	case int64:
		return float64(v), true
	default:
		f, err := strconv.ParseFloat(string(decimalText(v)), 64)
		return f, err == nil
	}
}

// floatOrder orders floats. -0 equals 0, and NaN equals itself and is above all else.
var floatOrder = merge.Order{
	Compare: func(a, b driver.Value) int {
		x, _ := asFloat(a)
		y, _ := asFloat(b)
		return cmp.Compare(-y, -x) // cmp puts NaN first
	},
	AppendKey: func(dst []byte, v driver.Value) []byte {
		f, _ := asFloat(v)
		return appendFloatKey(dst, f)
	},
}

func appendFloatKey(dst []byte, f float64) []byte {
	if f == 0 {
		f = 0 // not -0
	} else if math.IsNaN(f) {
		f = math.NaN()
	}
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f))
}

func appendIntKey(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)) //nolint:gosec // only the bits matter
}

// orderBy orders values by a number that each one has.
func orderBy(number func(driver.Value) int64) merge.Order {
	return merge.Order{
		Compare:   func(a, b driver.Value) int { return cmp.Compare(number(a), number(b)) },
		AppendKey: func(dst []byte, v driver.Value) []byte { return appendIntKey(dst, number(v)) },
	}
}
