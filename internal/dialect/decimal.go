package dialect

import (
	"bytes"
	"database/sql/driver"
	"fmt"
	"math/big"
)

// decimal is an exact running sum: coefficient / 10^scale, or a value that is not finite.
type decimal struct {
	coefficient big.Int
	scale       int
	special     magnitude // zero while the sum is finite
}

func badPartial(v driver.Value) error {
	return fmt.Errorf("federate: a partial sum of Go type %T is not a number of the sum's type", v)
}

func (d *decimal) Add(v driver.Value) error {
	text := decimalText(v)
	term := splitDigits(text)
	switch {
	case len(text) == 0 || !term.valid():
		return badPartial(v)
	case term.finite():
		if term.scale > d.scale {
			shift(&d.coefficient, term.scale-d.scale)
			d.scale = term.scale
		}
		var n big.Int
		d.coefficient.Add(&d.coefficient, term.scaled(&n, d.scale))
	case d.special == zero:
		d.special = term.kind
	case d.special != term.kind:
		d.special = notANumber
	}
	return nil
}

// scaled sets n to the number times 10^scale, which must be whole.
func (d digits) scaled(n *big.Int, scale int) *big.Int {
	const int64Digits = 18
	if len(d.whole)+scale > int64Digits {
		n.SetString("0"+string(d.whole)+string(d.fraction), 10)
		shift(n, scale-len(d.fraction))
	} else {
		small := appendDigitsTo(appendDigitsTo(0, d.whole), d.fraction)
		for range scale - len(d.fraction) {
			small *= 10
		}
		n.SetInt64(small)
	}
	if d.kind == negative {
		n.Neg(n)
	}
	return n
}

func appendDigitsTo(n int64, text []byte) int64 {
	for _, c := range text {
		n = 10*n + int64(c-'0')
	}
	return n
}

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

// shift multiplies n by 10^places.
func shift(n *big.Int, places int) *big.Int { return n.Mul(n, powerOfTen(places)) }

func (d *decimal) Sum() (driver.Value, error) {
	switch d.special {
	case notANumber:
		return []byte("NaN"), nil
	case positiveInfinity:
		return []byte("Infinity"), nil
	case negativeInfinity:
		return []byte("-Infinity"), nil
	default:
		return formatDecimal(&d.coefficient, d.scale), nil
	}
}

// divide returns d / count at the given scale. It cuts the quotient at computed digits, which are no fewer,
// and rounds that half away from zero.
func (d *decimal) divide(count int64, computed, scale int) []byte {
	q := new(big.Int).Abs(&d.coefficient)
	q.Quo(shift(q, computed), shift(big.NewInt(count), d.scale))
	unit := powerOfTen(computed - scale)
	q.Add(q, new(big.Int).Rsh(unit, 1)).Quo(q, unit)
	if d.coefficient.Sign() < 0 {
		q.Neg(q)
	}
	return formatDecimal(q, scale)
}

func formatDecimal(coefficient *big.Int, scale int) []byte {
	text, isNegative := bytes.CutPrefix(coefficient.Append(nil, 10), []byte("-"))
	if missing := scale + 1 - len(text); missing > 0 {
		text = append(bytes.Repeat([]byte("0"), missing), text...)
	}
	out := make([]byte, 0, len(text)+2)
	if isNegative {
		out = append(out, '-')
	}
	point := len(text) - scale
	out = append(out, text[:point]...)
	if scale > 0 {
		out = append(append(out, '.'), text[point:]...)
	}
	return out
}
