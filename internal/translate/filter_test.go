package translate_test

import (
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/internal/translate"
)

// conditions writes random conditions in a dialect. The home engine rejects some of them.
type conditions struct {
	*rand.Rand
	dialect dialect.Dialect
	args    []driver.NamedValue
}

func (g *conditions) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g *conditions) bind(v driver.Value) string {
	g.args = append(g.args, driver.NamedValue{Ordinal: len(g.args) + 1, Value: v})
	return g.dialect.Placeholder(len(g.args))
}

func (g *conditions) literal(c sample) string {
	literal, _, _ := strings.Cut(g.pick(slices.Concat(c.values, c.values, c.near, []string{"NULL"})...), "|")
	return literal
}

func (g *conditions) constant(c sample) string {
	literal := g.literal(c)
	if g.IntN(3) > 0 {
		return literal
	}
	text := strings.Trim(literal, "'")
	if t, err := time.Parse(time.DateTime, text); err == nil && g.IntN(2) == 0 {
		return g.bind(t.In(time.FixedZone("", 3600*g.IntN(2))))
	}
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return g.bind(n)
	}
	if f, err := strconv.ParseFloat(literal, 64); err == nil {
		return g.bind(f)
	}
	if literal[0] == '\'' {
		return g.bind(text)
	}
	return literal
}

func (g *conditions) next(depth int) string {
	c := samples[g.IntN(len(samples))]
	operator, not := g.pick("=", "=", "<>", "<", "<=", ">", ">="), g.pick("", "", "NOT ")
	switch n := g.IntN(20); {
	case n < 3 && depth > 0:
		return fmt.Sprintf("%s(%s %s %s)", not, g.next(depth-1), g.pick("AND", "OR"), g.next(depth-1))
	case n < 4 && depth > 0:
		return fmt.Sprintf("(%s) IS %s%s", g.next(depth-1), not, g.pick("TRUE", "FALSE"))
	case n < 6:
		return fmt.Sprintf("%s %sIN (%s, %s, %s)", c.name, not, g.constant(c), g.constant(c), g.constant(c))
	case n < 8:
		return fmt.Sprintf("%s %sBETWEEN %s AND %s", c.name, not, g.constant(c), g.constant(c))
	case n < 10:
		pattern := g.pick("'a%'", "'A%'", "'_'", "'%b'", "'a_'", `'a\\_b'`, `'a\_b'`, "'a*'", "'a[%'", "'z_'", "'á%'", "'a!'", "'a!%' ESCAPE '!'", "'k'", "'s%'", "'a'")
		return fmt.Sprintf("%s %s%s %s", g.pick("s", "bin", "pad", "u"), not, g.pick("LIKE", "LIKE", "LIKE", "ILIKE"), pattern)
	case n < 11:
		return g.pick(c.name+" IS "+not+"NULL", not+"flag", not+"i")
	case n < 12:
		return fmt.Sprintf("%s %s %s", c.name, g.pick("<=>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"), g.constant(c))
	case n < 13:
		return g.pick("i", "big", "money", "f", "s", "ts", "d") + operator + g.pick("i", "big", "money", "s", "bin", "fine")
	case n < 14 && g.dialect.Engine() == sqltype.Postgres:
		quantifier := g.pick(" = ANY", " <> ALL")
		if g.IntN(2) == 0 {
			return fmt.Sprintf("%s%s (ARRAY[%s, %s])", c.name, quantifier, g.literal(c), g.literal(c))
		}
		return fmt.Sprintf("%s%s (%s)", c.name, quantifier, g.bind(strings.ReplaceAll("{"+g.literal(c)+","+g.literal(c)+"}", "'", `"`)))
	case n < 15:
		return fmt.Sprintf("%s %s %s", g.constant(c), operator, c.name)
	}
	return fmt.Sprintf("%s(%s %s %s)", not, c.name, operator, g.constant(c))
}

const selectIDs = "SELECT id FROM t WHERE "

func (p pair) printer(t *testing.T, st dialect.Statement) (*translate.Printer, *syntax.Query) {
	t.Helper()
	source, err := syntax.Lex(p.home.Info().Mode, st.SQL)
	check(t, err)
	tree, err := source.Parse()
	check(t, err)
	printer := &translate.Printer{
		Source: source, To: p.other.dialect,
		Column: func(c *syntax.Column) (translate.Column, bool) {
			column, ok := p.columns[c.Name.Last().Name]
			return column, ok
		},
		Arg: func(param *syntax.Param) driver.Value { return st.Args[param.Index].Value },
	}
	return printer, tree.(*syntax.Query)
}

func (p pair) filter(t *testing.T, st dialect.Statement) (translated dialect.Statement, exact bool) {
	t.Helper()
	printer, query := p.printer(t, st)
	b := dialect.NewBuilder(p.other.dialect)
	b.WriteString(selectIDs)
	exact = printer.Filter(b, query.Body.(*syntax.Select).Where)
	return b.Statement(), exact
}

