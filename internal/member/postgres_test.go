package member

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/federate/federate/internal/testdb"
)

func directAndPooled(t *testing.T, f func(t *testing.T, db *testdb.DB, c client)) {
	each(t, postgres, func(t *testing.T, db *testdb.DB, c client) {
		t.Run("direct", func(t *testing.T) { f(t, db, c) })
		t.Run("pooled", func(t *testing.T) { f(t, db, connect(t, db.PgBouncerURL(t))) })
	})
}

func TestPoolerNeverRunsAnotherClientsStatement(t *testing.T) {
	each(t, postgres, func(t *testing.T, db *testdb.DB, _ client) {
		pooler := connector(t, db.PgBouncerURL(t))
		var clients sync.WaitGroup
		defer clients.Wait()
		for id := range 6 {
			c := connectTo(t, pooler)
			if !c.Info().Pooled {
				t.Fatal("the pooler was not detected")
			}
			clients.Go(func() {
				for i := range 60 {
					query := fmt.Sprintf("SELECT %d, ?::int, length(?::bytea) -- %d", id, i/10)
					got, err := c.text(t.Context(), c.st(query, int64(i), []byte{0, '\\'}))
					if want := fmt.Sprint(id, i, 2); got != want || err != nil {
						t.Errorf("got %q, %v; want %q", got, err, want)
						return
					}
				}
			})
		}
	})
}

func TestBytesAndStringsFollowTheParameterType(t *testing.T) {
	directAndPooled(t, func(t *testing.T, db *testdb.DB, c client) {
		bare := db.Open(t)
		for _, test := range []struct {
			cast string
			arg  driver.Value
		}{
			{"int", []byte("1234")}, {"numeric", []byte("1.50")}, {"jsonb", []byte(`{"a": "b\n"}`)}, {"text", []byte(`a\b`)},
			{"bytea", []byte("plain")}, {"bytea", []byte(`\x41`)}, {"bytea", []byte{0, 255}}, {"bytea", []byte{}}, {"bytea", []byte(nil)},
			{"bytea", `\x41`}, {"bytea", "\x00\xff"}, {"text", `\x41`}, {"int", []byte{0, 0, 0, 1}},
		} {
			query := "SELECT coalesce(($1::" + test.cast + ")::text, 'null')"
			var want string
			wantErr := bare.QueryRow(query, test.arg).Scan(&want)
			for _, once := range []bool{true, false} {
				st := statement(query, test.arg)
				st.Once = once
				if got, err := c.text(t.Context(), st); got != want || (err == nil) != (wantErr == nil) {
					t.Errorf("%#v as %s: got %q, %v; want %q, %v", test.arg, test.cast, got, err, want, wantErr)
				}
				if fmt.Sprintf("%T", st.Args[0].Value) != fmt.Sprintf("%T", test.arg) {
					t.Error("the caller's arguments were changed")
				}
			}
		}
		c.wantState(Idle)
	})
}

func TestHashJoinsHoldForOneStatement(t *testing.T) {
	directAndPooled(t, func(t *testing.T, _ *testdb.DB, c client) {
		const settings = "SELECT current_setting('enable_nestloop'), current_setting('jit') WHERE ?"
		hashed := func(query string, args ...driver.Value) (string, error) {
			st := c.st(query, args...)
			st.HashJoins = true
			return c.text(t.Context(), st)
		}
		try := func(state TxState, usual string) {
			t.Helper()
			if got := must(hashed(settings, true))(t); got != "off off" {
				t.Errorf("got %q", got)
			}
			c.wantState(state)
			c.want(usual, settings, true)
		}
		usual := c.get(settings, true)
		try(Idle, usual)
		if _, err := hashed("SELECT 1 / (id - 3) FROM t"); postgresCode(err) != "22012" {
			t.Errorf("got %v", err)
		}
		try(Idle, usual)

		c.begin(driver.TxOptions{ReadOnly: true})
		c.exec("SET LOCAL jit = off")
		try(Open, "on off")
		check(t, c.Commit(t.Context()))
		c.want(usual, settings, true)

		st := c.st(endlessRows)
		st.HashJoins = true
		r := must(c.Query(t.Context(), st))(t)
		c.wantState(Idle)
		check(t, r.Close())
		try(Idle, usual)
	})
}

func TestCancelThroughAPooler(t *testing.T) {
	each(t, postgres, func(t *testing.T, db *testdb.DB, watcher client) {
		c := connect(t, db.PgBouncerURL(t))
		cancelWhileRunning(t, db, watcher, func(ctx context.Context) error {
			_, err := c.text(ctx, c.st("SELECT pg_sleep(?) AS endless", int64(60)))
			return err
		})
	})
}

func TestPostgresURLReachesTheDriver(t *testing.T) {
	each(t, postgres, func(t *testing.T, db *testdb.DB, _ client) {
		c := connect(t, "JDBC:"+withParam(db.URL, `application_name=it's+a%5C&search_path=a,b&binary_parameters=yes`))
		c.want(`it's a\ a,b 1`, "SELECT current_setting('application_name'), current_setting('search_path'), ?::int", []byte{0, 0, 0, 1})
		if _, err := NewConnector(must(ParseURL(withParam(db.URL, "sslmode=maybe")))(t), Options{}); err == nil || !strings.Contains(err.Error(), "sslmode") {
			t.Errorf("got %v", err)
		}
	})
}
