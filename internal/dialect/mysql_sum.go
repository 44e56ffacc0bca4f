package dialect

import (
	"database/sql/driver"
	"math"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

// Limits of DECIMAL. MariaDB allows more scale than MySQL.
const (
	mysqlMaxPrecision = 65
	mysqlMaxScale     = 30
	mariaDBMaxScale   = 38
)

func (mysql) Arithmetic(sum sqltype.Type, divPrecision int) (merge.Arithmetic, bool) {
	switch {
	case sum.Class == sqltype.Decimal && sum.Scale+divPrecision <= mysqlMaxScale:
		return func() merge.Total { return &mysqlDecimalTotal{increment: divPrecision} }, true
	case sum.Class == sqltype.Float64 && !hasFixedDigits(sum):
		return func() merge.Total { return new(mysqlFloatTotal) }, true
	default:
		return nil, false
	}
}

type mysqlDecimalTotal struct {
	decimal
	increment int
}

// Avg divides in whole words of nine digits before it rounds, so a scale that ends a word is cut, not rounded.
func (t *mysqlDecimalTotal) Avg(count int64) (driver.Value, error) {
	const word = 9
	scale := t.scale + t.increment
	return t.divide(count, (scale+word-1)/word*word, scale), nil
}

type mysqlFloatTotal struct{ sum float64 }

func (t *mysqlFloatTotal) Add(v driver.Value) error {
	f, ok := asFloat(v)
	if !ok {
		return badPartial(v)
	}
	if t.sum += f; math.IsInf(t.sum, 0) {
		return &mysqldriver.MySQLError{Number: 1690, SQLState: [5]byte([]byte("22003")), Message: "DOUBLE value is out of range in 'sum'"}
	}
	return nil
}

func (t *mysqlFloatTotal) Sum() (driver.Value, error) { return t.sum, nil }

func (t *mysqlFloatTotal) Avg(count int64) (driver.Value, error) { return t.sum / float64(count), nil }
