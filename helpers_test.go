package federate_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/federate/federate/internal/testdb"
)

// cluster is fresh member databases. When its test ends, no goroutine or connection may be left.
type cluster struct {
	t       *testing.T
	members []*testdb.DB
	urls    []string
}

func newCluster(t *testing.T, e testdb.Engine, n int) *cluster {
	t.Helper()
	c := &cluster{t: t}
	for range n {
		member := testdb.New(t, e)
		c.members, c.urls = append(c.members, member), append(c.urls, member.URL)
	}
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		goleak.VerifyNone(t, before)
		for i, member := range c.members {
			eventually(t, fmt.Sprint("member ", i, " to have no connections"), func() bool { return member.Connections(t) == 0 })
		}
	})
	return c
}

// proxy puts a member behind a proxy, for the federations that are opened afterwards.
func (c *cluster) proxy(member int) *testdb.Proxy {
	p := c.members[member].Proxy(c.t)
	c.urls[member] = p.URL
	return p
}

func (c *cluster) open(options string) *sql.DB {
	c.t.Helper()
	return openDSN(c.t, "federate["+options+"]:"+strings.Join(c.urls, ";"))
}

// numbered gives each member a table t with one row, whose id is the member's index.
func (c *cluster) numbered() *cluster {
	for i, member := range c.members {
		member.Exec(c.t, "CREATE TABLE t (id INT PRIMARY KEY, v INT)")
		member.Exec(c.t, fmt.Sprintf("INSERT INTO t VALUES (%d, %d)", i, 10*i))
	}
	return c
}

func openDSN(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("federate", dsn)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func eachServer(t *testing.T, f func(*testing.T, testdb.Engine)) {
	for _, e := range []testdb.Engine{testdb.Postgres, testdb.MySQL} {
		t.Run(string(e), func(t *testing.T) { f(t, e) })
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

func execute(t *testing.T, db querier, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// spell returns a result as "a b|c d".
func spell(ctx context.Context, db querier, query string, args ...any) (string, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var lines []string
	for rows.Next() {
		columns, err := rows.Columns()
		if err != nil {
			return "", err
		}
		columns = slices.Clone(columns)
		texts, dest := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range dest {
			dest[i] = &texts[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return "", err
		}
		for i, text := range texts {
			columns[i] = text.String
		}
		lines = append(lines, strings.Join(columns, " "))
	}
	return strings.Join(lines, "|"), rows.Err()
}

func expect(ctx context.Context, t *testing.T, db querier, want, query string, args ...any) {
	t.Helper()
	if got, err := spell(ctx, db, query, args...); got != want || err != nil {
		t.Errorf("%s:\n got %q, %v\nwant %q", query, got, err, want)
	}
}

// expectError checks that err matches target, unless that is nil, and mentions each of parts.
func expectError(t *testing.T, err, target error, parts ...string) {
	t.Helper()
	if err == nil || (target != nil && !errors.Is(err, target)) {
		t.Fatalf("got error %v, want one that is %v", err, target)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not mention %q", err, part)
		}
	}
}
