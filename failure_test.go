package federate_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

func expectNoPassword(t *testing.T, err error, member *testdb.DB) {
	t.Helper()
	u, parseErr := url.Parse(member.URL)
	must(t, parseErr)
	if password, _ := u.User.Password(); password == "" || strings.Contains(err.Error(), password) {
		t.Errorf("error %q shows the password %q", err, password)
	}
}

func TestMemberDown_AffectsOnlyStatementsThatNeedIt(t *testing.T) {
	eachServer(t, func(t *testing.T, e testdb.Engine) {
		ctx, c := t.Context(), newCluster(t, e, 3).numbered()
		proxy := c.proxy(0)
		const options = "shardKey=t:id:mod,replicated=copied,tableRouting=lone:2"
		warm := c.open(options)
		execute(t, warm, "CREATE TABLE copied (n INT)", "INSERT INTO copied VALUES (4)", "CREATE TABLE lone (n INT)")
		expect(ctx, t, warm, "3", "SELECT COUNT(*) FROM t")
		proxy.Down()
		cold := c.open(options)
		for _, db := range []querier{warm, cold} {
			expect(ctx, t, db, "10", "SELECT v FROM t WHERE id = 1")
			expect(ctx, t, db, "30", "SELECT SUM(v) FROM t WHERE id IN (1, 2)")
			expect(ctx, t, db, "31", "SELECT SUM(v) + 1 FROM t WHERE id IN (1, 2)")
			expect(ctx, t, db, "4", "SELECT n FROM copied")
			execute(t, db, "INSERT INTO lone VALUES (1)", "UPDATE t SET v = 20 WHERE id = 2")
			for _, statement := range []string{"SELECT COUNT(*) FROM t", "SELECT v FROM t WHERE id = 0", "UPDATE t SET v = 0", "DELETE FROM copied"} {
				_, err := db.ExecContext(ctx, statement)
				expectError(t, err, federate.ErrUnavailable, `member "0"`)
				expectNoPassword(t, err, c.members[0])
				if errors.Is(err, driver.ErrBadConn) {
					t.Errorf("%s: %v would be retried", statement, err)
				}
			}
		}
		expectError(t, cold.Ping(), federate.ErrUnavailable, `member "0"`)
		proxy.Up()
		expect(ctx, t, cold, "30", "SELECT SUM(v) FROM t")
		expect(ctx, t, warm, "30", "SELECT SUM(v) FROM t")
	})
}

func TestMemberDown_PlacementIsNotGuessed(t *testing.T) {
	eachServer(t, func(t *testing.T, e testdb.Engine) {
		c := newCluster(t, e, 2).numbered()
		c.proxy(1).Down()
		_, err := spell(t.Context(), c.open(""), "SELECT COUNT(*) FROM t")
		expectError(t, err, federate.ErrUnavailable, `member "1"`)
	})
}

func TestPartialResults_NamesTheMembersLeftOut(t *testing.T) {
	eachServer(t, func(t *testing.T, e testdb.Engine) {
		for _, options := range []string{"", "shardKey=t:id:mod,", "mergeStrategy=concat,"} {
			c := newCluster(t, e, 3).numbered()
			proxy := c.proxy(0)
			warm := c.open(options + "partialResults=true")
			expect(t.Context(), t, warm, "0|1|2", "SELECT id FROM t")
			proxy.Down()
			var meta federate.Meta
			ctx := federate.WithMeta(t.Context(), &meta)
			for _, db := range []querier{warm, c.open(options + "partialResults=true")} {
				for _, query := range []string{"SELECT id FROM t", "SELECT id FROM t ORDER BY id + 1", "SELECT MAX(id) + 0 FROM t GROUP BY v ORDER BY 1"} {
					expect(ctx, t, db, "1|2", query)
					if want := (federate.Meta{Total: 2, Sources: []string{"1", "2"}, FailedSources: []string{"0"}}); !reflect.DeepEqual(meta, want) {
						t.Errorf("%s%s: got %+v, want %+v", options, query, meta, want)
					}
				}
				_, err := db.ExecContext(ctx, "DELETE FROM t")
				expectError(t, err, federate.ErrUnavailable)
			}
			expect(ctx, t, warm, "1|2", "SELECT id FROM t")
		}
	})
}

func TestTimeout_BoundsTheWaitForAMember(t *testing.T) {
	eachServer(t, func(t *testing.T, e testdb.Engine) {
		c := newCluster(t, e, 2).numbered()
		proxy := c.proxy(1)
		warm := c.open("timeout=2s")
		expect(t.Context(), t, warm, "2", "SELECT COUNT(*) FROM t")
		proxy.Stall()
		defer proxy.Up()
		_, err := spell(t.Context(), warm, "SELECT COUNT(*) FROM t")
		expectError(t, err, federate.ErrUnavailable, `member "1"`, "timeout")
		_, err = spell(t.Context(), c.open("timeout=1500"), "SELECT COUNT(*) FROM t")
		expectError(t, err, federate.ErrUnavailable, `member "1"`, "timeout")
	})
}

