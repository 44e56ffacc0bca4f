package dialect

import (
	"database/sql/driver"
	"math"
	"math/big"
	"strconv"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

func (postgres) Arithmetic(sum sqltype.Type, _ int) (merge.Arithmetic, bool) {
	switch sum.Class {
	case sqltype.Int:
		return func() merge.Total { return new(postgresIntTotal) }, true
	case sqltype.Decimal:
		return func() merge.Total { return new(postgresDecimalTotal) }, true
	case sqltype.Float32, sqltype.Float64:
		single := sum.Class == sqltype.Float32
		// Unlike 0, -0 changes nothing that is added to it: the sum of -0 is -0.
		return func() merge.Total { return &postgresFloatTotal{sum: math.Copysign(0, -1), single: single} }, true
	default:
		return nil, false
	}
}

func postgresOutOfRange(message string) error {
	return &pq.Error{Severity: "ERROR", Code: "22003", Message: message}
}

type postgresIntTotal struct{ sum int64 }

func (t *postgresIntTotal) Add(v driver.Value) error {
	n, ok := v.(int64)
	if !ok {
		return badPartial(v)
	}
	if overflows(t.sum, n) {
		return postgresOutOfRange("bigint out of range")
	}
	t.sum += n
	return nil
}

func overflows(a, b int64) bool { return (a+b < a) != (b < 0) }

func (t *postgresIntTotal) Sum() (driver.Value, error) { return t.sum, nil }

func (t *postgresIntTotal) Avg(count int64) (driver.Value, error) {
	var exact postgresDecimalTotal
	exact.coefficient.SetInt64(t.sum)
	return exact.Avg(count)
}

type postgresDecimalTotal struct{ decimal }

// Avg gives at least 16 significant digits, by the estimate that PostgreSQL makes from leading base-10000 digits.
func (t *postgresDecimalTotal) Avg(count int64) (driver.Value, error) {
	const significant, maxScale = 16, 1000
	if t.special != zero {
		return t.Sum()
	}
	sumWeight, sumDigit := leadingDigit(&t.coefficient, t.scale)
	countWeight, countDigit := leadingDigit(big.NewInt(count), 0)
	weight := sumWeight - countWeight
	if sumDigit <= countDigit {
		weight--
	}
	scale := min(max(significant-4*weight, t.scale), maxScale)
	return t.divide(count, scale+1, scale), nil
}

// leadingDigit returns the first base-10000 digit of coefficient / 10^scale and its power; for zero, 0 and 0.
func leadingDigit(coefficient *big.Int, scale int) (weight int, digit int64) {
	if coefficient.Sign() == 0 {
		return 0, 0
	}
	text := new(big.Int).Abs(coefficient).Append(nil, 10)
	power := len(text) - 1 - scale
	return power >> 2, appendDigitsTo(0, append(text, "000"...)[:power&3+1])
}

type postgresFloatTotal struct {
	sum    float64
	single bool
}

func (t *postgresFloatTotal) Add(v driver.Value) error {
	f, ok := asFloat(v)
	if !ok {
		return badPartial(v)
	}
	sum := t.sum + f
	if t.single {
		sum = float64(float32(t.sum) + float32(f))
	}
	if math.IsInf(sum, 0) && !math.IsInf(t.sum, 0) && !math.IsInf(f, 0) {
		return postgresOutOfRange("value out of range: overflow")
	}
	t.sum = sum
	return nil
}

func (t *postgresFloatTotal) Sum() (driver.Value, error) {
	if t.single { // lib/pq reads a real's shortest text as a float64
		return strconv.ParseFloat(strconv.FormatFloat(t.sum, 'g', -1, 32), 64)
	}
	return t.sum, nil
}

func (t *postgresFloatTotal) Avg(count int64) (driver.Value, error) {
	if t.sum == 0 {
		return 0.0, nil // AVG, unlike SUM, starts from 0
	}
	return t.sum / float64(count), nil
}
