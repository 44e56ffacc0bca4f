package route

import (
	"database/sql/driver"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/federate/federate/internal/sqltype"
)

const (
	// maxDigits bounds a number's length and exponent, and so the work of making its form.
	maxDigits = 1000
	// doubleDigits is how many digits survive a trip through a float64.
	doubleDigits = 15
	// Below maxExactDouble no two integers share a float64.
	maxExactDouble = 1 << 53
)

var (
	numberSyntax = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	errNotNumber = errors.New("it is not a plain number of at most 1000 digits")
)

func parseDecimal(text string) (*apd.Decimal, bool) {
	if len(text) > maxDigits || !numberSyntax.MatchString(text) {
		return nil, false
	}
	d, _, err := apd.NewFromString(text)
	return d, err == nil && d.Exponent <= maxDigits && d.Exponent >= -maxDigits
}

func decimalKey(d *apd.Decimal) key {
	if d.Form == apd.Finite {
		d, _ = new(apd.Decimal).Reduce(d)
		if n, err := d.Int64(); err == nil {
			return intKey(n)
		}
	}
	return key{kind: numberKey, decimal: d}
}

// shortest returns the shortest decimal that reads back as f.
func shortest(f float64) *apd.Decimal {
	d, err := new(apd.Decimal).SetFloat64(f)
	if err != nil {
		return &apd.Decimal{Form: apd.NaN}
	}
	return d
}

// floatKey keeps the order of floats, among themselves and against every int64.
func floatKey(f float64) key {
	if f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64 {
		return intKey(int64(f))
	}
	return decimalKey(shortest(f))
}

func toFloat(d *apd.Decimal) float64 {
	f, _ := d.Float64() // out of range gives an infinity, as it should
	return f
}

// aroundFloat spans the numbers that an engine may confuse with f when it computes in doubles.
func aroundFloat(f float64) span {
	below, above := math.Inf(-1), math.Inf(1)
	return span{floatKey(math.Nextafter(math.Nextafter(f, below), below)), floatKey(math.Nextafter(math.Nextafter(f, above), above))}
}

// survivesDouble reports whether every engine reads d as the nearest float64, and no number as short shares that.
func survivesDouble(d *apd.Decimal) bool {
	reduced, _ := new(apd.Decimal).Reduce(d)
	return reduced.NumDigits() <= doubleDigits && reduced.Exponent >= -22 && math.Abs(toFloat(d)) < maxExactDouble
}

// number is a value read as a number.
type number struct {
	*apd.Decimal
	// double means that the engine holds it as a float64, text that it is given as text.
	double, text bool
}

func readNumber(v driver.Value, engine sqltype.Engine) (number, error) {
	switch v := v.(type) {
	case int64:
		return number{Decimal: apd.New(v, 0)}, nil
	case uint64:
		return readNumber(sqltype.Numeral(strconv.FormatUint(v, 10)), engine)
	case bool:
		return readNumber(boolKey(v).n, engine)
	case float32:
		return readNumber(float64(v), engine)
	case float64:
		if engine != sqltype.Postgres && (math.IsNaN(v) || math.IsInf(v, 0)) {
			return number{}, errNotNumber
		}
		return number{Decimal: shortest(v), double: true}, nil
	case sqltype.Numeral:
		d, ok := parseDecimal(string(v))
		if !ok {
			return number{}, errNotNumber
		}
		if engine == sqltype.MySQL && strings.ContainsAny(string(v), "eE") {
			return readNumber(toFloat(d), engine)
		}
		return checkMySQLDigits(number{Decimal: d}, engine)
	}
	text, isText := asText(v)
	if !isText {
		return number{}, errConversion(v, "a number")
	}
	text = strings.Trim(text, " ")
	if d, ok := parseDecimal(text); ok {
		return checkMySQLDigits(number{Decimal: d, text: true}, engine)
	}
	if f, special := specialNumbers[strings.ToLower(text)]; special {
		return readNumber(f, engine)
	}
	return number{}, errNotNumber
}

var specialNumbers = map[string]float64{"nan": math.NaN(), "infinity": math.Inf(1), "-infinity": math.Inf(-1)}

// checkMySQLDigits doubts a number that MySQL's DECIMAL cannot hold, and so cuts as it reads it.
func checkMySQLDigits(n number, engine sqltype.Engine) (number, error) {
	if engine == sqltype.MySQL && (n.NumDigits()+int64(max(n.Exponent, 0)) > 65 || n.Exponent < -38) {
		return n, errors.New("it has more digits than MySQL keeps")
	}
	return n, nil
}

// exactDomain is an integer or decimal column of PostgreSQL or MySQL.
type exactDomain struct {
	sqltype.Type
	// least and most are what MySQL stores for a value out of range, where it does not refuse it.
	least, most key
}

func newExactDomain(t sqltype.Type) exactDomain {
	d := exactDomain{Type: t, least: floatKey(math.Inf(-1)), most: floatKey(math.NaN())}
	if t.Class == sqltype.Bool {
		d.Class, d.Bits = sqltype.Int, 8
	}
	if d.Class == sqltype.Int {
		d.Scale = 0
	}
	if t.Engine != sqltype.MySQL {
		return d
	}
	switch {
	case d.Class == sqltype.Int && d.Bits > 0 && t.Unsigned:
		most, _ := readNumber(uint64(math.MaxUint64)>>(64-d.Bits), t.Engine)
		d.most = decimalKey(most.Decimal)
	case d.Class == sqltype.Int && d.Bits > 0:
		d.least, d.most = intKey(math.MinInt64>>(64-d.Bits)), intKey(math.MaxInt64>>(64-d.Bits))
	case d.Class == sqltype.Decimal && t.Precision > 0:
		if most, ok := parseDecimal(strings.Repeat("9", t.Precision) + "e" + strconv.Itoa(-t.Scale)); ok {
			d.least, d.most = decimalKey(new(apd.Decimal).Neg(most)), decimalKey(most)
		}
	}
	if t.Unsigned {
		d.least = intKey(0)
	}
	return d
}

