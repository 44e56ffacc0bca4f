package member

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/lib/pq"

	"github.com/federate/federate/internal/testdb"
)

func TestResultsMatchTheBareDriver(t *testing.T) {
	extra := map[testdb.Engine]string{
		testdb.Postgres: "f real, g double precision, b bytea, u uuid DEFAULT gen_random_uuid()",
		testdb.MySQL:    "f float, g double(10,2), b blob, u bigint unsigned DEFAULT 18446744073709551615",
		testdb.SQLite:   "f real, g double, b blob, u boolean DEFAULT 1",
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		c.exec("CREATE TABLE k (id int NOT NULL, d decimal(8,2), s varchar(9), at timestamp NULL, " + extra[db.Engine] + ")")
		c.exec("INSERT INTO k (id, d, s, at, f, g, b) VALUES (1, 1.5, 'é', '2020-01-02 03:04:05', 1.2345678, 2, ?), (2, NULL, '', NULL, 0, 0, ?)",
			[]byte{0, '\\', 255}, []byte{})
		bare := db.Open(t)
		for _, query := range []string{"SELECT * FROM k", "SELECT id, d, s, at, b, u FROM k", "SELECT g / 3 AS x FROM k", "SELECT * FROM k WHERE id > ?"} {
			var args []driver.Value
			if strings.Contains(query, "?") {
				args = []driver.Value{int64(0)}
			}
			wantRows, wantTypes := bareResult(t, bare, c.st(query, args...).SQL, args)
			for run := range 3 { // unprepared, being prepared, cached
				r := c.open(query, args...)
				if got := r.Types(); !reflect.DeepEqual(got, wantTypes) {
					t.Errorf("%s, run %d: got types %v, want %v", query, run, got, wantTypes)
				}
				r.Columns()[0] = "changed by the caller"
				if got := values(t, r); !reflect.DeepEqual(got, wantRows) {
					t.Errorf("%s, run %d: got %#v, want %#v", query, run, got, wantRows)
				}
			}
		}
	})
}

func bareResult(t *testing.T, db *sql.DB, query string, args []driver.Value) (all [][]any, types []ColumnType) {
	t.Helper()
	var list []any
	for _, arg := range args {
		list = append(list, arg)
	}
	r, err := db.Query(query, list...)
	check(t, err)
	defer r.Close()
	for _, c := range must(r.ColumnTypes())(t) {
		column := ColumnType{Name: c.Name(), DatabaseType: c.DatabaseTypeName(), ScanType: c.ScanType()}
		column.Length, column.HasLength = c.Length()
		column.Precision, column.Scale, column.HasPrecision = c.DecimalSize()
		column.Nullable, column.HasNullable = c.Nullable()
		types = append(types, column)
	}
	for r.Next() {
		row, into := make([]any, len(types)), make([]any, len(types))
		for i := range row {
			into[i] = &row[i]
		}
		check(t, r.Scan(into...))
		all = append(all, row)
	}
	check(t, r.Err())
	return all, types
}

type valuer struct{ value driver.Value }

func (v valuer) Value() (driver.Value, error) { return v.value, nil }

func TestArgumentsConvertAsInTheBareDriver(t *testing.T) {
	type label string
	seven, huge := 7, uint64(math.MaxUint64)
	args := []any{
		nil, 7, int8(-1), uint16(9), uint64(5), huge, &huge, &seven, (*int)(nil), float32(1.5), "s", label("l"), []byte("b"), true,
		json.RawMessage(`{}`), []int64{1, 2}, []string{"a"}, &[]int{1}, time.Unix(1, 0), sql.NullString{}, &sql.NullInt64{Int64: 1, Valid: true},
		(*sql.NullInt64)(nil), valuer{huge}, valuer{3}, valuer{"v"}, struct{}{}, map[string]int{},
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, _ client) {
		ours := connector(t, db.URL)
		bare := must(db.Open(t).Driver().Open(db.DSN))(t)
		defer bare.Close()
		for _, arg := range args {
			want, wantErr := driver.NamedValue{Value: arg}, driver.ErrSkip
			if checker, ok := bare.(driver.NamedValueChecker); ok {
				wantErr = checker.CheckNamedValue(&want)
			}
			if errors.Is(wantErr, driver.ErrSkip) {
				want.Value, wantErr = driver.DefaultParameterConverter.ConvertValue(arg)
			}
			if raw, ok := want.Value.(json.RawMessage); ok {
				want.Value = []byte(raw)
			}
			got := driver.NamedValue{Value: arg}
			err := ours.CheckNamedValue(&got)
			if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
				t.Errorf("%#v: got %#v, %v; want %#v, %v", arg, got.Value, err, want.Value, wantErr)
			}
		}
	})
}

