package member

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/testdb"
)

func TestCommitAndRollback(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		ctx, cancel := context.WithCancel(t.Context())
		check(t, c.Begin(ctx, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelSerializable)}))
		cancel()
		c.exec("DELETE FROM t WHERE id = 1")
		c.wantState(Open)
		check(t, c.Commit(t.Context()))
		c.wantState(Idle)

		c.begin(driver.TxOptions{})
		c.exec("DELETE FROM t")
		check(t, c.Rollback(ctx))
		check(t, c.Rollback(ctx))

		c.exec("BEGIN")
		c.wantState(Open)
		c.exec("DELETE FROM t")
		if err := c.Commit(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("commit under a done context: got %v", err)
		}
		c.wantState(Idle)
		connect(t, db.URL).want("2", "SELECT count(*) FROM t")
	})
}

func TestIsolationLevel(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, c client) {
		other := connect(t, db.URL)
		for level, want := range map[sql.IsolationLevel]string{sql.LevelReadCommitted: "new", sql.LevelRepeatableRead: "old"} {
			other.exec("UPDATE t SET v = 'old'")
			c.begin(driver.TxOptions{Isolation: driver.IsolationLevel(level)})
			c.want("old", "SELECT v FROM t WHERE id = 1")
			other.exec("UPDATE t SET v = 'new'")
			c.want(want, "SELECT v FROM t WHERE id = 1")
			check(t, c.Commit(t.Context()))
		}
		if c.Begin(t.Context(), driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelLinearizable)}) == nil {
			t.Error("an unknown level was accepted")
		}
	})
}

func TestReadOnlyTransactionCannotWrite(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		const update = "UPDATE t SET v = ?"
		c.exec(update, "before")
		c.begin(driver.TxOptions{ReadOnly: true})
		if c.try(update, "during") == nil {
			t.Error("the write was accepted")
		}
		c.exec("ROLLBACK")
		c.want("before", "SELECT DISTINCT v FROM t")
		c.exec(update, "after")
	})
}

func TestStateAfterAnError(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		c.begin(driver.TxOptions{})
		c.script("INSERT INTO t VALUES (4, 'd')", "SAVEPOINT s")
		const duplicate = "INSERT INTO t VALUES (1, 'again')"
		if c.try(duplicate) == nil {
			t.Fatal("no error")
		}
		if !c.Info().ErrorAbortsTx {
			c.wantState(Open)
			return
		}
		c.wantState(Aborted)
		c.exec("ROLLBACK TO s")
		c.wantState(Open)
		_ = c.try(duplicate)
		if err := c.Commit(t.Context()); !errors.Is(err, pq.ErrInFailedTransaction) {
			t.Errorf("got %v", err)
		}
		c.wantState(Idle)
		c.want("3", "SELECT count(*) FROM t")
	})
}

func TestEngineEndsTheTransaction(t *testing.T) {
	endings := map[testdb.Engine][]string{
		testdb.MySQL:    {"CREATE TABLE u (id int)", "CREATE TABLE t (id int)"},
		testdb.SQLite:   {"INSERT OR ROLLBACK INTO t VALUES (1, 'again')"},
		testdb.Postgres: {"SELECT 1; COMMIT"},
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		for _, ending := range endings[db.Engine] {
			c.begin(driver.TxOptions{})
			c.exec("UPDATE t SET v = 'x'")
			_ = c.try(ending)
			c.wantState(Idle)
		}
	})
}

func TestDeadlockEndsTheVictimsTransaction(t *testing.T) {
	each(t, mySQL, func(t *testing.T, db *testdb.DB, a client) {
		b := connect(t, db.URL)
		const lock = "UPDATE t SET v = 'x' WHERE id = ?"
		a.begin(driver.TxOptions{})
		b.begin(driver.TxOptions{})
		a.exec(lock, int64(1))
		b.exec(lock, int64(2))
		fromA := make(chan error)
		go func() { fromA <- a.try(lock, int64(2)) }()
		errB, errA := b.try(lock, int64(1)), <-fromA
		if errA != nil {
			a, b, errB = b, a, errA
		}
		if mysqlNumber(errB) != 1213 {
			t.Fatalf("got %v, want a deadlock", errB)
		}
		a.wantState(Open)
		b.wantState(Idle)
	})
}

func TestStateDuringTwoPhaseCommit(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, c client) {
		id := "'" + db.Name + "'"
		if db.Engine == testdb.Postgres {
			c.script("BEGIN", "DELETE FROM t", "SELECT 1; PREPARE TRANSACTION "+id)
			c.wantState(Idle)
			c.exec("COMMIT PREPARED " + id)
		} else {
			for _, step := range []string{"XA START " + id, "DELETE FROM t", "XA END " + id} {
				c.exec(step)
				c.wantState(Open)
			}
			c.script("XA PREPARE "+id, "XA COMMIT "+id) // between the two, MySQL has detached the branch and MariaDB has not
		}
		c.wantState(Idle)
		c.want("0", "SELECT count(*) FROM t")
	})
}
