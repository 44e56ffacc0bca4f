//go:build cgo

package member

import (
	"database/sql/driver"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

func TestMemoryIsOneDatabaseForEachConnector(t *testing.T) {
	for _, url := range []string{"sqlite::memory:", "file::memory:?cache=shared", "file:name?mode=memory"} {
		shared := connector(t, url)
		first := must(shared.Connect(t.Context()))(t)
		must(first.Exec(t.Context(), statement("CREATE TABLE t (id int)")))(t)
		check(t, first.Close())

		a, b := connectTo(t, shared), connectTo(t, shared)
		a.script("BEGIN", "INSERT INTO t VALUES (1)")
		committed := make(chan error)
		time.AfterFunc(20*time.Millisecond, func() { committed <- a.Commit(t.Context()) })
		b.exec("INSERT INTO t VALUES (2)") // waits for the lock
		check(t, <-committed)
		a.want("1|2", "SELECT id FROM t")

		if err := connect(t, url).try("SELECT * FROM t"); !IsUnknownName(err) || shared.Missing() {
			t.Errorf("%s: another connector got %v", url, err)
		}
	}
}

func TestFilePaths(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for url, name := range map[string]string{
		"sqlite:a b#1%41.db": "a b#1%41.db", "sqlite3://" + dir + "/b.db?_fk=1": "b.db", "file:c%3F.db": "c?.db", "jdbc:sqlite:./d.db": "d.db",
	} {
		c := connector(t, url)
		if !c.Missing() || connector(t, withParam(url, "mode=rwc")).Missing() {
			t.Errorf("%s: Missing is wrong", url)
		}
		connectTo(t, c).exec("CREATE TABLE t (id int)")
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil || c.Missing() {
			t.Errorf("%s: %v", url, err)
		}
	}
	connect(t, "sqlite:b.db?_fk=1").want("1", "PRAGMA foreign_keys")
	_, err := connector(t, "sqlite:absent/e.db").Connect(t.Context())
	wantLost(t, err, false)
}

func TestCountsAreNeverStale(t *testing.T) {
	c := connect(t, "sqlite::memory:")
	for _, test := range []struct {
		sql       string
		id, count int64
	}{
		{"CREATE TABLE t (id INTEGER PRIMARY KEY, v)", 0, 0},
		{"INSERT INTO t (v) VALUES (1), (2), (3)", 3, 3},
		{"CREATE INDEX i ON t (v)", 0, 0},
		{"SELECT * FROM t", 0, 0},
		{"UPDATE t SET v = 0 WHERE id < 3", 0, 2},
		{"INSERT INTO t (v) VALUES (4) RETURNING id", 4, 1},
		{"INSERT INTO t (v) VALUES (4) RETURNING id", 5, 1},
		{"INSERT OR IGNORE INTO t VALUES (1, 1)", 0, 0},
		{"WITH n AS (SELECT 1 UNION SELECT 2) INSERT INTO t (v) SELECT * FROM n", 7, 2},
		{"CREATE TRIGGER g AFTER DELETE ON t BEGIN SELECT 1; END", 0, 0},
		{"INSERT INTO t (v) VALUES (';'); INSERT INTO t (v) VALUES (8), (9)", 10, 2},
		{"/* all */ DELETE FROM t RETURNING id", 0, 10},
	} {
		if got, want := c.exec(test.sql), (sqliteResult{test.id, test.count}); got != want {
			t.Errorf("%s: got %v, want %v", test.sql, got, want)
		}
		c.wantState(Idle)
	}
}

func TestErrorsThatComeLate(t *testing.T) {
	c := connect(t, "sqlite::memory:?_fk=1")
	r := c.open("SELECT abs(column1) FROM (VALUES (1), (-9223372036854775807 - 1))")
	if got, err := textOf(r); err == nil {
		t.Errorf("got %q, want an overflow at the second row", got)
	}
	c.exec("CREATE TABLE t (id INTEGER PRIMARY KEY, parent REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
	const orphan = "INSERT INTO t VALUES (1, 9) RETURNING id"
	if c.try(orphan) == nil || c.open(orphan).Close() == nil {
		t.Error("a write that could not commit passed for done")
	}
	c.script("BEGIN", orphan)
	if c.Commit(t.Context()) == nil {
		t.Error("no error at commit")
	}
	c.wantState(Idle)
	c.want("0", "SELECT count(*) FROM t")
}

func (c client) shipping(before string, r *dialect.Relation, after string) dialect.Statement {
	b := dialect.NewBuilder(c.d)
	b.WriteString(before)
	check(c.t, c.d.WriteRelation(b, r))
	b.WriteString(after)
	return b.Statement()
}

func numbers(from, to int) *dialect.Relation {
	r := &dialect.Relation{Columns: []dialect.Column{{Name: "n", Type: sqltype.Declared(sqltype.SQLite, "int")}}, Indexed: []int{0}}
	for n := from; n <= to; n++ {
		r.Rows = append(r.Rows, []driver.Value{int64(n)})
	}
	return r
}

func TestShippedTablesKeepTypesAndCollations(t *testing.T) {
	c := connect(t, "sqlite::memory:")
	caseBlind, strictAny := sqltype.Declared(sqltype.SQLite, "varchar(5)"), sqltype.Type{Engine: sqltype.SQLite, Name: "ANY"}
	caseBlind.Collation = sqliteCollations[1]
	r := &dialect.Relation{
		Columns: []dialect.Column{{Name: `a "b"`, Type: caseBlind}, {Name: "at", Type: sqltype.Declared(sqltype.SQLite, "date")}, {Name: "x", Type: strictAny}},
		Rows:    [][]driver.Value{{"Bo", "2020-01-02", "1"}, {"Al", nil, nil}},
	}
	st := c.shipping("SELECT * FROM ", r, ` s WHERE "a ""b""" = 'bO'`)
	want := [][]any{{"Bo", time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC), "1"}}
	if got := values(t, must(c.Query(t.Context(), st))(t)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	st = c.shipping("SELECT "+`"a ""b""" AS c1, at AS c2`+" FROM ", r, " s")
	if got := must(c.Describe(t.Context(), st, 2))(t); got[0] != caseBlind || got[1] != r.Columns[1].Type {
		t.Errorf("described as %v", got)
	}
	plan := must(c.text(t.Context(), c.shipping("EXPLAIN QUERY PLAN SELECT * FROM ", numbers(1, 9), " s WHERE n = 1")))(t)
	if !strings.Contains(plan, "INDEX") {
		t.Errorf("no index in %q", plan)
	}
}

func TestShippedTablesNeedNoWriteAccess(t *testing.T) {
	each(t, sqlite, func(t *testing.T, db *testdb.DB, _ client) {
		for _, param := range []string{"mode=ro", "_query_only=1", "_txlock=immediate"} {
			c := connect(t, withParam(db.URL, param))
			if param == "_txlock=immediate" {
				c.begin(driver.TxOptions{ReadOnly: true})
			}
			// Its second arm opens a table only after the others have come and gone.
			outer := c.open("SELECT id FROM t UNION ALL SELECT -id FROM t")
			const between = " s ON n = id UNION ALL SELECT count(*) FROM t"
			first := must(c.Query(t.Context(), c.shipping("SELECT n FROM t JOIN ", numbers(2, 130), between)))(t)
			second := must(c.Query(t.Context(), c.shipping("SELECT n FROM t JOIN ", numbers(0, 1), between)))(t)
			got := fmt.Sprint(must(textOf(second))(t), " ", must(textOf(first))(t), " ", must(textOf(outer))(t))
			if want := "1|3 2|3|3 1|2|3|-1|-2|-3"; got != want {
				t.Errorf("%s: got %q, want %q", param, got, want)
			}
			if c.try("DELETE FROM t") == nil {
				t.Errorf("%s: the connection was left writable", param)
			}
			if tables := must(c.Schema(t.Context()))(t).Tables; len(tables) != 1 {
				t.Errorf("%s: got tables %v", param, tables)
			}
		}
	})
}

func TestShippedTablesLeaveNothingBehind(t *testing.T) {
	each(t, sqlite, func(t *testing.T, _ *testdb.DB, c client) {
		count := func(n int) {
			t.Helper()
			if got := must(c.text(t.Context(), c.shipping("SELECT count(*) FROM ", numbers(1, n), " s")))(t); got != fmt.Sprint(n) {
				t.Errorf("got %s rows, want %d", got, n)
			}
		}
		c.exec("BEGIN")
		count(7)
		c.exec("ROLLBACK")
		count(5)
		count(0)
		c.want("3", "SELECT last_insert_rowid()")
		c.want("0", "SELECT count(*) FROM "+c.get("SELECT name FROM "+shippedSchema+".sqlite_master WHERE type = 'table' AND name LIKE 'federate_rows%'"))
		count(maxShippedRows)
		c.want("0", "SELECT count(*) FROM pragma_database_list WHERE name = ?", shippedSchema)

		result := must(c.Exec(t.Context(), c.shipping("INSERT INTO t (id) SELECT n FROM ", numbers(10, 11), " s")))(t)
		if want := (sqliteResult{5, 2}); result != want {
			t.Errorf("got %v, want %v", result, want)
		}
	})
}

func TestUTF16IsNotBytewise(t *testing.T) {
	c := connect(t, "sqlite:"+filepath.Join(t.TempDir(), "wide.db"))
	c.script("PRAGMA encoding = 'UTF-16le'", "CREATE TABLE t (s text)")
	if got := must(c.Schema(t.Context()))(t).Tables[0].Columns[0].Type.Collation; got.Comparison != sqltype.Linguistic {
		t.Errorf("got %+v", got)
	}
	if got := must(c.text(t.Context(), c.shipping("SELECT n FROM ", numbers(1, 2), " s")))(t); got != "1|2" {
		t.Errorf("got %q", got)
	}
}