func TestBytesLastUntilTheNextRow(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		blob := map[testdb.Engine]string{testdb.Postgres: "bytea"}[db.Engine]
		if blob == "" {
			blob = "blob"
		}
		c.exec("CREATE TABLE b (id int, b " + blob + ")")
		content := func(i int) []byte { return fmt.Appendf(nil, "%0400d", i) }
		c.begin(driver.TxOptions{})
		for i := range 100 {
			c.exec("INSERT INTO b VALUES (?, ?)", int64(i), content(i))
		}
		check(t, c.Commit(t.Context()))
		r, row := c.open("SELECT b FROM b WHERE id >= ? ORDER BY id", int64(0)), make([]driver.Value, 1)
		defer r.Close()
		for i := range 100 {
			check(t, r.Next(row))
			r.Types() // nothing but Next and Close may touch the buffer
			if !reflect.DeepEqual(row[0], content(i)) {
				t.Fatalf("row %d: got %s", i, row[0])
			}
		}
	})
}

func TestRowsAfterTheirEnd(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		r := c.open("SELECT id FROM t WHERE id = ?", int64(1))
		skip(t, r, 1)
		for range 2 {
			if err := r.Next(make([]driver.Value, 1)); !errors.Is(err, io.EOF) {
				t.Fatalf("got %v, want EOF", err)
			}
		}
		if types := r.Types(); len(types) != 1 || types[0].Name != "id" || types[0].DatabaseType == "" {
			t.Errorf("got types %v", types)
		}
		check(t, r.Close())
		next := c.open("SELECT id FROM t WHERE id = ?", int64(2))
		r.Interrupt()
		check(t, r.Close())
		if got := must(textOf(next))(t); got != "2" {
			t.Errorf("closed rows disturbed the next ones: got %q", got)
		}
	})
}

func TestEngineErrorsComeUnwrapped(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		bare := db.Open(t)
		for _, test := range []struct {
			sql             string
			unknown, syntax bool
		}{
			{"SELECT * FROM absent", true, false},
			{"SELECT absent FROM t", true, false},
			{"INSERT INTO t (absent) VALUES (1)", true, false},
			{"SELECT FROM WHERE", false, true},
			{"INSERT INTO t VALUES (1, 'again')", false, false},
		} {
			_, want := bare.Exec(test.sql)
			err := c.try(test.sql)
			if reflect.TypeOf(err) != reflect.TypeOf(want) || err.Error() != want.Error() {
				t.Errorf("%s: got %#v, want %#v", test.sql, err, want)
			}
			if wrapped := fmt.Errorf("wrapped: %w", err); IsUnknownName(wrapped) != test.unknown || IsSyntax(wrapped) != test.syntax {
				t.Errorf("%s: %v is classified wrongly", test.sql, err)
			}
			if err := c.Check(t.Context(), test.sql); (err != nil) != (test.unknown || test.syntax) {
				t.Errorf("checking %s: got %v", test.sql, err)
			}
		}
		check(t, c.Check(t.Context(), "DELETE FROM t"))
		if err := c.try("DELETE FROM t WHERE id = ? OR id = "+c.d.Placeholder(2), int64(1)); err == nil {
			t.Error("a missing argument was accepted")
		}
		c.want("3", "SELECT count(*) FROM t")
		check(t, c.Ping(t.Context()))
	})
}

func TestWriteThroughQueryCompletesUnread(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		c.exec("CREATE TABLE copies (v text)")
		insert := "INSERT INTO copies SELECT t0.v" + product(8)
		if mode := c.Info().Mode; db.Engine != testdb.MySQL || mode.MariaDB {
			insert += " RETURNING v"
		}
		r := c.open(insert)
		r.Interrupt()
		time.Sleep(2 * afterInterrupt.drain)
		check(t, r.Close())
		connect(t, db.URL).want("6561", "SELECT count(*) FROM copies")
	})
}

func TestSecondStatementOnABusyServer(t *testing.T) {
	each(t, servers, func(t *testing.T, _ *testdb.DB, c client) {
		const query = "SELECT id FROM t WHERE id > ? ORDER BY id"
		r := c.open(query, int64(0))
		if err := c.try(query, int64(0)); !errors.Is(err, errBusy) {
			t.Errorf("got %v, want %v", err, errBusy)
		}
		if got := must(textOf(r))(t); got != "1|2|3" || !c.Valid() {
			t.Errorf("got %q", got)
		}
	})
}

