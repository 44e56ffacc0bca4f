package session

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/txn"
)

const duplicate = "INSERT INTO t VALUES (1, 0)"

func TestOneWriterPaysNothing(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pgDefault, pgDefault}, {my, my}, {lite, lite}}, func(t *testing.T, c *cluster) {
		p := c.open()
		s := p.client()
		s.values()
		var sent []string
		own := s.links[0].main.conn.(tappedConn).Conn
		p.setTap(func(_ int, conn member.Conn, sql string) error {
			if conn == own {
				sent = append(sent, strings.Fields(sql)[0])
			}
			return nil
		})
		s.say("BEGIN")
		s.do(0, add(1))
		s.say("COMMIT")
		p.setTap(nil)
		want(t, "statements", fmt.Sprint(sent), "[BEGIN UPDATE COMMIT]")

		s.say("BEGIN")
		s.do(0, "UPDATE t SET v = 0 WHERE id = 2")
		if c.engine() != lite {
			s.get(0, "SELECT v FROM t FOR UPDATE")
		}
		check(t, s.writeAs(Rows, "DELETE FROM t WHERE id = 2", add(1)))
		s.say("COMMIT")
		want(t, "sums", c.sums(), "101 101")
		want(t, "a table of ours", c.hasTable(0, "federate_txn") || c.hasTable(1, "federate_txn"), false)
	})
}

// The same random script runs on one database that has both tables, and on two members that have one each.
func TestTransactionsActAsInOneDatabase(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pg, pg, pg}, {my, my, my}, {lite, lite, lite}, {my, pg, my}, {pg, lite, pg}, {lite, my, lite}}, func(t *testing.T, c *cluster) {
		s := openURLs(t, c.urls[:2]).client()
		c.exec(2, "INSERT INTO t VALUES (2, 100)")
		one, err := c.pools[2].Conn(bg)
		check(t, err)
		defer one.Close()
		random := rand.New(rand.NewPCG(1, 2))
		var script []string
		for step := range 400 {
			var got error
			m := random.IntN(2)
			sql := []string{"BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT %c", "SAVEPOINT %c", "RELEASE SAVEPOINT %c", "ROLLBACK TO SAVEPOINT %c",
				"ROLLBACK TO SAVEPOINT %c", "add", "add", "add", "both", "fail", "half", "read"}[random.IntN(16)]
			switch sql {
			case "add":
				got, sql = s.try(m, add(step)), fmt.Sprintf("UPDATE t SET v = v + %d WHERE id = %d", step, m+1)
			case "both":
				got, sql = s.writeAs(Rows, add(1), add(1)), "UPDATE t SET v = v + 1"
			case "fail":
				got, sql = s.try(m, duplicate), duplicate
			case "half":
				got, sql = s.writeAs(Rows, "INSERT INTO t VALUES (9, 9)", duplicate), "INSERT INTO t VALUES (9, 9), (1, 0)"
			case "read":
				_, got = s.scatter(s.everywhere("SELECT v FROM t")...)
				sql = "UPDATE t SET v = v WHERE id = 0"
			default:
				sql = strings.Replace(sql, "%c", string(rune('a'+m)), 1)
				got = s.tryText(sql)
			}
			script = append(script, sql)
			if _, expected := one.ExecContext(bg, sql); (got == nil) != (expected == nil) {
				t.Fatalf("got %v, want %v, after %q", got, expected, script[max(0, step-15):])
			}
			if !s.InTx() {
				want(t, fmt.Sprint("after ", script[max(0, step-15):]), c.value(0, "SELECT SUM(v) FROM t")+" "+c.value(1, "SELECT SUM(v) FROM t"),
					c.value(2, "SELECT v FROM t WHERE id = 1")+" "+c.value(2, "SELECT v FROM t WHERE id = 2"))
			}
		}
		_, _ = one.ExecContext(bg, "ROLLBACK")
	})
}

func TestPostgresAbortsEverywhere(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	s := c.open().client()
	for _, fail := range []func(){
		func() { wantError(t, s.try(1, duplicate), nil, "duplicate key") },
		func() { s.Fail(errors.New("syntax error")) },
		func() {
			_, err := s.tryGet(1, "SELECT 1 / (20000 - i) FROM generate_series(1, 20000) i")
			wantError(t, err, nil, "division by zero")
		},
	} {
		check(t, s.Begin(bg, driver.TxOptions{}))
		s.do(0, add(1))
		fail()
		want(t, "locks released", c.unlocked(), true)
		want(t, "code", s.try(0, add(1)).(*pq.Error).Code, "25P02")
		want(t, "commit", s.Commit(bg), pq.ErrInFailedTransaction)
	}
	want(t, "sums", c.sums(), "100 100")
}

