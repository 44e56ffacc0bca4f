package orm_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/federate/federate/internal/testdb"
)

// firstColumn joins the values of a query's first column.
func firstColumn(t *testing.T, db *sql.DB, query string, args ...any) string {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query, args...)
	must(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	must(t, err)
	var values []string
	for rows.Next() {
		row := make([]any, len(columns))
		for i := range row {
			row[i] = new(sql.NullString)
		}
		must(t, rows.Scan(row...))
		values = append(values, row[0].(*sql.NullString).String)
	}
	must(t, rows.Err())
	return strings.Join(values, " ")
}

// Libraries ask for the database's name once, and use it in later statements about any table.
func TestDatabaseName(t *testing.T) {
	eachEngine(t, "shardKey=users:id,tableRouting=zones:1", func(t *testing.T, c cluster) {
		c.Exec(t, "CREATE TABLE users (id INT)")
		c.Exec(t, "CREATE TABLE zones (code INT, title TEXT)")
		name := c.Members[0].Info.Name
		expect := func(want, query string, args ...any) {
			t.Helper()
			equal(t, query, firstColumn(t, c.db, strings.ReplaceAll(query, "DBNAME", name), args...), want)
		}
		switch c.engine {
		case testdb.Postgres:
			expect(name, "SELECT current_database()")
			expect("users zones", "SELECT table_name FROM information_schema.tables WHERE table_catalog = ? AND table_schema = 'public' ORDER BY 1", name)
			expect(name, "SELECT current_database() FROM pg_class WHERE relname = 'zones'")
		case testdb.MySQL:
			expect(name, "SELECT DATABASE()")
			expect("users zones", "SELECT table_name FROM information_schema.tables WHERE table_schema = ? ORDER BY 1", name)
			expect(name+" "+name, "SELECT table_schema FROM information_schema.columns WHERE table_name = 'zones' AND table_schema IN (?, ?)",
				name, c.Members[1].Info.Name)
			expect("users zones", "SHOW TABLES FROM `DBNAME`")
			expect("users zones", "SHOW TABLE STATUS")
			expect("zones", "SHOW FULL TABLES WHERE Tables_in_DBNAME LIKE 'z%'")
			expect("code title", "SHOW COLUMNS FROM zones IN DBNAME")
			expect("code title", "DESCRIBE DBNAME.zones")
			expect("", "SELECT code FROM DBNAME.zones")
		default:
			expect("main", "SELECT name FROM pragma_database_list")
			expect("users zones", "SELECT name FROM main.sqlite_master ORDER BY 1")
		}
	})
}

func TestAdvisoryLock(t *testing.T) {
	eachEngine(t, "shardKey=users:id", func(t *testing.T, c cluster) {
		take, release, taken := "SELECT pg_try_advisory_lock(7)::int", "SELECT pg_advisory_unlock(7)", "1"
		switch c.engine {
		case testdb.SQLite:
			t.Skip("SQLite has no advisory locks")
		case testdb.MySQL:
			take, release = "SELECT GET_LOCK(DATABASE(), 0)", "SELECT RELEASE_LOCK(DATABASE())"
		}
		pinned := c.Federation.Conn
		var got string
		must(t, pinned.QueryRowContext(t.Context(), take).Scan(&got))
		equal(t, "the first to ask", got, taken)
		c.Exec(t, "CREATE TABLE users (id INT)")
		c.Exec(t, "INSERT INTO users VALUES (1), (2), (3), (4), (5)")
		equal(t, "another connection, after writes on the first", firstColumn(t, c.db, take), "0")
		_, err := pinned.ExecContext(t.Context(), release)
		must(t, err)
		equal(t, "after the release", firstColumn(t, c.db, take), taken)
	})
}
