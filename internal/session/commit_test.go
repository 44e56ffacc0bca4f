package session

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/txn"
)

// fault is what goes wrong at one statement of a commit.
type fault string

const (
	notSent   fault = "not sent"
	replyLost fault = "reply lost"
	// staysDown is replyLost, with the member unreachable from then on.
	staysDown fault = "stays down"
	// crash drops every connection of the process, and lets it send nothing more.
	crash fault = "crash"
)

var errGone = &member.ConnError{Err: errors.New("gone")}

func impatient(o *Options) { o.LockTimeout = 200 * time.Millisecond }

// inject fails the first statement on the session's own connections that at chooses.
// The function that it returns reports that statement, or nothing if there was none.
func (c *cluster) inject(p *process, s client, f fault, at func(i int, sql string) bool) func() string {
	own := map[member.Conn]bool{}
	for i := range s.links {
		if conn := s.links[i].main.conn; conn != nil {
			own[conn.(tappedConn).Conn] = true
		}
	}
	var mu sync.Mutex
	hit, victim := "", -1
	p.setTap(func(i int, conn member.Conn, sql string) error {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case hit != "" && (f == crash || f == staysDown && i == victim):
			conn.Close()
			return errGone
		case hit != "" || !own[conn] || !at(i, sql):
			return nil
		}
		hit, victim = fmt.Sprintf("%.40s on member %d", sql, i), i
		switch {
		case f == crash || c.proxies[i] == nil:
			conn.Close()
		case f == notSent:
			c.proxies[i].Cut()
		default:
			c.proxies[i].DropReplyTo(sql[:min(len(sql), 30)])
		}
		return nil
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return hit
	}
}

// recoverAll returns once no lock or prepared transaction is left.
func (c *cluster) recoverAll(p *process) {
	c.t.Helper()
	eventually(c.t, "recovery has finished", func() bool {
		report, err := p.coordinator.Recover(bg)
		return err == nil && len(report.Pending) == 0 && c.unlocked()
	})
}

func (c *cluster) markers(i int) string {
	return c.value(i, "SELECT count(*) FROM federate_txn WHERE point <> ''")
}

func TestEveryStepOfACommitMayFail(t *testing.T) {
	mixes := [][]testdb.Engine{{pg, pg}, {my, my}, {lite, lite, lite}, {my, pgDefault}, {pg, lite, lite}}
	eachMix(t, mixes, func(t *testing.T, c *cluster) {
		other := c.open()
		faults := []fault{notSent, crash}
		for i, db := range c.dbs {
			if db.Engine != lite {
				c.proxy(i)
				faults = []fault{notSent, replyLost, staysDown, crash}
			}
		}
		reader, value := other.client(), 100
		for _, f := range faults {
			for step := 0; ; step++ {
				p := c.open(impatient)
				s := p.client()
				s.say("BEGIN")
				check(t, s.writeAs(Rows, s.everywhere(add(1))...))
				left := step
				hit := c.inject(p, s, f, func(_ int, sql string) bool {
					if !strings.HasPrefix(sql, "SELECT") && !strings.HasPrefix(sql, "PRAGMA") && !strings.HasPrefix(sql, "CREATE") {
						left--
					}
					return left < 0
				})
				err := s.Commit(bg)
				check(t, errors.Join(s.Close(), p.Close()))
				c.recoverAll(other)

				committed := err == nil
				if doubt := (*api.InDoubtError)(nil); errors.As(err, &doubt) {
					outcome, err := other.coordinator.Outcome(bg, doubt.ID)
					check(t, err)
					committed = outcome == txn.Committed
				}
				if committed {
					value++
				}
				expected := strings.Join(reader.everywhere(fmt.Sprint(value)), "|")
				want(t, fmt.Sprintf("%s at %s gave %v; values", f, hit(), err), reader.values(), expected)
				if hit() == "" {
					check(t, err)
					break
				}
			}
		}
		c.recoverAll(other)
		for i, db := range c.dbs {
			want(t, "markers left", c.markers(i), "0")
			if db.Engine == pg {
				want(t, "prepared transactions", len(db.Prepared(t)), 0)
			}
		}
	})
}

