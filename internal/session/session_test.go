package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/txn"
)

var servers = [][]testdb.Engine{{pg, pg}, {my, my}}

func partial(o *Options) { o.PartialResults = true }

func TestMemberThatIsDown(t *testing.T) {
	eachMix(t, servers, func(t *testing.T, c *cluster) {
		c.proxy(0)
		c.proxy(1).Down()
		s := c.open().client()
		want(t, "routed read", s.get(0, "SELECT v FROM t"), "100")
		_, err := s.scatter(s.everywhere("SELECT v FROM t")...)
		wantError(t, err, api.ErrUnavailable, `"m1"`)
		wantError(t, s.Ping(bg), api.ErrUnavailable, `"m1"`)

		s = c.open(partial).client()
		check(t, s.Ping(bg))
		all, members := requests(s.everywhere("SELECT v FROM t")...)
		for _, oneStep := range []bool{true, false} {
			r, err := s.Read(bg, Scope{Members: members, OneStep: oneStep}, func(r *Reading) error {
				_, err := r.Query(all)
				return err
			})
			check(t, err)
			want(t, "sources", r.Sources(), route.Only(0))
			want(t, "failed", r.Failed(), route.Only(1))
			check(t, r.Close())
		}
		wantError(t, s.writeAs(Rows, add(1), add(1)), api.ErrUnavailable)
		want(t, "after the write", c.sums(), "100 100")

		c.proxy(0).Down()
		_, err = s.scatter(s.everywhere("SELECT v FROM t")...)
		wantError(t, err, api.ErrUnavailable)
		wantError(t, s.Ping(bg), api.ErrUnavailable)
		c.proxy(0).Up()
		c.proxy(1).Up()
		want(t, "once both are back", s.values(), "100|100")
	})
}

func TestIdleConnectionIsReplaced(t *testing.T) {
	eachMix(t, servers, func(t *testing.T, c *cluster) {
		proxy := c.proxy(1)
		s := c.open().client()
		s.values()
		proxy.Cut()
		want(t, "routed read", s.get(1, "SELECT v FROM t"), "100")
		proxy.Cut()
		want(t, "scatter", s.values(), "100|100")
		proxy.Cut()
		check(t, s.writeAs(Rows, add(1), add(1)))

		proxy.DropReplyTo("v + 5")
		wantError(t, s.try(1, add(5)), api.ErrUnavailable, `"m1"`)
		want(t, "a write whose reply was lost runs once", c.sums(), "101 106")
	})
}

func TestTimeout(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		s := c.open(func(o *Options) { o.Timeout = 300 * time.Millisecond }).client()
		s.get(0, "SELECT 1")
		s.get(1, "SELECT 1")
		_, err := s.scatter("SELECT 1", slow(c.engine()))
		wantError(t, err, api.ErrUnavailable, `"m1"`, "timeout")

		all, members := requests("SELECT 1", slow(c.engine()))
		ctx, cancel := context.WithTimeout(bg, 500*time.Millisecond)
		defer cancel()
		_, err = s.Read(ctx, Scope{Members: members, OneStep: true}, func(r *Reading) error {
			_, err := r.Query(all)
			return err
		})
		want(t, "under a deadline", err, context.DeadlineExceeded)

		const digits = "(SELECT 0 d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL SELECT 5)"
		all, _ = requests(s.everywhere("SELECT a.d FROM " + digits + " a, " + digits + " b, " + digits + " c, " + digits + " e")...)
		var answers []Answer
		r, err := s.Read(bg, Scope{Members: members, OneStep: true}, func(r *Reading) (err error) {
			answers, err = r.Query(all)
			return err
		})
		check(t, err)
		time.Sleep(350 * time.Millisecond)
		for _, answer := range answers {
			b, err := buffer(0, answer.Rows, "", nil)
			check(t, err)
			want(t, "rows read after the timeout", len(b.Rows), 6*6*6*6)
		}
		check(t, r.Close())
	})
}

