package member

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/federate/federate/internal/testdb"
)

// cancelWhileRunning runs f under a context that ends once the statement is under way.
func cancelWhileRunning(t *testing.T, db *testdb.DB, watcher client, f func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	if query, ok := running[db.Engine]; ok {
		watcher.eventually("1", query)
		defer watcher.eventually("0", query)
	} else {
		time.Sleep(20 * time.Millisecond)
	}
	cancel()
	if err := <-done; err != context.Canceled { //nolint:errorlint // it must be the context's own error
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}

func TestCancelStopsTheWork(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, watcher client) {
		watcher.exec("CREATE TABLE sums (n bigint)")
		for _, run := range []func(context.Context, client) error{
			func(ctx context.Context, c client) error { _, err := c.text(ctx, c.st(endlessWork)); return err },
			func(ctx context.Context, c client) error {
				_, err := c.text(ctx, c.st(endlessWork+" WHERE t0.id > ?", int64(0)))
				return err
			},
			func(ctx context.Context, c client) error {
				_, err := c.Exec(ctx, c.st("INSERT INTO sums "+endlessWork))
				return err
			},
		} {
			c := connect(t, db.URL)
			cancelWhileRunning(t, db, watcher, func(ctx context.Context) error { return run(ctx, c) })
			if c.Valid() { // it is given up if the server is slow to obey
				c.want("0", "SELECT count(*) FROM sums")
			}
		}
	})
}

func TestCancelledSleepIsNoSuccess(t *testing.T) {
	each(t, mySQL, func(t *testing.T, db *testdb.DB, watcher client) {
		c := connect(t, db.URL)
		cancelWhileRunning(t, db, watcher, func(ctx context.Context) error {
			_, err := c.Exec(ctx, c.st("SELECT SLEEP(60) AS endless"))
			return err
		})
	})
}

func TestDoneContextSendsNothing(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := c.Exec(ctx, c.st("DELETE FROM t")); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		c.want("3", "SELECT count(*) FROM t")
	})
}

func TestCancelBetweenRows(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		ctx, cancel := context.WithCancel(t.Context())
		r := must(c.Query(ctx, c.st(endlessRows)))(t)
		skip(t, r, 10)
		cancel()
		if _, err := textOf(r); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestLateCancelSparesTheNextStatement(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		query := "SELECT count(t0.v)" + product(9)
		start := time.Now()
		c.want("19683", query)
		took, random := time.Since(start), rand.New(rand.NewPCG(1, 2))
		for range 30 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(took))))
			got, err := c.text(ctx, c.st(query))
			cancel()
			if got != "19683" && !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %q, %v", got, err)
			}
			if !c.Valid() {
				c = connect(t, db.URL)
			}
			c.want("19683", query)
		}
	})
}

func TestCancelledWriteTellsTheTruth(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		c.exec("CREATE TABLE log (round int, n bigint)")
		insert := "INSERT INTO log SELECT ?, count(t0.v)" + product(9)
		start := time.Now()
		c.exec(insert, int64(-1))
		took, random := time.Since(start), rand.New(rand.NewPCG(3, 4))
		for round := range int64(30) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(took))))
			_, err := c.Exec(ctx, c.st(insert, round))
			cancel()
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
			if !c.Valid() { // given up on, so the outcome is unknown
				c = connect(t, db.URL)
				continue
			}
			if stored := c.get("SELECT n FROM log WHERE round = ?", round) != ""; stored != (err == nil) {
				t.Errorf("round %d: stored is %v, but the error is %v", round, stored, err)
			}
		}
	})
}

func TestDeadlineOnASilentServer(t *testing.T) {
	each(t, servers, func(t *testing.T, db *testdb.DB, _ client) {
		proxy := db.Proxy(t)
		c := connect(t, proxy.URL)
		proxy.Stall()
		defer proxy.Down()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, err := c.text(ctx, c.st("SELECT 1")); !errors.Is(err, context.DeadlineExceeded) || c.Valid() {
			t.Errorf("got %v and valid %v", err, c.Valid())
		}
	})
}

func TestCloseOfAHalfReadResultIsPrompt(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		r := c.open(endlessRows)
		skip(t, r, 10)
		check(t, r.Close())
		c.want("3", "SELECT count(*) FROM t")
	})
}

func TestInterruptFreesABlockedNext(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		// Enough rows come first for a server to have sent some.
		r := c.open("SELECT t0.id" + product(9) + " UNION ALL " + endlessWork)
		defer time.AfterFunc(100*time.Millisecond, r.Interrupt).Stop()
		if _, err := textOf(r); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("got %v: an interrupted result must not pass for a whole one", err)
		}
		c.want("3", "SELECT count(*) FROM t")
	})
}

func TestInterruptSparesATransaction(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, _ *testdb.DB, c client) {
		c.begin(driver.TxOptions{})
		c.exec("INSERT INTO t VALUES (4, 'd')")
		r := c.open("SELECT t0.v" + product(8))
		r.Interrupt()
		time.Sleep(2 * afterInterrupt.drain)
		check(t, r.Close())
		check(t, c.Commit(t.Context()))
		c.want("4", "SELECT count(*) FROM t")
	})
}

func TestCloseLetsAFunctionFinishItsWrites(t *testing.T) {
	each(t, postgres, func(t *testing.T, _ *testdb.DB, c client) {
		c.exec(`CREATE FUNCTION store(n int) RETURNS text LANGUAGE sql AS
			$$ INSERT INTO t VALUES (n); SELECT pg_sleep(0.01); SELECT repeat('x', 20000) $$`)
		must(c.Schema(t.Context()))(t)
		check(t, c.open("SELECT store(n) FROM generate_series(11, 30) n").Close())
		c.want("23", "SELECT count(*) FROM t")
	})
}