// crashAfterDecision commits what write does on member 0 only, as a process that died there would.
func (c *cluster) crashAfterDecision(write func(client)) {
	c.t.Helper()
	p := c.open()
	s := p.client()
	s.say("BEGIN")
	write(s)
	c.inject(p, s, crash, func(i int, sql string) bool { return i > 0 && strings.Contains(sql, "COMMIT") })
	check(c.t, errors.Join(s.Commit(bg), s.Close(), p.Close()))
}

func addEverywhere(s client) { check(s.t, s.writeAs(Rows, s.everywhere(add(1))...)) }

func TestRecoveryOnTheTimer(t *testing.T) {
	if !testdb.Long() {
		t.Skip("it waits for the timer")
	}
	eachPair(t, func(t *testing.T, c *cluster) {
		c.open().client().get(0, "SELECT 1")
		time.Sleep(time.Second) // past the pass at open
		c.crashAfterDecision(addEverywhere)
		eventually(t, "the commit is whole", func() bool { return c.sums() == "101 101" })
	})
}

func TestRecoveryAtOpen(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		c.crashAfterDecision(addEverywhere)
		want(t, "after the crash", c.sums(), "101 100")
		c.open().client().get(0, "SELECT 1")
		eventually(t, "the commit is whole", func() bool { return c.sums() == "101 101" })
	})
}

func TestReaderFinishesACommitThatItWouldSeeByHalves(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		s := c.open().client()
		addEverywhere(s)
		c.crashAfterDecision(addEverywhere)
		want(t, "values", s.values(), "102|102")
	})
}

func TestFirstDecisionOfAFileIsRolledBack(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{lite, pg}, {lite, my}}, func(t *testing.T, c *cluster) {
		p := c.open(impatient)
		s := p.client()
		s.say("BEGIN")
		addEverywhere(s)
		c.inject(p, s, crash, func(_ int, sql string) bool { return sql == "COMMIT" })
		var doubt *api.InDoubtError
		if err := s.Commit(bg); !errors.As(err, &doubt) {
			t.Fatalf("got %v", err)
		}
		other := c.open()
		c.recoverAll(other)
		outcome, err := other.coordinator.Outcome(bg, doubt.ID)
		check(t, err)
		want(t, "outcome", outcome, txn.RolledBack)
		want(t, "sums", c.sums(), "100 100")
	})
}

func TestRecoveryMayFailToo(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		value := 100
		for step, failed := 0, true; failed; step += 2 {
			c.crashAfterDecision(addEverywhere)
			value++
			p := c.open()
			var mu sync.Mutex
			left := step
			p.setTap(func(_ int, conn member.Conn, _ string) error {
				mu.Lock()
				defer mu.Unlock()
				if left--; left < 0 {
					conn.Close()
				}
				return nil
			})
			_, _ = p.coordinator.Recover(bg)
			p.setTap(nil)
			failed = left < 0
			c.recoverAll(p)
			want(t, fmt.Sprint("recovery cut at step ", step), c.sums(), fmt.Sprint(value, " ", value))
			check(t, p.Close())
		}
	})
}

func TestRecoveryLeavesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	c.crashAfterDecision(addEverywhere)
	foreign := "federate:" + c.dbs[1].Name
	c.exec(1, "BEGIN; INSERT INTO t VALUES (2, 0); PREPARE TRANSACTION '"+foreign+"'")
	defer c.exec(1, "ROLLBACK PREPARED '"+foreign+"'")

	report, err := openURLs(t, []string{c.urls[1], testdb.New(t, lite).URL}).coordinator.Recover(bg)
	check(t, err)
	want(t, "pending", len(report.Pending), 1)
	wantError(t, report.Pending[0].Err, nil, "not in this DSN")

	reordered := openURLs(t, []string{c.urls[1], c.urls[0]}).coordinator
	report, err = reordered.Recover(bg)
	check(t, err)
	want(t, "committed", len(report.Committed), 1)
	want(t, "prepared", fmt.Sprint(c.dbs[1].Prepared(t)), "["+foreign+"]")
	outcome, err := reordered.Outcome(bg, report.Committed[0])
	check(t, err)
	want(t, "outcome after the rows were cleared", outcome, txn.Committed)
	outcome, err = reordered.Outcome(bg, "000000"+report.Committed[0][6:])
	check(t, err)
	want(t, "an old id", outcome, txn.Forgotten)
	_, err = reordered.Outcome(bg, "'; DROP TABLE t; --")
	wantError(t, err, nil, "not a transaction id")
}

