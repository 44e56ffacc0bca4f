package dialect_test

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

// TestValuesTravel holds each sample type, carried and sent back, to the real column that it came from.
func TestValuesTravel(t *testing.T) {
	// Options that change the form of values. They run only the checks that depend on it.
	variants := map[testdb.Engine]string{
		testdb.Postgres: "binary_parameters=yes&timezone=America/New_York&intervalstyle=sql_standard",
		testdb.MySQL:    "parseTime=true&loc=America%2FNew_York&time_zone=%27-03:30%27",
		testdb.SQLite:   "_loc=America/New_York",
	}
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		t.Parallel()
		url := testdb.New(t, e).URL
		plain, variant := connect(t, url, ""), connect(t, url, variants[e])
		loaded := loadSamples(t, plain)
		variant.exec(t, sessionSetup[plain.Engine()]...)
		tables := plain.tables(t)
		for table, sample := range loaded {
			t.Run(strings.Map(plainRune, sample.declared), func(t *testing.T) {
				c := newColumn(t, plain, table, tables[table], sample)
				c.checkRelation(t)
				c.checkExpressions(t)
				c.checkValues(t)
				if sample.flags&unordered == 0 {
					c.checkOrder(t)
					c.checkComparisons(t)
					c.checkIn(t)
				}
				c = newColumn(t, variant, table, tables[table], sample)
				c.checkRelation(t)
				c.checkValues(t)
				if sample.flags&unordered == 0 {
					c.checkOrder(t)
				}
			})
		}
	})
}

func plainRune(r rune) rune {
	if strings.ContainsRune(`/\'"*`, r) {
		return -1
	}
	return r
}

// loadSamples makes a table (id, v) for each sample, whose last row is NULL.
func loadSamples(t *testing.T, s *server) map[string]sample {
	t.Helper()
	s.exec(t, setup[s.Engine()]...)
	s.exec(t, sessionSetup[s.Engine()]...)
	loaded := map[string]sample{}
	for i, sample := range samples[s.Engine()] {
		if sample.flags&mariaDB != 0 && !s.isMariaDB() {
			continue
		}
		var rows []string
		for id, value := range strings.Split(sample.values+" | NULL", " | ") {
			rows = append(rows, fmt.Sprintf("(%d, %s)", id, value))
		}
		table := fmt.Sprint("t", i)
		s.exec(t, "CREATE TABLE "+table+" (id integer, v "+sample.declared+")")
		if s.Engine() == sqltype.Postgres { // one VALUES list would give its rows a common type first
			s.exec(t, "INSERT INTO "+table+" VALUES "+strings.Join(rows, "; INSERT INTO "+table+" VALUES "))
		} else {
			s.exec(t, "INSERT INTO "+table+" VALUES "+strings.Join(rows, ", "))
		}
		loaded[table] = sample
	}
	return loaded
}

// column is a sample's table, and its rows as they were carried out.
type column struct {
	*server
	sample
	table   string
	shipped *dialect.Relation
	typ     sqltype.Type
	values  []driver.Value // without the NULL
}

func newColumn(t *testing.T, s *server, table string, columns []dialect.Column, sample sample) *column {
	t.Helper()
	c := &column{server: s, sample: sample, table: table, shipped: s.fetch(t, table, columns), typ: columns[1].Type}
	for _, row := range c.shipped.Rows[:len(c.shipped.Rows)-1] {
		c.values = append(c.values, row[1])
	}
	return c
}

// onTable runs a query on the real table. The parameter makes MySQL use the protocol that shipped rows do.
func (c *column) onTable(t *testing.T, query string) (result, error) {
	t.Helper()
	return c.try(t.Context(), c.splice(t, strings.ReplaceAll(query, "#", c.table)+" LIMIT #", func(b *dialect.Builder) error {
		b.Bind(int64(1 << 30))
		return nil
	}))
}