func missingFrom(have, want []driver.Value) []driver.Value {
	return slices.DeleteFunc(slices.Clone(want), func(id driver.Value) bool { return slices.Contains(have, id) })
}

func TestFilterKeepsTheRowsThatHomeKeeps(t *testing.T) {
	count := 300
	if testdb.Long() {
		count = 20000
	}
	eachPair(t, func(t *testing.T, p pair) {
		g := conditions{Rand: rand.New(rand.NewPCG(7, 7)), dialect: p.home.dialect}
		ran, exacts, failures := 0, 0, 0
		for range count {
			g.args = nil
			original := dialect.Statement{SQL: selectIDs + g.next(2), Args: g.args}
			want, err := p.home.column(t, original)
			if err != nil {
				continue
			}
			translated, exact := p.filter(t, original)
			got, err := p.other.column(t, translated)
			lost, extra := missingFrom(got, want), missingFrom(want, got)
			if err != nil || len(lost) > 0 || exact && len(extra) > 0 {
				t.Errorf("%s %v\nbecame %s %v\nexact %t, lost %v, extra %v, error %v",
					original.SQL, original.Args, translated.SQL, translated.Args, exact, lost, extra, err)
				if failures++; failures == 5 {
					t.FailNow()
				}
			}
			ran++
			if exact {
				exacts++
			}
		}
		if ran < count/2 || exacts < ran/3 {
			t.Errorf("of %d conditions only %d ran, and %d were exact", count, ran, exacts)
		}
	})
}

func TestOrdinaryFiltersAreExactAndUseAnIndex(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		where := []string{"id = 7", "id IN (1, 2)", "i BETWEEN 3 AND 6.5", "money = 19.99", "ts >= '2024-01-01 10:00:00' AND ts < '2024-01-01 10:00:01'"}
		if p.home.dialect.Engine() != sqltype.MySQL { // whose default collation ignores case
			where = append(where, "s = 'ab'")
		}
		setup := []string{"CREATE INDEX a ON t (i)", "CREATE INDEX b ON t (money)", "CREATE INDEX c ON t (ts)", "CREATE INDEX d ON t (s)"}
		explain, sign := "EXPLAIN /*!80000 FORMAT=TRADITIONAL */ ", "range|const|ref"
		switch p.other.dialect.Engine() {
		case sqltype.Postgres:
			setup, explain, sign = append(setup, "SET enable_seqscan = off"), "EXPLAIN ", "Index Cond"
		case sqltype.SQLite:
			explain, sign = "EXPLAIN QUERY PLAN ", "SEARCH"
		}
		for _, sql := range setup {
			_, err := p.other.Exec(t.Context(), dialect.Statement{SQL: sql})
			check(t, err)
		}
		for _, condition := range where {
			st, exact := p.filter(t, dialect.Statement{SQL: selectIDs + condition})
			st.SQL = explain + st.SQL
			rows, err := p.other.Query(t.Context(), st)
			check(t, err)
			plan := ""
			for row := make([]driver.Value, rows.Width()); rows.Next(row) == nil; {
				plan += fmt.Sprintf("%s\n", row)
			}
			check(t, rows.Close())
			if !exact || !regexp.MustCompile(sign).MatchString(plan) {
				t.Errorf("%s became %s, exact %t, with the plan\n%s", condition, st.SQL, exact, plan)
			}
		}
	})
}

func TestWriteKeysKeepsTheRowsThatHomeJoins(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		for _, c := range p.home.columns {
			values := p.home.carried(t, c)
			for _, ids := range [][]int{{}, {1}, {2, 3}, {0, 4, 5, 6, 7, 15, 16}, slices.Repeat([]int{1, 2}, 150)} {
				var keys []driver.Value
				list := "-1"
				for n, id := range ids {
					if keys = append(keys, values[id]); n < 10 {
						list += fmt.Sprint(",", id)
					}
				}
				want, err := p.home.column(t, dialect.Statement{SQL: fmt.Sprintf("%s%s IN (SELECT %[2]s FROM t WHERE id IN (%s))", selectIDs, c.Name, list)})
				check(t, err)
				b := dialect.NewBuilder(p.other.dialect)
				b.WriteString(selectIDs)
				check(t, translate.WriteKeys(b, p.other.dialect, p.columns[c.Name], keys))
				got, err := p.other.column(t, b.Statement())
				if lost := missingFrom(got, want); err != nil || len(lost) > 0 || len(ids) == 1 && len(got) > 60 {
					t.Errorf("%s of the rows %s: %.300s kept %d rows and lost %v, error %v", c.Name, list, b.Statement().SQL, len(got), lost, err)
				}
			}
		}
	})
}