func TestMembersThatCannotPrepare(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pgDefault, pgDefault}, {pgDefault, lite}}, func(t *testing.T, c *cluster) {
		s := c.open().client()
		wantError(t, s.writeAs(Rows, add(1), add(1)), api.ErrNotAtomic, "m0, m1", "max_prepared_transactions", "strictTransactions=false")
		s.say("BEGIN")
		s.do(1, add(1))
		wantError(t, s.try(0, "WITH x AS (UPDATE t SET v = 0) SELECT 1"), api.ErrNotAtomic)
		wantError(t, s.try(1, add(1)), api.ErrNotAtomic, "can only be rolled back")
		wantError(t, s.Commit(bg), api.ErrNotAtomic)
		want(t, "refused whole", c.sums(), "100 100")

		s.say("BEGIN")
		check(t, s.writeAs(Definition, s.everywhere("ALTER TABLE t ADD w int")...))
		check(t, s.writeAs(Rows, s.everywhere("UPDATE t SET w = 1 WHERE id = 2")...))
		s.say("SAVEPOINT a")
		s.do(1, add(1))
		s.say("ROLLBACK TO a")
		s.do(0, add(1))
		s.say("COMMIT")
		check(t, s.writeAs(Broadcast, add(1), add(1)))
		check(t, c.open(func(o *Options) { o.Strict = false }).client().writeAs(Rows, add(1), add(1)))
		want(t, "sums", c.sums(), "103 102")
		want(t, "a table of ours", c.hasTable(0, "federate_txn"), false)
	})
}

func TestPartialCommitNamesTheMembers(t *testing.T) {
	eachMix(t, servers, func(t *testing.T, c *cluster) {
		c.proxy(1)
		p := c.open(func(o *Options) { o.Strict = false })
		s := p.client()
		s.values()
		c.inject(p, s, notSent, func(i int, sql string) bool { return i == 1 && sql == "COMMIT" })
		var half *api.PartialCommitError
		if err := s.writeAs(Rows, add(1), add(1)); !errors.As(err, &half) {
			t.Fatalf("got %v", err)
		}
		want(t, "members", fmt.Sprint(half.Committed, half.NotCommitted), "[m0] [m1]")
		want(t, "sums", c.sums(), "101 100")
	})
}

func TestDeferredConstraintFailsBeforeAnyCommit(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pg, pg}, {lite, lite}}, func(t *testing.T, c *cluster) {
		for i := range c.dbs {
			c.exec(i, "CREATE TABLE child (t int REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
		}
		for _, strict := range []bool{true, false} {
			s := c.open(func(o *Options) { o.Strict = strict }).client()
			if c.engine() == lite {
				s.say("PRAGMA foreign_keys = ON")
			}
			const orphan = "INSERT INTO child VALUES (7)"
			for _, texts := range [][]string{{add(1), orphan}, {orphan, add(1)}} {
				err := s.writeAs(Rows, texts...)
				var named *api.MemberError
				if txn.Classify(err) != txn.Ordinary || errors.As(err, &named) {
					t.Fatalf("got %v, want the engine's own error", err)
				}
			}
			want(t, "sums", c.sums(), "100 100")
			want(t, "locks released", c.unlocked(), true)
		}
	})
}

func TestMarkersAreFoldedAsTheyGather(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		p := c.open()
		s := p.client()
		for range 40 {
			addEverywhere(s)
		}
		eventually(t, "markers are folded", func() bool { return len(c.markers(0)) == 1 && len(c.markers(1)) == 1 })
		want(t, "values", s.values(), "140|140")
		began := time.Now()
		if check(t, p.Close()); time.Since(began) >= time.Second {
			return // Close gave up folding, as it may
		}
		want(t, "rows left", c.value(0, "SELECT (SELECT count(*) FROM federate_txn) + (SELECT count(*) FROM federate_outcome)"), "2")
		if c.engine() == lite {
			want(t, "stored writes", c.value(0, "SELECT count(*) FROM federate_redo"), "0")
		}
	})
}
