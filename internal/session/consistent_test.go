package session

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/txn"
)

func total(values string) int {
	sum := 0
	for _, v := range strings.FieldsFunc(values, func(r rune) bool { return r == '|' || r == ' ' }) {
		n, _ := strconv.Atoi(v)
		sum += n
	}
	return sum
}

const readValues = "SELECT v FROM t"

func inTx(level sql.IsolationLevel, read func(client, ...string) (string, error)) func(client, ...string) (string, error) {
	return func(s client, texts ...string) (string, error) {
		check(s.t, s.Begin(bg, driver.TxOptions{Isolation: driver.IsolationLevel(level)}))
		defer func() { check(s.t, s.Rollback(bg)) }()
		return read(s, texts...)
	}
}

func look(s client, texts ...string) (got string, err error) {
	all, members := requests(texts...)
	err = s.Write(bg, Rows, members, func(w *Writing) error {
		results, err := w.Look(all, nil)
		for _, result := range results {
			values, _ := spell(result.open())
			got += " " + values
		}
		return err
	})
	return got, err
}

var readers = map[string]func(client, ...string) (string, error){
	"one step":                 client.scatter,
	"several steps":            client.stepwise,
	"default, one step":        inTx(sql.LevelDefault, client.scatter),
	"read committed, one step": inTx(sql.LevelReadCommitted, client.scatter),
	"read committed, steps":    inTx(sql.LevelReadCommitted, client.stepwise),
	"repeatable read":          inTx(sql.LevelRepeatableRead, client.stepwise),
	"look":                     look,
}

// A transfer commits after the reader has asked member 0, and before it asks member 1.
func TestCommitInTheMiddleOfARead(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		if c.engine() == lite {
			c.exec(0, "PRAGMA journal_mode = WAL")
			c.exec(1, "PRAGMA journal_mode = WAL")
		}
		writer := c.open().client()
		interrupted := func(p *process, read func(client, ...string) (string, error), query string) int {
			s := p.client()
			var once sync.Once
			p.setTap(func(i int, _ member.Conn, sql string) error {
				// A file's snapshot is taken before its statement is sent.
				if i == 1 && (strings.Contains(sql, "FROM t") || c.engine() == lite && sql == "BEGIN") {
					once.Do(func() { check(t, writer.writeAs(Rows, add(-1), add(1))) })
				}
				return nil
			})
			got, err := read(s, s.everywhere(query)...)
			check(t, err)
			check(t, s.Close())
			return total(got)
		}
		sequential := func(o *Options) { o.Parallel = false }
		p := c.open(sequential)
		want(t, "the first commit of all", interrupted(p, client.scatter, readValues), 200)
		for name, read := range readers {
			if name == "look" && c.engine() == lite {
				continue // it holds the write lock
			}
			for _, query := range []string{readValues, readValues + " UNION ALL SELECT 0"} {
				want(t, name+": "+query, interrupted(p, read, query), 200)
			}
		}
		unchecked := c.open(sequential, func(o *Options) { o.ConsistentReads = false })
		want(t, "with the check off", interrupted(unchecked, client.scatter, readValues), 201)
	})
}

func TestRowThatMovesIsSeenOnce(t *testing.T) {
	eachMix(t, servers, func(t *testing.T, c *cluster) {
		writer, p := c.open().client(), c.open(func(o *Options) { o.Parallel = false })
		s := p.client()
		check(t, writer.writeAs(Rows, add(1), "INSERT INTO t VALUES (2, 7)"))
		s.values()
		var once sync.Once
		p.setTap(func(i int, _ member.Conn, sql string) error {
			if i == 1 && strings.Contains(sql, "id = 2") {
				once.Do(func() { check(t, writer.writeAs(Rows, "INSERT INTO t VALUES (2, 7)", "DELETE FROM t WHERE id = 2")) })
			}
			return nil
		})
		got, err := s.scatter(s.everywhere("SELECT v FROM t WHERE id = 2")...)
		check(t, err)
		want(t, "rows", got, "7|")
	})
}

func TestCheckCostsNoRoundTrip(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pg, pg, pg}, {my, my, my}}, func(t *testing.T, c *cluster) {
		p := c.open()
		s := p.client()
		addEverywhere(s)
		const query = "SELECT DISTINCT id, SUM(v) AS s FROM t GROUP BY id ORDER BY 2 LIMIT 5"
		own := s.links[0].main.conn.(tappedConn).Conn
		for _, texts := range [][]string{s.everywhere(query), {query, query}} {
			_, err := s.scatter(texts...)
			check(t, err)
			var sent atomic.Int32
			p.setTap(func(_ int, conn member.Conn, _ string) error {
				if conn == own {
					sent.Add(1)
				}
				return nil
			})
			got, err := s.scatter(texts...)
			check(t, err)
			want(t, "rows", got, strings.Repeat("|1,101", len(texts))[1:])
			want(t, "statements", sent.Load(), 1)
		}
	})
}