// agree runs a query in which # is first the real table and then what write writes.
func (c *column) agree(t *testing.T, query string, write func(*dialect.Builder) error) (got, want result) {
	t.Helper()
	want, err := c.onTable(t, query)
	must(t, err)
	got = c.run(t, c.splice(t, query, write))
	same(t, query, got.rows, want.rows)
	return got, want
}

func (c *column) checkRelation(t *testing.T) {
	got, want := c.agree(t, "SELECT * FROM # x ORDER BY id", c.relation(c.shipped))
	if g, w := got.types[1], want.types[1]; g.Name != w.Name || (g.DatabaseType != w.DatabaseType) != (c.flags&renamed != 0) {
		t.Errorf("got column %+v, want %+v", g, w)
	}
	empty := &dialect.Relation{Columns: c.shipped.Columns}
	c.agree(t, "SELECT * FROM # x WHERE id < 0", c.relation(empty))
}

func (c *column) checkExpressions(t *testing.T) {
	var valid []string
	for _, probe := range probes[c.Engine()] {
		if _, err := c.onTable(t, "SELECT "+probe+" FROM # x"); err == nil {
			valid = append(valid, probe)
		}
	}
	if len(valid) < 2 {
		t.Fatalf("only %q apply", valid)
	}
	c.agree(t, "SELECT "+strings.Join(valid, ", ")+" FROM # x ORDER BY id", c.relation(c.shipped))
}

func (c *column) checkValues(t *testing.T) {
	want, err := c.onTable(t, "SELECT (SELECT v FROM # y WHERE y.id = x.id) FROM # x ORDER BY id")
	must(t, err)
	var writers []func(*dialect.Builder) error
	var row []driver.Value
	for i, shipped := range c.shipped.Rows {
		writers = append(writers, func(b *dialect.Builder) error { return c.WriteValue(b, c.typ, shipped[1]) })
		row = append(row, want.rows[i][0])
	}
	got := c.run(t, c.splice(t, "SELECT #"+strings.Repeat(", #", len(writers)-1), writers...))
	same(t, "WriteValue", got.rows, [][]driver.Value{row})
}

func (c *column) checkOrder(t *testing.T) {
	want := c.query(t, "SELECT DENSE_RANK() OVER (ORDER BY v) FROM "+c.table+" WHERE id < "+fmt.Sprint(len(c.values))+" ORDER BY id").rows
	st, err := c.RankStatement(c.typ, c.values)
	must(t, err)
	same(t, "RankStatement", c.run(t, st).rows, want)

	order := c.Order(c.typ)
	if c.flags&either == 0 && (order.Compare == nil) != (c.flags&ranked != 0) {
		t.Errorf("Compare is nil: %v", order.Compare == nil)
	}
	for i, a := range c.values {
		for j, b := range c.values {
			engine := cmp.Compare(want[i][0].(int64), want[j][0].(int64))
			if order.Compare != nil && cmp.Compare(order.Compare(a, b), 0) != engine {
				t.Fatalf("Compare(%s, %s) = %d, want %d", show(a), show(b), order.Compare(a, b), engine)
			}
			if order.AppendKey != nil && slices.Equal(order.AppendKey(nil, a), order.AppendKey(nil, b)) != (engine == 0) {
				t.Fatalf("keys of %s and %s disagree with the engine's %d", show(a), show(b), engine)
			}
		}
	}
	first := c.query(t, "SELECT id FROM "+c.table+" ORDER BY v LIMIT 1").rows[0][0]
	if (first == int64(len(c.values))) != c.NullsFirst() {
		t.Errorf("row %v is first", first)
	}
}

func (c *column) checkComparisons(t *testing.T) {
	c.agree(t, "SELECT id FROM # x ORDER BY v, id", c.relation(c.shipped))
	c.agree(t, "SELECT COUNT(DISTINCT v) FROM # x", c.relation(c.shipped))
	c.agree(t, "SELECT x.v = y.v, x.v < y.v FROM # x, "+c.table+" y ORDER BY x.id, y.id", c.relation(c.shipped))
	c.agree(t, "SELECT x.id, y.id FROM # x JOIN # y ON x.v = y.v ORDER BY 1, 2", c.relation(c.shipped))
	c.agree(t, "SELECT (SELECT SUM(x.id + 1) FROM # x WHERE x.v = o.v) FROM "+c.table+" o ORDER BY id", c.lookup(c.shipped, 1, "o.v"))
}