func (d exactDomain) traits() traits { return traits{family: "number", ordered: true, integers: true} }

func (d exactDomain) stored(v driver.Value) (span, error) {
	if n, isInt := v.(int64); isInt && d.Scale >= 0 {
		return exactly(d.clamp(intKey(n))), nil
	}
	n, err := readNumber(v, d.Engine)
	if err != nil {
		return span{}, err
	}
	if n.Form != apd.Finite || d.Class == sqltype.Decimal && d.Precision == 0 {
		return exactly(decimalKey(n.Decimal)), nil
	}
	if !n.double || d.Class == sqltype.Decimal {
		return exactly(d.round(n.Decimal, apd.RoundHalfUp)), nil
	}
	if f := toFloat(n.Decimal); math.Abs(f) >= maxExactDouble {
		around := aroundFloat(f)
		return span{d.clamp(around.low), d.clamp(around.high)}, nil
	}
	// A double halfway between two integers goes to the even one, or away from zero.
	even, away := d.round(n.Decimal, apd.RoundHalfEven), d.round(n.Decimal, apd.RoundHalfUp)
	if n.Negative {
		return span{away, even}, nil
	}
	return span{even, away}, nil
}

func (d exactDomain) round(n *apd.Decimal, rounding apd.Rounder) key {
	exponent := int32(-d.Scale)
	if n.Exponent < exponent {
		context := apd.Context{Precision: 4 * maxDigits, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent, Rounding: rounding}
		rounded := new(apd.Decimal)
		_, _ = context.Quantize(rounded, n, exponent) // the context traps nothing
		n = rounded
	}
	return d.clamp(decimalKey(n))
}

func (d exactDomain) clamp(k key) key {
	switch {
	case d.Engine != sqltype.MySQL:
		return k
	case k.compare(d.least) < 0:
		return d.least
	case k.compare(d.most) > 0:
		return d.most
	default:
		return k
	}
}

func (d exactDomain) compared(v driver.Value) (span, error) {
	if n, isInt := v.(int64); isInt {
		return exactly(intKey(n)), nil
	}
	n, err := readNumber(v, d.Engine)
	if err != nil {
		return span{}, err
	}
	keys := exactly(decimalKey(n.Decimal))
	if d.Engine != sqltype.MySQL {
		return keys, nil
	}
	// MySQL may compare a number with text or a float as two doubles, which long values share.
	wideColumn := d.Class == sqltype.Decimal && (d.Precision > doubleDigits || d.Precision == 0)
	if (n.double || n.text) && (wideColumn || !survivesDouble(n.Decimal)) {
		keys = aroundFloat(toFloat(n.Decimal))
	}
	// An index lookup may take the value as the column would store it, so that '2.5' finds 3.
	kept, err := d.stored(v)
	return keys.cover(kept), err
}

func (d exactDomain) written(text string) (key, error) { return writtenNumber(text) }

// writtenNumber also takes true and false, since MySQL and SQLite hold booleans as integers.
func writtenNumber(text string) (key, error) {
	if d, ok := parseDecimal(text); ok {
		return decimalKey(d), nil
	}
	if isTrue := strings.EqualFold(text, "true"); isTrue || strings.EqualFold(text, "false") {
		return boolKey(isTrue), nil
	}
	return key{}, errNotNumber
}

// floatDomain is a double precision column of PostgreSQL or MySQL.
type floatDomain struct{ sqltype.Type }

func newFloatDomain(t sqltype.Type) (domain, error) {
	// MySQL rounds a DOUBLE(M,D) as it stores it, and compares it with a tolerance.
	if t.Engine == sqltype.MySQL && strings.Contains(t.Name, "(") {
		return nil, errKeyType
	}
	return floatDomain{t}, nil
}

func (d floatDomain) traits() traits { return traits{family: "float", ordered: true} }

func (d floatDomain) stored(v driver.Value) (span, error) {
	keys, err := d.compared(v)
	if d.Unsigned && keys.low.compare(intKey(0)) < 0 {
		return exactly(intKey(0)), err
	}
	return keys, err
}

func (d floatDomain) compared(v driver.Value) (span, error) {
	n, err := readNumber(v, d.Engine)
	if err != nil {
		return span{}, err
	}
	return exactly(floatKey(toFloat(n.Decimal))), nil
}

func (d floatDomain) written(text string) (key, error) { return point(d.compared(text)) }

// boolDomain is PostgreSQL's boolean.
type boolDomain struct{}

func (boolDomain) traits() traits { return traits{family: "number", ordered: true, integers: true} }

func (d boolDomain) stored(v driver.Value) (span, error) { return d.compared(v) }

func (boolDomain) compared(v driver.Value) (span, error) {
	switch v := v.(type) {
	case bool:
		return exactly(boolKey(v)), nil
	case int64:
		return exactly(boolKey(v != 0)), nil
	}
	text, _ := asText(v)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "t", "true", "y", "yes", "on", "1":
		return exactly(boolKey(true)), nil
	case "f", "false", "n", "no", "off", "0":
		return exactly(boolKey(false)), nil
	default:
		return span{}, errConversion(v, "true or false")
	}
}

func (d boolDomain) written(text string) (key, error) { return point(d.compared(text)) }
