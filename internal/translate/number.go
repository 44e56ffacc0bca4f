package translate

import (
	"database/sql/driver"
	"math"
	"regexp"
	"strconv"

	"github.com/cockroachdb/apd/v3"

	"github.com/federate/federate/internal/sqltype"
)

const (
	// floatDigits is how many decimal digits always survive a trip through a float64.
	floatDigits = 15
	// noise is how far, in units of the last declared digit, arithmetic on REALs may leave a value from its decimal.
	noise = 1e-4
	// maxDigits bounds the numbers that are rescaled. It is PostgreSQL's largest declared precision.
	maxDigits = 1000
)

var numeral = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)

func isNumeral(text string) bool { return numeral.MatchString(text) }

func boolNumber(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func parseNumber(text string) (plain, error) {
	d, _, err := apd.NewFromString(text)
	if err != nil {
		return nil, errKind
	}
	return d, nil
}

func wholeFloat(f float64) (int64, bool) {
	return int64(f), f == math.Trunc(f) && math.Abs(f) < 1<<63
}

// toDecimal reads a float as the shortest decimal that identifies it.
func toDecimal(p plain) (*apd.Decimal, error) {
	var text string
	switch v := p.(type) {
	case *apd.Decimal:
		if v.Form != apd.Finite {
			return nil, errRange
		}
		return v, nil
	case int64:
		return apd.New(v, 0), nil
	case float32:
		text = strconv.FormatFloat(float64(v), 'f', -1, 32)
	case float64:
		text = strconv.FormatFloat(v, 'f', -1, 64)
	default:
		return nil, errKind
	}
	n, err := parseNumber(text)
	if err != nil {
		return nil, errRange
	}
	return toDecimal(n)
}

// toFloat returns the float64 that is printed as p is.
func toFloat(p plain) (float64, error) {
	switch v := p.(type) {
	case float64:
		if math.IsNaN(v) {
			return 0, errRange
		}
		return v, nil
	case float32:
		if f := float64(v); math.IsInf(f, 0) {
			return f, nil
		}
	}
	d, err := toDecimal(p)
	if err != nil {
		return 0, err
	}
	f, err := d.Float64()
	if err != nil {
		return 0, errRange
	}
	if back, err := toDecimal(f); err != nil || back.Cmp(d) != 0 {
		return 0, errDigits
	}
	return f, nil
}

// rescale rounds d to the scale, and reports whether that left its value alone.
func rescale(d *apd.Decimal, scale int, rounding apd.Rounder) (r *apd.Decimal, same bool, err error) {
	if scale > maxDigits || wholeDigits(d) > maxDigits {
		return nil, false, errRange
	}
	r = new(apd.Decimal)
	c := apd.Context{Precision: 2*maxDigits + 1, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent, Rounding: rounding}
	if _, err := c.Quantize(r, d, int32(-scale)); err != nil || r.Form != apd.Finite {
		return nil, false, errRange
	}
	r.Negative = r.Negative && !r.IsZero()
	return r, r.Cmp(d) == 0, nil
}

// wholeDigits counts the digits before the point. It is negative for a small fraction.
func wholeDigits(d *apd.Decimal) int {
	if d.IsZero() {
		return -maxDigits
	}
	return int(d.NumDigits()) + int(d.Exponent)
}

// survivesFloat reports whether d orders against other such numbers, and all integers, as its float64 does.
func survivesFloat(d *apd.Decimal) bool {
	var reduced apd.Decimal
	reduced.Reduce(d)
	return d.IsZero() || reduced.NumDigits() <= floatDigits && wholeDigits(d) <= floatDigits && wholeDigits(d) > -floatDigits
}

func encodeBool(_ sqltype.Type, p plain) (driver.Value, error) {
	n, err := encodeInt(sqltype.Type{Bits: 1, Unsigned: true}, p)
	return n == int64(1), err
}

func encodeInt(t sqltype.Type, p plain) (driver.Value, error) {
	n, ok := p.(int64)
	if f, isFloat := p.(float64); isFloat {
		n, ok = wholeFloat(f)
	}
	if !ok {
		d, err := toDecimal(p)
		if err == nil {
			if d, ok, err = rescale(d, 0, apd.RoundDown); err == nil && !ok {
				err = errDigits
			}
		}
		if err != nil {
			return nil, err
		}
		if n, err = d.Int64(); err != nil {
			if _, err := strconv.ParseUint(d.Text('f'), 10, 64); err == nil && signedBits(t) > 64 {
				return []byte(d.Text('f')), nil
			}
			return nil, errRange
		}
	}
	if high := n >> (max(signedBits(t), 1) - 1); t.Bits > 0 && high != 0 && (high != -1 || t.Unsigned) {
		return nil, errRange
	}
	return n, nil
}

func encodeDecimal(t sqltype.Type, p plain) (driver.Value, error) {
	if d, ok := p.(*apd.Decimal); ok && d.Form == apd.NaN && t.Engine == sqltype.Postgres {
		return []byte("NaN"), nil
	}
	d, err := toDecimal(p)
	if err != nil {
		return nil, err
	}
	if t.Precision == 0 {
		return d.Append(nil, 'f'), nil
	}
	r, same, err := rescale(d, t.Scale, apd.RoundHalfUp)
	switch {
	case err != nil:
		return nil, err
	case !same && !isNoise(p, r):
		return nil, errDigits
	case wholeDigits(r) > t.Precision-t.Scale || t.Unsigned && r.Negative:
		return nil, errRange
	}
	return r.Append(nil, 'f'), nil
}

// isNoise reports whether p is a float that differs from d only as binary arithmetic leaves it: 0.1 + 0.2 from 0.30.
func isNoise(p plain, d *apd.Decimal) bool {
	f, isFloat := p.(float64)
	near, err := d.Float64()
	unit := math.Pow10(int(d.Exponent))
	return isFloat && err == nil && math.Abs(f-near) <= max(noise*unit, min(math.Abs(f)*1e-15, unit/10))
}

func encodeFloat(t sqltype.Type, p plain) (driver.Value, error) {
	if f, ok := p.(float32); ok && t.Engine == sqltype.Postgres && math.IsNaN(float64(f)) {
		return float64(f), nil
	}
	f, err := toFloat(p)
	switch {
	case err != nil:
		return nil, err
	case math.IsInf(f, 0) && t.Engine == sqltype.MySQL:
		return nil, errRange
	case t.Class == sqltype.Float64:
		return f, nil
	}
	short, err := toFloat(float32(f))
	switch {
	case err != nil || short != f && float64(float32(f)) != f:
		return nil, errDigits
	case t.Engine == sqltype.MySQL:
		return float64(float32(f)), nil
	}
	return short, nil
}
