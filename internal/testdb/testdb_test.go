package testdb_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/federate/federate/internal/testdb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func scalar(t *testing.T, db *sql.DB, query string) (value string) {
	t.Helper()
	if err := db.QueryRow(query).Scan(&value); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return value
}

func open(t *testing.T, driver, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func TestNew_Collation(t *testing.T) {
	first := map[testdb.Engine]string{testdb.Postgres: "a😀", testdb.MySQL: "a😀", testdb.SQLite: "B"}
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		d := testdb.New(t, e)
		d.Exec(t, "CREATE TABLE t (s VARCHAR(9))")
		d.Exec(t, "INSERT INTO t VALUES ('B'), ('a😀')")
		if got := scalar(t, d.Open(t), "SELECT MIN(s) FROM t"); got != first[e] {
			t.Errorf("got %q, want %q", got, first[e])
		}
	})
}

func TestNew_DefaultServerCannotPrepare(t *testing.T) {
	db := testdb.New(t, testdb.PostgresDefault).Open(t)
	if got := scalar(t, db, "SHOW max_prepared_transactions"); got != "0" {
		t.Errorf("max_prepared_transactions = %s", got)
	}
}

func TestDB_Prepared(t *testing.T) {
	d := testdb.New(t, testdb.Postgres)
	d.Exec(t, "BEGIN; CREATE TABLE t (n int); PREPARE TRANSACTION '"+d.Name+"'")
	if got := d.Prepared(t); !slices.Equal(got, []string{d.Name}) {
		t.Errorf("got %q, want %q", got, d.Name)
	}
}

func TestDB_PgBouncerURL(t *testing.T) {
	d := testdb.New(t, testdb.Postgres)
	if got := scalar(t, open(t, d.Driver, d.PgBouncerURL(t)), "SELECT current_database()"); got != d.Name {
		t.Errorf("got %q, want %q", got, d.Name)
	}
}

func TestProxy(t *testing.T) {
	for _, e := range []testdb.Engine{testdb.Postgres, testdb.MySQL} {
		t.Run(string(e), func(t *testing.T) {
			d := testdb.New(t, e)
			d.Exec(t, "CREATE TABLE t (n INT)")
			p := d.Proxy(t)
			db := open(t, d.Driver, p.DSN)
			connect := func() *sql.Conn {
				conn, err := db.Conn(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { conn.Close() })
				return conn
			}

			conn := connect()
			if d.Connections(t) == 0 {
				t.Error("the server reports no connection")
			}
			p.DropReplyTo("INSERT")
			if _, err := conn.ExecContext(t.Context(), "INSERT INTO t VALUES (1)"); err == nil {
				t.Error("the reply arrived")
			}
			if got := scalar(t, db, "SELECT COUNT(*) FROM t"); got != "1" {
				t.Errorf("%s rows after a dropped reply, want 1", got)
			}

			conn = connect()
			p.Cut()
			if conn.PingContext(t.Context()) == nil {
				t.Error("a connection survived Cut")
			}

			p.Down()
			if db.Ping() == nil {
				t.Error("connected while down")
			}
			p.Up()

			conn = connect()
			p.Stall()
			answered := make(chan error)
			go func() { answered <- conn.PingContext(context.Background()) }()
			select {
			case err := <-answered:
				t.Fatalf("a stalled ping ended with %v", err)
			case <-time.After(100 * time.Millisecond):
			}
			p.Up()
			if <-answered == nil {
				t.Error("a ping that was lost to the stall succeeded")
			}
			if err := db.Ping(); err != nil {
				t.Errorf("after Up: %v", err)
			}
		})
	}
}