func TestOrRollbackEndsEveryBranch(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite)
	s := c.open().client()
	s.say("BEGIN")
	s.do(0, add(1))
	wantError(t, s.try(1, "INSERT OR ROLLBACK INTO t VALUES (1, 0)"), nil, "UNIQUE")
	want(t, "in a transaction", s.InTx(), false)
	wantError(t, s.Commit(bg), nil, "no transaction is active")
	wantError(t, s.try(1, "INSERT OR FAIL INTO t VALUES (2, 5), (1, 0)"), nil, "UNIQUE")
	want(t, "sums", c.sums(), "100 105")
}

func TestMySQLDeadlockEndsEveryBranch(t *testing.T) {
	t.Parallel()
	c := newCluster(t, my, my)
	c.exec(1, "INSERT INTO t VALUES (2, 0), (3, 0), (4, 0), (5, 0)")
	s := c.open().client()
	s.say("BEGIN")
	s.do(0, add(1))
	s.do(1, add(1))
	rival, err := c.pools[1].Begin()
	check(t, err)
	// InnoDB's victim is the transaction that has changed less.
	_, err = rival.Exec("UPDATE t SET v = 1 WHERE id > 1")
	check(t, err)
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = rival.Exec(add(0)) })
	wantError(t, s.try(1, "UPDATE t SET v = 7 WHERE id = 2"), nil, "1213")
	waiting.Wait()
	check(t, rival.Rollback())
	want(t, "in a transaction", s.InTx(), false)
	want(t, "locks released", c.unlocked(), true)
	s.do(1, add(5))
	want(t, "sums", c.sums(), "100 105")
}

func TestMySQLDefinitions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, my, my, my)
	s := c.open().client()
	for _, define := range []func() error{
		func() error { return s.try(1, "/* first */ CREATE TABLE a (x int)") },
		func() error { return s.writeAs(Definition, s.everywhere("CREATE TABLE b (x int)")...) },
	} {
		s.say("BEGIN")
		check(t, s.writeAs(Rows, add(1), add(1)))
		check(t, define())
		want(t, "in a transaction", s.InTx(), false)
		check(t, s.Rollback(bg))
	}
	want(t, "DDL commits", c.sums(), "102 102 100")

	c.exec(1, "INSERT INTO t VALUES (2, 102)")
	unique := s.everywhere("CREATE UNIQUE INDEX u ON t (v)")
	var midway *api.PartialCommitError
	if err := s.writeAs(Definition, unique...); !errors.As(err, &midway) {
		t.Fatalf("got %v", err)
	}
	want(t, "members", fmt.Sprint(midway.Committed, midway.NotCommitted), "[m0] [m1 m2]")
	c.exec(1, "DELETE FROM t WHERE id = 2")
	check(t, s.writeAs(Definition, unique...))
	wantError(t, s.writeAs(Definition, unique...), nil, "1061")
}

func TestDefinitionIsAllOrNothing(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pg, pg}, {pgDefault, pgDefault}, {lite, lite}, {my, pg}}, func(t *testing.T, c *cluster) {
		s := c.open().client()
		wantError(t, s.writeAs(Definition, "CREATE TABLE a (x int)", "CREATE TABLE a (x int, x int CHECK (nothing()))garbage"), nil)
		want(t, "created", c.hasTable(0, "a"), false)
		create := s.everywhere("CREATE TABLE a (x int, at timestamp DEFAULT CURRENT_TIMESTAMP)")
		check(t, s.writeAs(Definition, create...))
		want(t, "created", c.hasTable(0, "a") && c.hasTable(1, "a"), true)
		wantError(t, s.writeAs(Definition, create...), nil, "already exists")
		check(t, s.writeAs(Definition, s.everywhere("CREATE TEMPORARY TABLE scratch (x int)")...))
		want(t, "temporary table", s.get(1, "SELECT count(*) FROM scratch"), "0")
		if c.engine() != my {
			check(t, s.writeAs(Bare, s.everywhere("VACUUM")...))
		}
	})
}

func TestSchemaOfOurTablesMayBeDropped(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	s := c.open().client()
	check(t, s.writeAs(Rows, add(1), add(1)))
	check(t, s.writeAs(Definition, s.everywhere("DROP SCHEMA public CASCADE")...))
	check(t, s.writeAs(Definition, s.everywhere("CREATE SCHEMA public")...))
	check(t, s.writeAs(Definition, s.everywhere("CREATE TABLE t AS SELECT 1 id, 5 v")...))
	check(t, s.writeAs(Rows, add(1), add(1)))
	want(t, "values", s.values(), "6|6")
}

