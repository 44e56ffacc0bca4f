package member

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/federate/federate/internal/testdb"
)

// kept asks the server how many statements the connection has prepared.
func (c client) kept() string {
	c.t.Helper()
	query := "SELECT count(*) FROM pg_prepared_statements"
	if conn, ok := c.Conn.(*mysqlConn); ok {
		counts := must(conn.read(context.Background(), "SHOW SESSION STATUS WHERE Variable_name IN ('Com_stmt_close', 'Com_stmt_prepare')"))(c.t)
		return fmt.Sprint(max(counts[0].int(1), counts[1].int(1)) - min(counts[0].int(1), counts[1].int(1)))
	}
	st := c.st(query)
	st.Once = true
	return must(c.text(context.Background(), st))(c.t)
}

func (c client) wantKept(want int, when string) {
	c.t.Helper()
	if got := c.kept(); got != fmt.Sprint(want) {
		c.t.Errorf("%s: %s statements are prepared, want %d", when, got, want)
	}
}

func TestWhatStaysPrepared(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, c client) {
		once := c.st("SELECT v FROM t WHERE id = ?", int64(1))
		once.Once = true
		must(c.text(t.Context(), once))(t)
		c.wantKept(0, "after Once")
		c.want("a", "SELECT v FROM t WHERE id = 1")
		c.wantKept(0, "on first sight of a text without arguments")
		c.want("a", "SELECT v FROM t WHERE id = 1")
		c.wantKept(1, "on second sight")
		c.want("b", "SELECT v FROM t WHERE id = ?", int64(2))
		c.wantKept(2, "with arguments")
		for i := range 3 * testCacheSize {
			c.want(fmt.Sprint(i+1), fmt.Sprintf("SELECT id + %d FROM t WHERE id = ?", i), int64(1))
		}
		c.wantKept(testCacheSize, "past the limit")
		check(t, c.Refresh(t.Context()))
		c.wantKept(0, "after Refresh")

		off := must(NewConnector(must(ParseURL(db.URL))(t), Options{}))(t)
		c = connectTo(t, off)
		c.want("b", "SELECT v FROM t WHERE id = ?", int64(2))
		c.wantKept(0, "with no cache")
	})
}

func TestCachedStatementFollowsAlter(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		other := connect(t, db.URL)
		const query = "SELECT * FROM t WHERE id = ?"
		c.want("1 a", query, int64(1))
		other.exec("ALTER TABLE t ADD COLUMN w int DEFAULT 7")
		c.want("1 a 7", query, int64(1))
		c.want("1 a 7", query, int64(1))

		other.exec("ALTER TABLE t RENAME COLUMN w TO x")
		c.begin(driver.TxOptions{})
		r := c.open(query, int64(1))
		if got := strings.Join(r.Columns(), " "); got != "id v x" {
			t.Errorf("in a transaction: got columns %s", got)
		}
		check(t, r.Close())
		check(t, c.Commit(t.Context()))
	})
}

func TestCachedParameterTypesFollowAlter(t *testing.T) {
	each(t, postgres, func(t *testing.T, db *testdb.DB, elsewhere client) {
		shared := connector(t, db.URL)
		c, sibling := connectTo(t, shared), connectTo(t, shared)
		const insert = "INSERT INTO t (id) VALUES (?)"
		c.exec(insert, int64(4))
		elsewhere.exec("ALTER TABLE t ALTER id TYPE bigint")
		c.exec(insert, int64(1)<<40)

		// A parameter that is still a date would drop the time without an error.
		c.exec("CREATE TABLE d (at date)")
		const stamp = "INSERT INTO d VALUES (?)"
		c.exec(stamp, "2020-01-02")
		sibling.script("DELETE FROM d", "ALTER TABLE d ALTER at TYPE timestamp")
		c.exec(stamp, "2020-01-02 03:04:05")
		c.want("2020-01-02 03:04:05", "SELECT at::text FROM d")
	})
}

func TestNowIsNotFrozenByTheCache(t *testing.T) {
	each(t, postgres, func(t *testing.T, _ *testdb.DB, c client) {
		for range 3 {
			c.want("true", "SELECT 'NOW'::timestamptz = now() WHERE ?", true)
		}
	})
}

func TestArgumentTypeMayChange(t *testing.T) {
	each(t, []testdb.Engine{testdb.MySQL, testdb.SQLite}, func(t *testing.T, _ *testdb.DB, c client) {
		for _, arg := range []driver.Value{int64(1), "one", 1.5, int64(2)} {
			c.want(fmt.Sprint(arg), "SELECT ?", arg)
		}
	})
}

func TestNestedUseOfOneStatement(t *testing.T) {
	each(t, sqlite, func(t *testing.T, _ *testdb.DB, c client) {
		const query = "SELECT id FROM t WHERE id >= ? ORDER BY id"
		outer := c.open(query, int64(1))
		skip(t, outer, 1)
		c.want("3", query, int64(3))
		for i := range 2 * testCacheSize { // evicts it while it is open
			c.exec(fmt.Sprintf("UPDATE t SET v = 'v%d' WHERE id = ?", i), int64(9))
		}
		if got := must(textOf(outer))(t); got != "2|3" {
			t.Errorf("got %q", got)
		}
	})
}

// crowded refuses the next prepare. The real limit is one for the whole server, which other tests share.
type crowded struct {
	driverConn
	refusals int
}

func (c *crowded) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	if c.refusals--; c.refusals >= 0 {
		return nil, &mysql.MySQLError{Number: mysqlTooManyStatements}
	}
	return c.driverConn.PrepareContext(ctx, sql)
}

func TestFullServerGetsItsStatementsBack(t *testing.T) {
	each(t, mySQL, func(t *testing.T, _ *testdb.DB, c client) {
		c.want("a", "SELECT v FROM t WHERE id = ?", int64(1))
		c.want("1", "SELECT id FROM t WHERE v = ?", "a")
		conn := c.Conn.(*mysqlConn)
		conn.driver = &crowded{conn.driver, 1}
		c.want("3", "SELECT count(*) FROM t WHERE id > ?", int64(0))
		c.want("a", "SELECT v FROM t WHERE id = ?", int64(1))
		c.wantKept(1, "while the server is full")
	})
}