func TestSeveralResultSets(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, c client) {
		query := "SELECT 1 AS a; SELECT 2 AS b, 3 AS c"
		if db.Engine == testdb.MySQL {
			c.exec("CREATE PROCEDURE p() BEGIN " + query + "; END")
			query = "CALL p()"
		}
		r := c.open(query)
		check(t, r.(driver.RowsNextResultSet).NextResultSet())
		if got := must(textOf(r))(t); got != "2 3" {
			t.Errorf("got %q", got)
		}
		c.want("1", query)
		c.want("3", "SELECT count(*) FROM t")
	})
}

func wantLost(t *testing.T, err error, sent bool) {
	t.Helper()
	var lost *ConnError
	if !errors.As(err, &lost) || lost.Sent != sent || errors.Is(err, driver.ErrBadConn) {
		t.Fatalf("got %#v, want a ConnError with Sent %v", err, sent)
	}
}

func TestLostReplyIsNeverRetryable(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, direct client) {
		proxy := db.Proxy(t)
		c := connect(t, proxy.URL)
		proxy.DropReplyTo("unanswered")
		wantLost(t, c.try("INSERT INTO t VALUES (?, ?)", int64(4), "unanswered"), true)
		if c.Valid() {
			t.Error("the connection is still valid")
		}
		wantLost(t, c.try("INSERT INTO t VALUES (5, 'e')"), false)
		direct.want("4", "SELECT count(*) FROM t")
	})
}

func TestWriteOnAConnectionThatDiedIdleIsUnsent(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, direct client) {
		c := connect(t, db.URL)
		if db.Engine == testdb.Postgres {
			direct.want("true", "SELECT pg_terminate_backend("+c.get("SELECT pg_backend_pid()")+", 10000)")
		} else {
			id := c.get("SELECT CONNECTION_ID()")
			direct.exec("KILL " + id)
			direct.eventually("0", "SELECT count(*) FROM information_schema.processlist WHERE id = "+id)
		}
		wantLost(t, c.try("DELETE FROM t"), false)
	})
}

func TestCutStreamIsAnError(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, _ client) {
		proxy := db.Proxy(t)
		r := connect(t, proxy.URL).open(endlessRows)
		skip(t, r, 10)
		proxy.Cut()
		_, err := textOf(r)
		wantLost(t, err, true)
	})
}

func TestConnectFailures(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, _ client) {
		const password = "wrong-s3cret"
		_, err := connector(t, withParam(db.URL, "password="+password)).Connect(t.Context())
		wantLost(t, err, false)
		var pqErr *pq.Error
		var mysqlErr *mysql.MySQLError
		if strings.Contains(fmt.Sprintf("%v %#v", err, errors.Unwrap(err)), password) || !errors.As(err, &pqErr) && !errors.As(err, &mysqlErr) {
			t.Errorf("got %v, want the server's refusal without the password", err)
		}

		proxy := db.Proxy(t)
		proxy.Down()
		_, err = connector(t, proxy.URL).Connect(t.Context())
		wantLost(t, err, false)

		proxy.Stall()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err = connector(t, proxy.URL).Connect(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
	})
}

func TestInfo(t *testing.T) {
	each(t, append([]testdb.Engine{testdb.PostgresDefault}, testdb.Engines...), func(t *testing.T, db *testdb.DB, c client) {
		info := c.Info()
		if info.Mode.Engine != c.d.Engine() || info.Mode.Version < 30000 || info.Pooled ||
			info.CanPrepare != (db.Engine == testdb.Postgres || db.Engine == testdb.MySQL) || info.TransactionalDDL == (db.Engine == testdb.MySQL) {
			t.Errorf("got %+v", info)
		}
		switch db.Engine {
		case testdb.MySQL:
			c.exec("SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES', div_precision_increment = 7, sql_select_limit = 0")
			info.Mode.ANSIQuotes, info.Mode.PipesAsConcat, info.Mode.NoBackslashEscapes, info.DivPrecision = true, true, true, 7
		case testdb.Postgres:
			c.exec("SET standard_conforming_strings = off")
			info.Mode.BackslashEscapes = true
		}
		check(t, c.Refresh(t.Context()))
		if got := c.Info(); got != info {
			t.Errorf("after a setting: got %+v, want %+v", got, info)
		}
		if schema := must(c.Schema(t.Context()))(t); len(schema.Tables) != 1 {
			t.Errorf("after a setting: got tables %v", schema.Tables)
		}
	})
}