func bank(t *testing.T, p *process) {
	var running sync.WaitGroup
	var commits, reads atomic.Int32
	deadline := time.Now().Add(700 * time.Millisecond)
	repeat := func(s client, work func()) {
		running.Go(func() {
			for work(); time.Now().Before(deadline) && !t.Failed(); {
				work()
			}
		})
	}
	for seed := range uint64(2) {
		s, random := p.client(), rand.New(rand.NewPCG(seed, 0))
		repeat(s, func() {
			texts, order := make([]string, p.Len()), random.Perm(p.Len())
			texts[order[0]], texts[order[1]] = add(-3), add(3)
			if err := s.writeAs(Rows, texts...); err != nil {
				t.Error("transfer:", err)
			}
			commits.Add(1)
		})
	}
	for range 2 {
		s := p.client()
		repeat(s, func() {
			for name, read := range readers {
				got, err := read(s, s.everywhere(readValues)...)
				if err != nil || total(got) != 100*p.Len() {
					t.Errorf("%s: got %s, %v", name, got, err)
				}
				reads.Add(1)
			}
		})
	}
	repeat(client{}, func() {
		if _, err := p.coordinator.Recover(bg); err != nil && txn.Classify(err) != txn.LockWait {
			t.Error("recover:", err)
		}
		time.Sleep(20 * time.Millisecond)
	})
	running.Wait()
	t.Log(commits.Load(), "commits,", reads.Load(), "reads")
}

func TestNoTornReadUnderLoad(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{pg, pg, pg}, {my, my, my}, {lite, lite, lite}, {pg, my, lite}}, func(t *testing.T, c *cluster) {
		bank(t, c.open())
		want(t, "total", total(c.sums()), 300)
	})
}

func TestNoTornReadInMemory(t *testing.T) {
	t.Parallel()
	p := openURLs(t, []string{"sqlite::memory:", "sqlite::memory:", "sqlite::memory:"})
	s := p.client()
	check(t, s.writeAs(Definition, s.everywhere("CREATE TABLE t AS SELECT 1 id, 100 v, random() r")...))
	bank(t, p)
}

func TestOldSnapshotFailsWithARetryableError(t *testing.T) {
	t.Parallel()
	p := newCluster(t, my, my).open()
	s, writer := p.client(), p.client()
	addEverywhere(writer)
	s.say("BEGIN")
	s.get(0, readValues)
	addEverywhere(writer)
	_, err := s.scatter(readValues, readValues)
	wantError(t, err, nil, "1213")
	want(t, "in a transaction", s.InTx(), false)
}

func TestRestoredMember(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		s := c.open().client()
		addEverywhere(s)
		c.exec(1, "CREATE TABLE backup AS SELECT * FROM federate_txn")
		for i, restore := range [][]string{
			{"DELETE FROM federate_txn", "INSERT INTO federate_txn SELECT * FROM backup"},
			{"DROP TABLE federate_txn"},
		} {
			addEverywhere(s)
			addEverywhere(s)
			c.exec(1, append(restore, "UPDATE t SET v = 1")...)
			for name, read := range readers {
				if _, err := read(s, readValues, readValues); name == "one step" || i == 0 {
					wantError(t, err, api.ErrDiverged, `"m1"`, "ResetConsistency")
				} else {
					wantError(t, err, nil)
				}
			}
			want(t, "routed read", s.get(1, readValues), "1")
			check(t, s.federation.coordinator.Reset(bg))
			addEverywhere(s)
			want(t, "after the reset", s.values(), fmt.Sprint(104+3*i, "|2"))
		}
	})
}

func TestCopyOfAMember(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	addEverywhere(c.open().client())
	c.exec(1, "UPDATE federate_txn SET members = '"+c.value(0, "SELECT members FROM federate_txn WHERE id = 'self'")+"' WHERE id = 'self'")
	p := c.open()
	s := p.client()
	wantError(t, s.writeAs(Rows, add(1), add(1)), api.ErrDiverged, "copy")
	check(t, p.coordinator.Reset(bg))
	addEverywhere(s)
	want(t, "values", s.values(), "102|102")
}

func TestReadOnlyRoleIsChecked(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	var urls []string
	for i, url := range c.urls {
		c.exec(i, "GRANT SELECT ON t TO PUBLIC")
		// pg_monitor is a role that every server has, and that may write nothing.
		urls = append(urls, url+"&role=pg_monitor")
	}
	s := openURLs(t, urls, func(o *Options) { o.LockTimeout = 300 * time.Millisecond }).client()
	want(t, "before any commit", s.values(), "100|100")
	c.crashAfterDecision(addEverywhere)
	_, err := s.scatter(readValues, readValues)
	wantError(t, err, api.ErrUnavailable, "committed on only one", "permission denied")
	c.recoverAll(c.open())
	want(t, "after recovery", s.values(), "101|101")
}

func TestReadWithEffectsIsNeverRepeated(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	c.exec(0, "CREATE SEQUENCE calls")
	writer, p := c.open().client(), c.open()
	addEverywhere(writer)
	all, members := requests("SELECT v, nextval('calls') FROM t", readValues)
	read := func(s client) (got []string, err error) {
		var once sync.Once
		p.setTap(func(i int, _ member.Conn, sql string) error {
			if i == 1 && strings.HasSuffix(sql, "FROM t") {
				once.Do(func() { addEverywhere(writer) })
			}
			return nil
		})
		r, err := s.Read(bg, Scope{Members: members, OneStep: true, Effects: true}, func(r *Reading) (err error) {
			got, err = spellAnswers(r, all)
			return err
		})
		if err != nil {
			return nil, err
		}
		return got, r.Close()
	}
	got, err := read(p.client())
	check(t, err)
	want(t, "outside a transaction", fmt.Sprint(got), "[101,1 101]")

	// A process that has seen no commit lately does not hold commits up first.
	p = c.open()
	s := p.client()
	s.say("BEGIN")
	_, err = read(s)
	want(t, "under READ COMMITTED", txn.Classify(err), txn.Conflict)
	want(t, "calls", c.value(0, "SELECT last_value FROM calls"), "2")
}
