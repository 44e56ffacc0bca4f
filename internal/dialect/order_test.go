package dialect_test

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"math"
	"math/big"
	"regexp"
	"testing"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

func orderOf(engine sqltype.Engine, name string) merge.Order {
	return dialect.For(engine).Order(sqltype.Declared(engine, name))
}

func checkPair(t *testing.T, order merge.Order, a, b driver.Value, want int) {
	t.Helper()
	if got := cmp.Compare(order.Compare(a, b), 0); got != want {
		t.Errorf("Compare(%s, %s) = %d, want %d", show(a), show(b), got, want)
	}
	if equal := bytes.Equal(order.AppendKey(nil, a), order.AppendKey(nil, b)); equal != (want == 0) {
		t.Errorf("keys of %s and %s are equal: %v", show(a), show(b), equal)
	}
}

// TestOrderAcrossGoForms covers members whose drivers are set up to return one type in different forms.
func TestOrderAcrossGoForms(t *testing.T) {
	noon := time.Date(2024, 1, 10, 12, 0, 0, 0, time.UTC)
	for name, ascending := range map[string][][]driver.Value{
		"decimal": {
			{math.Inf(-1)}, {[]byte("-10"), int64(-10)}, {[]byte("-0.50"), -0.5}, {int64(0), false, []byte("-0.0"), math.Copysign(0, -1)},
			{true, int64(1), "001.00", float32(1)}, {uint64(math.MaxUint64), []byte("18446744073709551615")}, {math.NaN(), []byte("NaN")},
		},
		"double":   {{float32(-1.5), -1.5, []byte("-1.5")}, {int64(2), 2.0}},
		"datetime": {{time.Time{}, []byte("0000-00-00")}, {[]byte("2024-01-10")}, {noon, []byte("2024-01-10 12:00:00.000")}, {noon.Add(time.Microsecond)}},
		"time":     {{[]byte("-00:00:00.5"), []byte("-00:00:00.500")}, {[]byte("00:00:00")}},
	} {
		for i, equals := range ascending {
			for j, others := range ascending {
				for _, a := range equals {
					for _, b := range others {
						checkPair(t, orderOf(sqltype.MySQL, name), a, b, cmp.Compare(i, j))
					}
				}
			}
		}
	}
}

func FuzzDecimals(f *testing.F) {
	for _, seed := range [][2]string{{"1.0", "1.00"}, {"-0.5", "-0.45"}, {"999999999999999999", "0.1"}, {"NaN", "-"}, {"1e5", "."}} {
		f.Add(seed[0], seed[1])
	}
	isDecimal := regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`).MatchString
	order := orderOf(sqltype.Postgres, "numeric")
	arithmetic, _ := dialect.For(sqltype.Postgres).Arithmetic(sqltype.Declared(sqltype.Postgres, "numeric"), 0)
	f.Fuzz(func(t *testing.T, a, b string) {
		total := arithmetic()
		err := cmp.Or(total.Add([]byte(a)), total.Add([]byte(b)))
		if !isDecimal(a) || !isDecimal(b) { // anything else must only not panic
			for _, name := range []string{"decimal", "time", "date", "set('a')"} {
				orderOf(sqltype.MySQL, name).Compare([]byte(a), []byte(b))
			}
			return
		}
		must(t, err)
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		checkPair(t, order, []byte(a), []byte(b), x.Cmp(y))
		sum, err := total.Sum()
		must(t, err)
		if got, ok := new(big.Rat).SetString(string(sum.([]byte))); !ok || got.Cmp(x.Add(x, y)) != 0 {
			t.Errorf("%s + %s = %s", a, b, sum)
		}
	})
}

func FuzzSQLiteNumbers(f *testing.F) {
	f.Add(int64(1<<53+1), float64(1<<53))
	f.Add(int64(math.MaxInt64), float64(1<<63))
	f.Add(int64(0), -0.5)
	f.Fuzz(func(t *testing.T, n int64, x float64) {
		if !math.IsNaN(x) {
			checkPair(t, orderOf(sqltype.SQLite, ""), n, x, new(big.Float).SetInt64(n).Cmp(big.NewFloat(x)))
		}
	})
}