func TestFailureStopsTheOtherMembers(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		s := c.open().client()
		_, err := s.scatter(slow(c.engine()), "SELECT absent FROM t")
		var named *api.MemberError
		if !member.IsUnknownName(err) || errors.As(err, &named) {
			t.Fatalf("got %v, want the engine's own error", err)
		}
		want(t, "afterwards", s.values(), "100|100")
	})
}

func TestFailureHarmsNoOtherBranch(t *testing.T) {
	eachMix(t, [][]testdb.Engine{{my, my}, {my, pg}, {lite, pg}}, func(t *testing.T, c *cluster) {
		s := c.open().client()
		s.say("BEGIN")
		s.do(1, add(1))
		nap := map[testdb.Engine]string{my: "SELECT SLEEP(0.1)", pg: "SELECT pg_sleep(0.1)::text"}[c.dbs[1].Engine]
		_, err := s.scatter("SELECT absent FROM t", nap)
		wantError(t, err, nil, "absent")
		_, err = s.scatter("SELECT 1", "SELECT absent FROM t")
		wantError(t, err, nil, "absent")
		s.say("COMMIT")
		want(t, "sums", c.sums(), "100 101")
	})
}

func TestInspectLeavesTheTransactionAlone(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		s := c.open().client()
		s.say("BEGIN")
		s.do(0, "CREATE TEMPORARY TABLE scratch (x int)")
		s.do(0, add(1))
		look := func(i int, own bool, sql string) error {
			return s.Inspect(bg, i, own, func(conn member.Conn) error {
				_, err := queryRow(bg, conn, sql)
				return err
			})
		}
		check(t, look(0, true, "SELECT count(*) FROM scratch"))
		wantError(t, look(0, true, "SELECT absent FROM t"), nil, "absent")
		if c.engine() != lite {
			wantError(t, look(0, false, "SELECT count(*) FROM scratch"), nil, "scratch")
		}
		check(t, look(1, false, "SELECT v FROM t"))
		want(t, "member 1 joined", s.links[1].branch != nil, false)
		s.say("COMMIT")
		want(t, "sums", c.sums(), "101 100")
	})
}

func TestRoutedReadAllocatesOnce(t *testing.T) {
	s := newCluster(t, lite, lite).open().client()
	st, row := text("SELECT v FROM t"), make([]driver.Value, 1)
	measure := func(query func() (member.Rows, error)) float64 {
		return testing.AllocsPerRun(100, func() {
			rows, err := query()
			if err != nil || rows.Next(row) != nil || rows.Close() != nil {
				t.Error("the query failed")
			}
		})
	}
	through := measure(func() (member.Rows, error) { return s.Query(bg, 1, st) })
	bare := measure(func() (member.Rows, error) { return s.links[1].main.conn.Query(bg, st) })
	if through > bare+1 {
		t.Errorf("%v allocations, against %v for the member alone", through, bare)
	}
}

func TestMissingFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	url := func(name string) string { return "sqlite:" + filepath.Join(dir, name) }
	s := openURLs(t, []string{url("a.db"), url("b.db")}).client()
	s.do(0, "CREATE TABLE t (v int)")
	s.do(1, "CREATE TABLE t (v int)")

	s = openURLs(t, []string{url("a.db"), url("typo.db")}).client()
	want(t, "the member that exists", s.get(0, "SELECT count(*) FROM t"), "0")
	wantError(t, s.Ping(bg), api.ErrUnavailable, `"m1"`, "mode=rwc")
	if _, err := os.Stat(filepath.Join(dir, "typo.db")); err == nil {
		t.Error("the missing file was created")
	}
	check(t, openURLs(t, []string{url("a.db"), url("new.db?mode=rwc")}).client().Ping(bg))
}

