package member

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/testdb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testCacheSize = 4

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connector(t testing.TB, url string) Connector {
	t.Helper()
	c := must(NewConnector(must(ParseURL(url))(t), Options{StatementCache: testCacheSize}))(t)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

// client is a connection whose helpers fail the test on an error, and take ? on every engine.
type client struct {
	Conn
	t testing.TB
	d dialect.Dialect
}

func connectTo(t testing.TB, c Connector) client {
	t.Helper()
	conn := must(c.Connect(context.Background()))(t)
	t.Cleanup(func() { check(t, conn.Close()) })
	return client{conn, t, c.Dialect()}
}

func connect(t testing.TB, url string) client {
	t.Helper()
	return connectTo(t, connector(t, url))
}

func withParam(url, param string) string {
	if strings.Contains(url, "?") {
		return url + "&" + param
	}
	return url + "?" + param
}

func (c client) st(sql string, args ...driver.Value) dialect.Statement {
	if c.d.Placeholder(1) == "$1" {
		for i := range args {
			sql = strings.Replace(sql, "?", c.d.Placeholder(i+1), 1)
		}
	}
	return statement(sql, args...)
}

func (c client) try(sql string, args ...driver.Value) error {
	_, err := c.Exec(context.Background(), c.st(sql, args...))
	return err
}

func (c client) exec(sql string, args ...driver.Value) driver.Result {
	c.t.Helper()
	return must(c.Exec(context.Background(), c.st(sql, args...)))(c.t)
}

func (c client) script(statements ...string) {
	c.t.Helper()
	for _, sql := range statements {
		c.exec(sql)
	}
}

func (c client) open(sql string, args ...driver.Value) Rows {
	c.t.Helper()
	return must(c.Query(context.Background(), c.st(sql, args...)))(c.t)
}

// text returns a result as "a b|c d".
func (c client) text(ctx context.Context, st dialect.Statement) (string, error) {
	r, err := c.Query(ctx, st)
	if err != nil {
		return "", err
	}
	return textOf(r)
}

func textOf(r Rows) (string, error) {
	records, err := readRecords(r)
	lines := make([]string, len(records))
	for i, r := range records {
		lines[i] = strings.Join(r, " ")
	}
	return strings.Join(lines, "|"), err
}

func (c client) get(sql string, args ...driver.Value) string {
	c.t.Helper()
	return must(c.text(context.Background(), c.st(sql, args...)))(c.t)
}

func (c client) want(want, sql string, args ...driver.Value) {
	c.t.Helper()
	if got := c.get(sql, args...); got != want {
		c.t.Errorf("%s: got %q, want %q", sql, got, want)
	}
}

func (c client) wantState(want TxState) {
	c.t.Helper()
	if got := c.TxState(); got != want {
		c.t.Errorf("transaction state: got %d, want %d", got, want)
	}
}

func (c client) begin(opts driver.TxOptions) {
	c.t.Helper()
	check(c.t, c.Begin(context.Background(), opts))
}

func (c client) eventually(want, sql string) {
	c.t.Helper()
	for deadline := time.Now().Add(10 * time.Second); c.get(sql) != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("%s: never gave %q", sql, want)
		}
	}
}

// values copies each row before it asks for the next.
func values(t testing.TB, r Rows) (all [][]any) {
	t.Helper()
	defer r.Close()
	row := make([]driver.Value, r.Width())
	for {
		err := r.Next(row)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		kept := make([]any, len(row))
		for i, v := range row {
			if kept[i] = v; v != nil {
				if b, ok := v.([]byte); ok {
					kept[i] = bytes.Clone(b)
				}
			}
		}
		all = append(all, kept)
	}
}

func skip(t testing.TB, r Rows, n int) {
	t.Helper()
	for range n {
		check(t, r.Next(make([]driver.Value, r.Width())))
	}
}

// each runs f on a fresh database of each engine that has the table t (id, v) with three rows.
func each(t *testing.T, engines []testdb.Engine, f func(t *testing.T, db *testdb.DB, c client)) {
	t.Parallel()
	for _, e := range engines {
		t.Run(string(e), func(t *testing.T) {
			db := testdb.New(t, e)
			c := connect(t, db.URL)
			c.script("CREATE TABLE t (id int PRIMARY KEY, v varchar(40))", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
			f(t, db, c)
		})
	}
}

var (
	servers  = []testdb.Engine{testdb.Postgres, testdb.MySQL}
	postgres = []testdb.Engine{testdb.Postgres}
	mySQL    = []testdb.Engine{testdb.MySQL}
	sqlite   = []testdb.Engine{testdb.SQLite}
)

// product is a FROM clause with 3^n rows.
func product(n int) string {
	tables := make([]string, n)
	for i := range tables {
		tables[i] = fmt.Sprint("t t", i)
	}
	return " FROM " + strings.Join(tables, " CROSS JOIN ")
}

// The hint keeps MySQL from building the whole product before its first row.
var (
	endlessRows = "SELECT /*+ NO_BNL() */ t0.v" + product(24)
	endlessWork = "SELECT /*+ NO_BNL() */ sum(t0.id + t23.id) AS endless" + product(24)
)

// running counts the statements with "endless" in them that the database is working on.
var running = map[testdb.Engine]string{
	testdb.Postgres: "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query LIKE '%end' || 'less%'",
	testdb.MySQL:    "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE CONCAT('%end', 'less%')",
}