func TestCancel_StopsEveryMember(t *testing.T) {
	endless := map[testdb.Engine]string{
		testdb.Postgres: "SELECT id, pg_sleep(600) FROM t",
		testdb.MySQL:    "SELECT id, SLEEP(600) FROM t",
		testdb.SQLite:   "SELECT id, (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n) FROM t",
	}
	// The cluster's own check finds a statement that is still running: its connection stays.
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		db := newCluster(t, e, 3).numbered().open("")
		expect(t.Context(), t, db, "3", "SELECT COUNT(*) FROM t")
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := spell(ctx, db, endless[e])
		expectError(t, err, context.DeadlineExceeded)
		expect(t.Context(), t, db, "3", "SELECT COUNT(*) FROM t")
	})
}

func TestMemberLostMidStream_IsAnErrorNotAShortResult(t *testing.T) {
	eachServer(t, func(t *testing.T, e testdb.Engine) {
		c := newCluster(t, e, 2).numbered()
		proxy := c.proxy(1)
		for _, member := range c.members {
			member.Exec(t, "CREATE TABLE n (i INT)")
			member.Exec(t, "INSERT INTO n VALUES (0)"+strings.Repeat(", (1)", 999))
		}
		rows, err := c.open("colocated=*").Query("SELECT a.i, REPEAT('x', 100) FROM n a, n b")
		must(t, err)
		defer rows.Close()
		rows.Next()
		proxy.Cut()
		count := 1
		for ; rows.Next(); count++ {
		}
		expectError(t, rows.Err(), federate.ErrUnavailable, `member "1"`)
	})
}

func TestLostReply_NeverRepeatsAWrite(t *testing.T) {
	eachServer(t, func(t *testing.T, e testdb.Engine) {
		c := newCluster(t, e, 2)
		proxy := c.proxy(1)
		db := c.open("tableRouting=log:1")
		execute(t, db, "CREATE TABLE log (n INT)", "DELETE FROM log")
		proxy.DropReplyTo("VALUES (4711)")
		_, err := db.Exec("INSERT INTO log VALUES (4711)")
		expectError(t, err, federate.ErrUnavailable, `member "1"`)
		eventually(t, "the one insert", func() bool {
			got, err := spell(t.Context(), db, "SELECT COUNT(*) FROM log")
			must(t, err)
			return got == "1"
		})
	})
}

func TestHostileText_GetsAnErrorAndNoPanic(t *testing.T) {
	db := newCluster(t, testdb.SQLite, 2).numbered().open("shardKey=t:id:mod")
	nested := "SELECT * FROM t"
	for i := range 200 {
		nested = fmt.Sprintf("SELECT id, id AS v FROM (%s) d%d", nested, i)
	}
	expect(t.Context(), t, db, "1", "SELECT MAX(v) FROM ("+nested+") x")
	expect(t.Context(), t, db, "2", "SELECT COUNT(*) FROM t WHERE id IN (0"+strings.Repeat(", 1", 50_000)+")")
	for _, query := range []string{
		"SELECT " + strings.Repeat("(", 1_000_000) + "id FROM t",
		"SELECT id FROM t WHERE id = ?",
		"SELECT \x00 FROM t",
		"EXPLAIN FEDERATE",
	} {
		_, err := spell(t.Context(), db, query)
		if expectError(t, err, nil); strings.Contains(err.Error(), "internal error") {
			t.Errorf("%.40s: %v", query, err)
		}
	}
}

func TestPartialResults_DoNotHideWhereATableMayBe(t *testing.T) {
	c := newCluster(t, testdb.Postgres, 2)
	c.members[1].Exec(t, "CREATE TABLE lone (n INT)")
	c.proxy(1).Down()
	_, err := spell(t.Context(), c.open("partialResults=true"), "SELECT * FROM lone")
	expectError(t, err, federate.ErrUnavailable, `member "1"`)
}

func TestReplicatedRead_AvoidsAMemberThatHasTimedOut(t *testing.T) {
	c := newCluster(t, testdb.Postgres, 2).numbered()
	proxy := c.proxy(0)
	db := c.open("shardKey=t:id:mod,replicated=copied,timeout=2s")
	execute(t, db, "CREATE TABLE copied (n INT)", "INSERT INTO copied VALUES (4)", "SELECT * FROM t, copied")
	proxy.Stall()
	defer proxy.Up()
	_, err := spell(t.Context(), db, "SELECT * FROM t")
	expectError(t, err, federate.ErrUnavailable)
	expect(t.Context(), t, db, "4", "SELECT n FROM copied")
}