func TestSettingsFollowTheConnection(t *testing.T) {
	eachPair(t, func(t *testing.T, c *cluster) {
		set, ask, value := "SET TIME ZONE 'Asia/Tokyo'", "SELECT current_setting('TimeZone')", "Asia/Tokyo"
		switch c.engine() {
		case my:
			set, ask, value = "SET time_zone = '+09:00'", "SELECT @@time_zone", "+09:00"
		case lite:
			set, ask, value = "PRAGMA cache_size = 77", "SELECT * FROM pragma_cache_size", "77"
		}
		p := c.open()
		early, late, other := p.client(), p.client(), p.client()
		early.values()
		for _, s := range []client{early, late} {
			s.say(set, set, set)
			want(t, "member 1", s.get(1, ask), value)
			want(t, "settings kept", len(s.settings.entries), 1)
			side, err := s.Side(bg, 1)
			check(t, err)
			row, err := queryRow(bg, side, ask)
			check(t, err)
			want(t, "side connection", row[0], value)
		}
		late.links[1].main.conn.Close()
		want(t, "after a reconnect", late.get(1, ask), value)
		if other.get(1, ask) == value {
			t.Error("the setting reached another session")
		}
	})
}

func TestPostgresSettingsFollowTheTransaction(t *testing.T) {
	t.Parallel()
	s := newCluster(t, pg, pg).open().client()
	both := func(when, value string) {
		t.Helper()
		for i := range 2 {
			want(t, when, s.get(i, "SHOW work_mem"), value)
		}
	}
	s.say("SET work_mem = '5MB'", "BEGIN", "SET work_mem = '6MB'", "SAVEPOINT a", "SET LOCAL work_mem = '7MB'")
	both("under SET LOCAL", "7MB")
	s.say("ROLLBACK TO a")
	both("after ROLLBACK TO", "6MB")
	s.say("ROLLBACK")
	both("after ROLLBACK", "5MB")
	s.say("BEGIN", "SET work_mem = '8MB'", "SET LOCAL work_mem = '9MB'", "COMMIT")
	both("after COMMIT", "8MB")
	s.say("RESET ALL")
	both("after RESET ALL", "4MB")
}

func TestMySQLVariablesHaveOneValue(t *testing.T) {
	t.Parallel()
	s := newCluster(t, my, my).open().client()
	s.say("SET @n = 1", "SET @n = @n + 1, @u = UUID(), @d = 1.50 * 2, @f = 1e0 / 3, @s = CONCAT('é', '''') COLLATE utf8mb4_bin",
		"SET @old = @@sql_mode, sql_mode = ''", "SET sql_mode = @old, @z = NULLIF(1, 1)")
	const ask = "SELECT @n, @u, @d, @f, @s, COLLATION(@s), @@sql_mode, @z IS NULL"
	want(t, "member 1", s.get(1, ask), s.get(0, ask))
	wantError(t, s.tryText("SET autocommit = 0"), api.ErrUnsupported, "BEGIN")
	s.say("SET autocommit = 1")
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg)
	pooled := []string{testdb.New(t, pg).PgBouncerURL(t), testdb.New(t, pg).PgBouncerURL(t)}
	s := openURLs(t, pooled).client()
	wantError(t, s.tryText("SET work_mem = '5MB'"), api.ErrUnsupported, "SET LOCAL")
	check(t, s.writeAs(Definition, s.everywhere("CREATE TABLE t (id int, v int)")...))
	s.say("BEGIN", "SET LOCAL work_mem = '5MB'")
	want(t, "SET LOCAL", s.get(1, "SHOW work_mem"), "5MB")
	check(t, s.writeAs(Rows, s.everywhere("INSERT INTO t VALUES (1, 7)")...))
	s.say("COMMIT")
	want(t, "values", s.values(), "7|7")

	s = openURLs(t, []string{c.urls[0], pooled[1]}).client()
	s.say("SET work_mem = '5MB'")
	_, err := s.tryGet(1, "SELECT 1")
	wantError(t, err, api.ErrUnsupported, `"m1"`)
	want(t, "valid", s.Valid(), false)
}

func TestLostMemberIsNoShortResult(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, pg)
	proxy := c.proxy(1)
	s := c.open(partial).client()
	rows, err := s.Query(bg, 1, text("SELECT generate_series(1, 100000000)"))
	check(t, err)
	proxy.Cut()
	_, err = spell(rows)
	wantError(t, err, api.ErrUnavailable, `"m1"`)
	if txn.Classify(err) != txn.NotEngine || strings.Contains(err.Error(), "password") {
		t.Errorf("got %v", err)
	}
}
