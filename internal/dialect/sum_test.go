package dialect_test

import (
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

// summand is a column type, a maker of random values for it, and groups of awkward ones.
type summand struct {
	declared string
	random   func(r *rand.Rand) string
	groups   []string
}

func randomDecimal(whole, scale int) func(*rand.Rand) string {
	digits := func(r *rand.Rand, n int) string {
		text := make([]byte, n)
		for i := range text {
			text[i] = "0001234567899"[r.IntN(13)]
		}
		return string(text)
	}
	return func(r *rand.Rand) string {
		text := []string{"0", "0", "-0"}[r.IntN(3)] + digits(r, r.IntN(whole+1))
		if n := r.IntN(scale + 1); n > 0 {
			text += "." + digits(r, n)
		}
		return text
	}
}

// randomQuarter gives floats whose sums are exact, and so do not depend on the order of the rows.
func randomQuarter(r *rand.Rand) string { return fmt.Sprint(float64(r.IntN(8000)-3000) / 4) }

var tinyAverage = "-1" + strings.Repeat(" 0", 30)

var summands = map[sqltype.Engine][]summand{
	sqltype.Postgres: {
		{"integer", randomDecimal(9, 0), []string{"0 0", "1 -1", "10000", "9999 9999"}},
		{"bigint", randomDecimal(18, 0), []string{"9223372036854775807 9223372036854775807"}},
		{"numeric(12,2)", randomDecimal(10, 2), nil},
		{"numeric", randomDecimal(25, 25), []string{"'NaN' 1", "'Infinity' 1", "'Infinity' '-Infinity'", "1 '-Infinity'", "0.00 0", "1e-990 0 0"}},
		{"numeric", randomDecimal(0, 9), nil},
		{"real", randomQuarter, []string{"0.1 0.2", "'-0' '-0'", "'NaN' 1"}},
		{"double precision", randomQuarter, []string{"0.1 0.2", "'-0' '-0'", "'Infinity' '-Infinity'", "'Infinity' 1"}},
	},
	sqltype.MySQL: {
		{"int", randomDecimal(9, 0), []string{"0 0", "1 -1", "1 1 0", tinyAverage}},
		{"bigint unsigned", func(r *rand.Rand) string { return fmt.Sprint(r.Uint64()) }, nil},
		{"decimal(12,2)", randomDecimal(10, 2), nil},
		{"decimal(12,5)", randomDecimal(3, 5), []string{"1 1 0"}},
		{"decimal(20,9)", randomDecimal(3, 9), nil},
		{"decimal(40,16)", randomDecimal(20, 16), nil},
		{"float", randomQuarter, []string{"0.1 0.2"}},
		{"double", randomQuarter, []string{"0.1 0.2"}},
	},
	sqltype.SQLite: {
		{"integer", randomDecimal(14, 0), []string{"9007199254740993 0 0 2", "1 'x'"}},
		{"numeric", randomQuarter, []string{"1e16 1.5 -1e16", "9e999 1", "9e999 -9e999", "9223372036854775807 1 0.5"}},
	},
}

func TestSumsAndAveragesHaveTheEnginesDigits(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		for i, c := range summands[s.Engine()] {
			table := fmt.Sprint("t", i)
			s.exec(t, "CREATE TABLE "+table+" (g integer, part integer, v "+c.declared+")", "INSERT INTO "+table+" VALUES "+c.rows())
			checkSums(t, s, table, c.declared)
			if s.Engine() == sqltype.MySQL {
				for _, increment := range []int{0, 9, 4} {
					s.exec(t, fmt.Sprint("SET div_precision_increment = ", increment))
					must(t, s.conn.Refresh(t.Context()))
					checkSums(t, s, table, fmt.Sprint(c.declared, " with an increment of ", increment))
				}
			}
		}
	})
}

func (c summand) rows() string {
	r := rand.New(rand.NewPCG(3, 3))
	groups := append([]string{"NULL NULL"}, c.groups...)
	for range 200 {
		var group []string
		for range 1 + r.IntN(11) {
			group = append(group, c.random(r))
		}
		groups = append(groups, strings.Join(group, " "))
	}
	var rows []string
	for g, group := range groups {
		for i, value := range strings.Fields(group) {
			rows = append(rows, fmt.Sprintf("(%d, %d, %s)", g, i%3, value))
		}
	}
	return strings.Join(rows, ", ")
}

func checkSums(t *testing.T, s *server, table, what string) {
	t.Helper()
	dividend := "SUM(v)"
	if s.Engine() == sqltype.SQLite {
		dividend = "TOTAL(v)"
	} else if what == "real" {
		dividend = "SUM(v::float8)"
	}
	partial := "SELECT g AS c1, SUM(v) AS c2, " + dividend + " AS c3, COUNT(v) AS c4 FROM " + table + " GROUP BY g, part"
	types, err := s.conn.Describe(t.Context(), dialect.Statement{SQL: partial}, 4)
	must(t, err)
	adding, canAdd := s.Arithmetic(types[1], s.conn.Info().DivPrecision)
	dividing, canDivide := s.Arithmetic(types[2], s.conn.Info().DivPrecision)
	if !canAdd || !canDivide {
		t.Fatalf("%s: no arithmetic for %+v", what, types[1:3])
	}
	got, err := merge.Collect(merge.Aggregate(
		merge.Rows(4, s.query(t, partial+" ORDER BY g, part").rows),
		[]merge.Key{{Column: 0, Order: s.Order(types[0])}},
		[]merge.Combiner{merge.First(0), merge.Sum(1, adding), merge.Avg(2, 3, dividing)}, nil), "test", nil)
	must(t, err)
	same(t, what, got, s.query(t, "SELECT g, SUM(v), AVG(v) FROM "+table+" GROUP BY g ORDER BY g").rows)
}

func TestOverflowIsTheEnginesError(t *testing.T) {
	cases := map[sqltype.Engine]struct {
		sum, query string
		term       driver.Value
	}{
		sqltype.Postgres: {"double precision", "SELECT SUM(1e308::float8) FROM generate_series(1, 2)", 1e308},
		sqltype.MySQL:    {"double", "SELECT 1e308 + 1e308", 1e308},
		sqltype.SQLite:   {"", "SELECT SUM(1 << 62) FROM (VALUES (1), (2))", int64(1 << 62)},
	}
	eachServer(t, func(t *testing.T, s *server) {
		c := cases[s.Engine()]
		_, want := s.try(t.Context(), dialect.Statement{SQL: c.query})
		arithmetic, _ := s.Arithmetic(s.declared(c.sum), 4)
		terms := merge.Rows(1, [][]driver.Value{{c.term}, {c.term}})
		_, got := merge.Collect(merge.Aggregate(terms, nil, []merge.Combiner{merge.Sum(0, arithmetic)}, nil), "test", nil)
		if got == nil || reflect.TypeOf(got) != reflect.TypeOf(want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
		if start, _, _ := strings.Cut(got.Error(), " in '"); !strings.HasPrefix(want.Error(), start) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestArithmeticDeclinesWhatItCannotMatch(t *testing.T) {
	for engine, names := range map[sqltype.Engine][]string{
		sqltype.Postgres: {"interval", "money"},
		sqltype.MySQL:    {"decimal(65,28)", "double(7,2)"},
	} {
		for _, name := range names {
			if _, ok := dialect.For(engine).Arithmetic(sqltype.Declared(engine, name), 4); ok {
				t.Errorf("%s adds %s", engine, name)
			}
		}
	}
}
