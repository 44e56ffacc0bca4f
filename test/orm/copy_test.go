package orm_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

func openForCopy(t *testing.T, options, columns string) cluster {
	pair := difftest.Open(t, difftest.Setup{Members: difftest.Uniform(testdb.Postgres, 3), Options: options})
	pair.Exec(t, "CREATE TABLE users ("+columns+")")
	return cluster{pair, testdb.Postgres, pair.Federation.DB}
}

func begin(t *testing.T, db *sql.DB) *sql.Tx {
	tx, err := db.BeginTx(t.Context(), nil)
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback() }) // most tests have ended it
	return tx
}

// copyRows returns the first error, whichever call gives it.
func copyRows(t *testing.T, tx *sql.Tx, statement string, rows ...[]any) (int64, error) {
	stmt, err := tx.PrepareContext(t.Context(), statement)
	if err != nil {
		return 0, err
	}
	defer stmt.Close()
	var result sql.Result
	for _, row := range append(rows, nil) {
		if result, err = stmt.ExecContext(t.Context(), row...); err != nil {
			return 0, err
		}
	}
	return result.RowsAffected()
}

func TestCopy_SplitsAsItStreams(t *testing.T) {
	c := openForCopy(t, "shardKey=users:id", "id INT PRIMARY KEY, name TEXT")
	names := map[int]string{}
	for id := range 12000 {
		names[id] = fmt.Sprint("n", id)
	}
	tx := begin(t, c.db)
	must(t, copyNames(t.Context(), tx, names))
	must(t, tx.Commit())
	c.expectSharded(t, "users", 12000)
	equal(t, "found by key", c.count(t, c.db, "users WHERE id = 7777 AND name = 'n7777'"), 1)
}

func TestCopy_StoresWhatOneDatabaseWould(t *testing.T) {
	c := openForCopy(t, "shardKey=users:id",
		`id INT GENERATED ALWAYS AS IDENTITY, "Name" TEXT, data BYTEA, at TIMESTAMPTZ, ok BOOL, share NUMERIC, tags TEXT[], kind TEXT DEFAULT 'new'`)
	const statement = `COPY "public"."users" ("id", "Name", "data", "at", "ok", "share", "tags") FROM STDIN`
	at := time.Date(2031, 5, 6, 7, 8, 9, 123456000, time.FixedZone("", 3600))
	for _, db := range []*sql.DB{c.db, c.Oracle.DB} {
		tx := begin(t, db)
		stored, err := copyRows(t, tx, statement,
			[]any{1, "it's\ta \\N\n?$1'); --", []byte{0, 255, '\\'}, at, true, 0.1, pq.Array([]string{"a,b", `"`})},
			[]any{"2", []byte("text"), `\x00ff`, "2031-01-01", "f", "1e3", "{}"},
			[]any{3, nil, nil, nil, nil, nil, nil},
			[]any{4, 5, []byte{}, at, false, 7, nil})
		must(t, err)
		equal(t, "count", stored, 4)
		must(t, tx.Commit())
	}
	c.Check(t, difftest.Case{SQL: "SELECT * FROM users ORDER BY id"})
}

func TestCopy_FailsAsOneDatabaseWould(t *testing.T) {
	c := openForCopy(t, "shardKey=users:id", "id INT PRIMARY KEY, name TEXT NOT NULL")
	const statement = "COPY users (id, name) FROM STDIN"
	for name, attempt := range map[string]struct {
		statement string
		row       []any
	}{
		"duplicate": {statement, []any{1, "again"}}, "null": {statement, []any{9, nil}}, "short row": {statement, []any{9}},
		"zero byte": {statement, []any{9, "\x00"}}, "no table": {"COPY nobody (id) FROM STDIN", nil}, "no column": {"COPY users (age) FROM STDIN", nil},
	} {
		var codes []string
		for _, db := range []*sql.DB{c.db, c.Oracle.DB} {
			tx := begin(t, db)
			_, err := copyRows(t, tx, attempt.statement, []any{1, "a"}, []any{2, "b"}, []any{3, "c"}, attempt.row)
			var failure *pq.Error
			if !errors.As(err, &failure) {
				t.Fatalf("%s: got %v, want the server's error", name, err)
			}
			codes = append(codes, string(failure.Code))
			equal(t, name+": commit fails", tx.Commit() != nil, true)
		}
		equal(t, name, codes[0], codes[1])
	}
	equal(t, "rows", c.count(t, c.db, "users"), 0)
}

func TestCopy_NeverCommitsAPart(t *testing.T) {
	c := openForCopy(t, "shardKey=users:id:list(0|1,2,3)", "id INT")
	var rows [][]any
	for i := range 6000 {
		rows = append(rows, []any{i % 4})
	}
	tx := begin(t, c.db)
	_, err := copyRows(t, tx, "COPY users FROM STDIN", append(rows, []any{99})...)
	equal(t, "an unlisted key fails", err != nil, true)
	equal(t, "commit fails", tx.Commit() != nil, true)

	tx = begin(t, c.db)
	stmt, err := tx.PrepareContext(t.Context(), "COPY users FROM STDIN")
	must(t, err)
	defer stmt.Close()
	for _, row := range rows {
		_, err = stmt.ExecContext(t.Context(), row...)
		must(t, err)
	}
	equal(t, "commit of an open COPY fails", tx.Commit() != nil, true)
	equal(t, "rows", c.count(t, c.db, "users"), 0)

	_, err = c.db.PrepareContext(t.Context(), "COPY users FROM STDIN") //nolint:sqlclosecheck // it fails
	equal(t, "outside a transaction it fails", err != nil, true)
}