func TestMemberLostInTransaction(t *testing.T) {
	eachMix(t, servers, func(t *testing.T, c *cluster) {
		proxy := c.proxy(1)
		s := c.open(partial).client()
		s.say("BEGIN")
		check(t, s.writeAs(Rows, add(1), add(1)))
		proxy.Cut()
		_, err := s.scatter(s.everywhere("SELECT v FROM t")...)
		wantError(t, err, api.ErrUnavailable)
		wantError(t, s.try(0, add(1)), api.ErrUnavailable, "can only be rolled back")
		wantError(t, s.Commit(bg), api.ErrUnavailable, "rolled back")
		want(t, "values", s.values(), "100|100")
	})
}

func TestOptionsAndPooling(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		s := c.open().client()
		check(t, s.Begin(bg, driver.TxOptions{ReadOnly: true}))
		want(t, "values", s.values(), "100|100")
		want(t, "valid inside a transaction", s.Valid(), false)
		wantError(t, s.Reset(bg), nil)
		want(t, "fault", txn.Classify(s.try(1, add(1))), txn.Denied)
		check(t, s.Rollback(bg))
		check(t, s.Reset(bg))
		s.do(1, "BEGIN")
		want(t, "valid inside a member's own transaction", s.Valid(), false)
		s.do(1, "ROLLBACK")
		if c.engine() == lite {
			return
		}

		wantError(t, s.Begin(bg, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelLinearizable)}), nil, "not supported")
		check(t, s.Begin(bg, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelRepeatableRead)}))
		s.get(0, "SELECT v FROM t")
		c.exec(1, add(1))
		want(t, "a member read late", s.get(1, "SELECT v FROM t"), "100")
		check(t, s.Commit(bg))

		const committed = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
		if c.engine() == my {
			s.say(committed, "BEGIN")
		} else {
			s.say("BEGIN ISOLATION LEVEL SERIALIZABLE", committed)
		}
		want(t, "before", s.values(), "100|101")
		c.exec(1, add(1))
		want(t, "after", s.values(), "100|102")
		s.say("COMMIT AND CHAIN")
		want(t, "chained", s.InTx(), true)
	})
}

func TestDeadlockAcrossMembers(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pg, pg}, {my, my}, {pg, my}, {lite, pg}}, func(t *testing.T, c *cluster) {
		p := c.open(func(o *Options) { o.LockTimeout = time.Second })
		sessions := []client{p.client(), p.client()}
		for i, s := range sessions {
			s.say("BEGIN")
			s.do(i, add(1))
		}
		errs := make([]error, 2)
		var running sync.WaitGroup
		for i, s := range sessions {
			running.Go(func() { errs[i] = s.try(1-i, add(1)) })
		}
		running.Wait()
		retryable := map[testdb.Engine]string{pg: "deadlock detected", my: "1213", lite: "database is locked"}[c.engine()]
		wantError(t, errors.Join(errs...), nil, retryable)
		// The victim has not rolled back, yet holds nothing.
		expected := "100 100"
		for i, s := range sessions {
			if errs[i] == nil {
				s.say("COMMIT")
				expected = "101 101"
			}
		}
		want(t, "locks released", c.unlocked(), true)
		want(t, "sums", c.sums(), expected)
		if c.engine() == my {
			want(t, "the session's own limit", sessions[0].get(1, "SELECT @@innodb_lock_wait_timeout"), "50")
		}
	})
}

func TestStatementsDoNotDeadlock(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		p := c.open()
		var running sync.WaitGroup
		for i := range 4 {
			s := p.client()
			all := []Request{{i % 2, text(add(1))}, {1 - i%2, text(add(1))}}
			look, members := requests(s.everywhere("SELECT v FROM t")...)
			running.Go(func() {
				for range 10 {
					err := s.Write(bg, Rows, members, func(w *Writing) error {
						if _, err := w.Look(look, nil); err != nil {
							return err
						}
						_, err := w.Exec(all)
						return err
					})
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Wait()
		want(t, "sums", c.sums(), "140 140")
	})
}

func TestFilesAreLockedAsOneDatabase(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite, lite)
	for i := range c.urls {
		c.exec(i, "PRAGMA journal_mode = WAL")
	}
	p := c.open()
	reader, writer := p.client(), p.client()
	reader.say("BEGIN")
	reader.get(1, "SELECT v FROM t")
	writer.do(1, add(1))
	want(t, "a write after a stale read", txn.Classify(reader.try(2, add(1))), txn.LockWait)
	reader.say("ROLLBACK", "BEGIN")
	reader.get(1, "SELECT v FROM t")
	reader.do(2, add(1))
	reader.do(1, add(1))
	reader.say("COMMIT")
	want(t, "sums", c.sums(), "100 102 101")
}