func (c *column) checkIn(t *testing.T) {
	for _, n := range []int{0, 1, (len(c.values) + 1) / 2, len(c.values)} {
		want := c.query(t, fmt.Sprintf("SELECT id FROM %s x WHERE EXISTS (SELECT 1 FROM %[1]s y WHERE y.id < %d AND x.v = y.v) ORDER BY id", c.table, n))
		lists := [][]driver.Value{c.values[:n]}
		if n == (len(c.values)+1)/2 && len(show(c.values[n-1])) < 100 {
			lists = append(lists, slices.Repeat(c.values[:n], 600/n+1))
		}
		for _, values := range lists {
			got := c.run(t, c.splice(t, "SELECT id FROM "+c.table+" x WHERE # ORDER BY id", func(b *dialect.Builder) error {
				return c.WriteIn(b, "x.v", c.typ, values)
			}))
			same(t, fmt.Sprint("WriteIn of ", len(values)), got.rows, want.rows)
		}
	}
}

// TestComputedValuesTravel uses the types that Describe gives to expressions.
func TestComputedValuesTravel(t *testing.T) {
	common := []string{"NULL", "n + 1", "n / 7", "d * d", "f / 3", "UPPER(s)", "''", "n > 1", "COALESCE(s, 'none')", "SUM(d) OVER ()", "AVG(n) OVER ()", "MAX(at) OVER ()"}
	own := map[sqltype.Engine][]string{
		sqltype.Postgres: {"s::char(5) || ''", "COALESCE(s::bpchar, 'ab')", "B'101' || B'1'", "ARRAY[s::bpchar]", "at - at", "ARRAY[d, n]", `s COLLATE "C"`},
		sqltype.MySQL: {
			"UNHEX(SHA2(s, 256))", "CAST(n AS UNSIGNED) << 62", "at + INTERVAL 1.5 SECOND", "TIMEDIFF(at, '2024-01-01 00:00:00')", "ROUND(f, 1)", "REPEAT(s, 9000)",
			"REPEAT(CAST(s AS BINARY), 11000)", "DATE(at)", "YEAR(at)", "JSON_ARRAY(s)", "CONCAT(n)", "f", "at",
		},
		sqltype.SQLite: {"CAST(n AS text)", "s COLLATE NOCASE", "at", "CAST(s AS blob)"},
	}
	eachServer(t, func(t *testing.T, s *server) {
		s.exec(t, "CREATE TABLE t (n integer, d decimal(9,3), f float4, s varchar(5), at timestamp NULL)",
			"INSERT INTO t VALUES (1, -1.25, 0.1, 'é😀', '2024-02-29 10:00:00'), (2, 999999.999, 1e10, 'ab', '2020-01-01 00:00:00'), (3, NULL, NULL, NULL, NULL)")
		exprs := slices.Concat(common, own[s.Engine()])
		if s.isMariaDB() {
			exprs = append(exprs, "CAST(MD5(s) AS UUID)", "CAST('::1' AS INET6)")
		}
		for _, expr := range exprs {
			query := "SELECT n AS c1, " + expr + " AS c2 FROM t"
			types, err := s.conn.Describe(t.Context(), dialect.Statement{SQL: query}, 2)
			must(t, err)
			r := &dialect.Relation{
				Columns: []dialect.Column{{Name: "id", Type: types[0]}, {Name: "v", Type: types[1]}},
				Rows:    s.query(t, "SELECT n, "+s.Carry(expr, types[1])+" FROM t").rows,
			}
			c := &column{server: s, table: "(SELECT n AS id, " + expr + " AS v FROM t)"}
			t.Run(strings.Map(plainRune, expr), func(t *testing.T) { c.agree(t, "SELECT * FROM # x ORDER BY v, id", s.relation(r)) })
		}
	})
}
