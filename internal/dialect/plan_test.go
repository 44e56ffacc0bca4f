package dialect_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

// Each shape counts the rows of o that have a child in r. <o> and <r> are relations, <l> is r as a lookup,
// and KEY compares r's key with o's child.
var shapes = []string{
	"SELECT COUNT(*) FROM <o> o JOIN <r> r ON KEY",
	"SELECT COUNT(*) FROM <o> o WHERE NOT EXISTS (SELECT 1 FROM <r> r WHERE KEY)",
	"SELECT COUNT(*) FROM <o> o WHERE o.n < 0 OR EXISTS (SELECT 1 FROM <l> r WHERE KEY AND r.n > o.n)",
	"SELECT COUNT((SELECT MAX(r.n) FROM <l> r WHERE KEY)) FROM <o> o",
	"WITH RECURSIVE o AS (SELECT 0 AS depth, child_i, child_v, child_x FROM <o> x UNION ALL" +
		" SELECT depth + 1, r.child_i, r.child_v, r.child_x FROM o JOIN <r> r ON KEY) SELECT COUNT(*) FROM o WHERE depth = 1",
}

// TestShippedRelationsDoNotTurnQuadratic gives each query 10 s. A linear plan takes a fraction of one;
// a quadratic plan makes 400 million comparisons. Only a long run tries every shape with every key.
func TestShippedRelationsDoNotTurnQuadratic(t *testing.T) {
	const n = 20_000
	rows := make([][]driver.Value, n)
	for i := range rows {
		text, child := fmt.Sprint("key ", i), fmt.Sprint("key ", 2*i+1)
		rows[i] = []driver.Value{int64(i), int64(i), text, text, int64(2*i + 1), child, child, nil}
	}
	eachServer(t, func(t *testing.T, s *server) {
		s.exec(t, "CREATE TABLE t (n integer, i integer, v varchar(255), x text, child_i integer, child_v varchar(255), child_x text, doc json)")
		columns := s.tables(t)["t"]
		outer := &dialect.Relation{Columns: columns, Rows: rows}
		for k, keys := range [][]int{{1}, {2}, {3}, {2, 3}} {
			for j, shape := range shapes {
				if (j+k)%len(shapes) > 0 && !testdb.Long() {
					continue
				}
				inner := &dialect.Relation{Columns: columns, Rows: rows, Indexed: keys}
				if k%2 == 0 { // on MySQL, a relation without JSON is written another way
					inner = firstColumns(inner, len(columns)-1)
				}
				st, what := s.shaped(t, shape, outer, inner)
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				start := time.Now()
				got, err := s.try(ctx, st)
				cancel()
				if err != nil {
					t.Errorf("%s: %v", what, err)
					continue
				}
				same(t, what, got.rows, [][]driver.Value{{int64(n / 2)}})
				t.Log(time.Since(start).Round(time.Millisecond), what)
			}
		}
	})
}

func firstColumns(r *dialect.Relation, width int) *dialect.Relation {
	narrow := &dialect.Relation{Columns: r.Columns[:width], Indexed: r.Indexed}
	for _, row := range r.Rows {
		narrow.Rows = append(narrow.Rows, row[:width])
	}
	return narrow
}

var relationMark = regexp.MustCompile("<[orl]>")

func (s *server) shaped(t *testing.T, shape string, outer, inner *dialect.Relation) (dialect.Statement, string) {
	t.Helper()
	var equalities []string
	for _, key := range inner.Indexed {
		equalities = append(equalities, fmt.Sprintf("r.%s = o.child_%[1]s", inner.Columns[key].Name))
	}
	shape = strings.ReplaceAll(shape, "KEY", strings.Join(equalities, " AND "))
	key := inner.Indexed[0]
	byMark := map[string]func(*dialect.Builder) error{
		"<o>": s.relation(outer), "<r>": s.relation(inner), "<l>": s.lookup(inner, key, "o.child_"+inner.Columns[key].Name),
	}
	var writers []func(*dialect.Builder) error
	for _, mark := range relationMark.FindAllString(shape, -1) {
		writers = append(writers, byMark[mark])
	}
	return s.splice(t, relationMark.ReplaceAllString(shape, "#"), writers...), shape
}

func TestWriteInUsesAnIndex(t *testing.T) {
	explain := map[sqltype.Engine]struct{ command, lookup string }{
		sqltype.Postgres: {"EXPLAIN", "Index Cond"},
		sqltype.MySQL:    {"EXPLAIN FORMAT=TRADITIONAL", ` t (range|ref|eq_ref) `},
		sqltype.SQLite:   {"EXPLAIN QUERY PLAN", "SEARCH t USING"},
	}
	eachServer(t, func(t *testing.T, s *server) {
		s.exec(t, "CREATE TABLE t (i integer PRIMARY KEY, v varchar(255) UNIQUE, filler varchar(99))")
		columns := s.tables(t)["t"]
		r := &dialect.Relation{Columns: columns}
		for i := range 20_000 {
			r.Rows = append(r.Rows, []driver.Value{int64(i), fmt.Sprint("key ", i), strings.Repeat("x", 99)})
		}
		_, err := s.conn.Exec(t.Context(), s.splice(t, "INSERT INTO t SELECT * FROM # r", s.relation(r)))
		must(t, err)
		if s.Engine() == sqltype.Postgres {
			s.exec(t, "SET enable_seqscan = off") // so small a table is cheaper to scan
		}
		for key, c := range columns[:2] {
			for _, n := range []int{3, 600} {
				var values []driver.Value
				for _, row := range r.Rows[:n] {
					values = append(values, row[key])
				}
				how := explain[s.Engine()]
				var plan strings.Builder
				for _, row := range s.run(t, s.splice(t, how.command+" SELECT filler FROM t WHERE #", func(b *dialect.Builder) error {
					return s.WriteIn(b, c.Name, c.Type, values)
				})).rows {
					for _, v := range row {
						if v != nil {
							fmt.Fprintf(&plan, "%.60s ", v)
						}
					}
				}
				if !regexp.MustCompile(how.lookup).MatchString(plan.String()) {
					t.Errorf("%d values of %s: %s", n, c.Name, plan.String())
				}
			}
		}
	})
}
