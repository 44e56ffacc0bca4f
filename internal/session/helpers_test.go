package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/testdb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	pg        = testdb.Postgres
	pgDefault = testdb.PostgresDefault
	my        = testdb.MySQL
	lite      = testdb.SQLite
)

var bg = context.Background()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || errors.Is(err, driver.ErrBadConn) {
		t.Fatalf("got error %v, want %v %q", err, kind, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("error %q lacks %q", err, part)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// cluster is some real databases, each with a table t that holds the row (1, 100).
type cluster struct {
	t       testing.TB
	dbs     []*testdb.DB
	urls    []string
	pools   []*sql.DB
	proxies []*testdb.Proxy
}

func newCluster(t testing.TB, engines ...testdb.Engine) *cluster {
	c := &cluster{t: t, proxies: make([]*testdb.Proxy, len(engines))}
	for _, e := range engines {
		db := testdb.New(t, e)
		c.dbs, c.urls = append(c.dbs, db), append(c.urls, db.URL)
	}
	t.Cleanup(func() {
		for i, db := range c.dbs {
			eventually(t, fmt.Sprint("member ", i, " has no connection"), func() bool { return db.Connections(t) == 0 })
		}
	})
	for i, db := range c.dbs {
		c.pools = append(c.pools, db.Open(t))
		c.exec(i, "CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL)", "INSERT INTO t VALUES (1, 100)")
	}
	return c
}

// eachPair runs f on two members of each engine.
func eachPair(t *testing.T, f func(*testing.T, *cluster)) {
	eachMix(t, [][]testdb.Engine{{pg, pg}, {my, my}, {lite, lite}}, f)
}

func eachMix(t *testing.T, mixes [][]testdb.Engine, f func(*testing.T, *cluster)) {
	t.Parallel()
	for _, mix := range mixes {
		t.Run(strings.Trim(fmt.Sprint(mix), "[]"), func(t *testing.T) {
			t.Parallel()
			f(t, newCluster(t, mix...))
		})
	}
}

func (c *cluster) engine() testdb.Engine { return c.dbs[0].Engine }

func (c *cluster) proxy(i int) *testdb.Proxy {
	if c.proxies[i] == nil {
		c.proxies[i] = c.dbs[i].Proxy(c.t)
		c.urls[i] = c.proxies[i].URL
	}
	return c.proxies[i]
}

func (c *cluster) exec(i int, statements ...string) {
	c.t.Helper()
	for _, text := range statements {
		_, err := c.pools[i].Exec(text)
		check(c.t, err)
	}
}

func (c *cluster) value(i int, query string) string {
	c.t.Helper()
	var v sql.NullString
	check(c.t, c.pools[i].QueryRow(query).Scan(&v))
	return v.String
}

// sums returns each member's SUM(v), as the bare drivers see it.
func (c *cluster) sums() string {
	c.t.Helper()
	var sums []string
	for i := range c.dbs {
		sums = append(sums, c.value(i, "SELECT SUM(v) FROM t"))
	}
	return strings.Join(sums, " ")
}

func (c *cluster) hasTable(i int, name string) bool {
	_, err := c.pools[i].Exec("SELECT 1 FROM " + name + " WHERE 1 = 0")
	return err == nil
}

// unlocked reports that no transaction, prepared or not, holds the row of any member.
func (c *cluster) unlocked() bool {
	for i, db := range c.dbs {
		probe := "SELECT v FROM t WHERE id = 1 FOR UPDATE NOWAIT"
		if db.Engine == lite {
			probe = "UPDATE t SET v = v WHERE id = 1"
		}
		if _, err := c.pools[i].Exec(probe); err != nil {
			return false
		}
	}
	return true
}

// tap is called before each statement that a federation sends. If it returns an error, so does the statement.
type tap func(member int, conn member.Conn, sql string) error

type process struct {
	*Federation
	t   testing.TB
	tap atomic.Pointer[tap]
}

func (p *process) setTap(f tap) { p.tap.Store(&f) }

func (c *cluster) open(edits ...func(*Options)) *process { return openURLs(c.t, c.urls, edits...) }

func openURLs(t testing.TB, urls []string, edits ...func(*Options)) *process {
	o := Options{Parallel: true, Strict: true, ConsistentReads: true, Timeout: 30 * time.Second, LockTimeout: 10 * time.Second}
	for _, edit := range edits {
		edit(&o)
	}
	p := &process{t: t}
	p.setTap(nil)
	members := make([]Member, len(urls))
	for i, raw := range urls {
		u, err := member.ParseURL(raw)
		check(t, err)
		connector, err := member.NewConnector(u, member.Options{StatementCache: 32})
		check(t, err)
		members[i] = Member{Name: "m" + strconv.Itoa(i), Connector: tappedConnector{connector, p, i}}
	}
	p.Federation = NewFederation(members, o)
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

type tappedConnector struct {
	member.Connector
	process *process
	member  int
}

func (c tappedConnector) Connect(ctx context.Context) (member.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return tappedConn{conn, c}, nil
}

type tappedConn struct {
	member.Conn
	from tappedConnector
}

func (c tappedConn) before(sql string) error {
	if f := *c.from.process.tap.Load(); f != nil {
		return f(c.from.member, c.Conn, sql)
	}
	return nil
}

func (c tappedConn) Query(ctx context.Context, st dialect.Statement) (member.Rows, error) {
	if err := c.before(st.SQL); err != nil {
		return nil, err
	}
	return c.Conn.Query(ctx, st)
}

func (c tappedConn) Exec(ctx context.Context, st dialect.Statement) (driver.Result, error) {
	if err := c.before(st.SQL); err != nil {
		return nil, err
	}
	return c.Conn.Exec(ctx, st)
}

func (c tappedConn) Begin(ctx context.Context, opts driver.TxOptions) error {
	if err := c.before("BEGIN"); err != nil {
		return err
	}
	return c.Conn.Begin(ctx, opts)
}

func (c tappedConn) Commit(ctx context.Context) error {
	if err := c.before("COMMIT"); err != nil {
		return err
	}
	return c.Conn.Commit(ctx)
}

// client is a session whose helpers take plain text.
type client struct {
	*Session
	t testing.TB
}

func (p *process) client() client {
	s := p.NewSession()
	p.t.Cleanup(func() { check(p.t, s.Close()) })
	return client{s, p.t}
}

func text(sql string) dialect.Statement { return dialect.Statement{SQL: sql} }

// requests gives member i the text at position i, unless that is empty.
func requests(texts ...string) (all []Request, members route.Set) {
	for i, sql := range texts {
		if sql != "" {
			all, members = append(all, Request{i, text(sql)}), members.With(i)
		}
	}
	return all, members
}

func (c client) everywhere(sql string) []string {
	texts := make([]string, len(c.links))
	for i := range texts {
		texts[i] = sql
	}
	return texts
}

func (c client) writeAs(kind WriteKind, texts ...string) error {
	all, members := requests(texts...)
	return c.Write(bg, kind, members, func(w *Writing) error {
		_, err := w.Exec(all)
		return err
	})
}

func (c client) try(i int, sql string) error {
	_, err := c.Exec(bg, i, text(sql))
	return err
}

func (c client) do(i int, sql string) {
	c.t.Helper()
	check(c.t, c.try(i, sql))
}

func add(n int) string { return fmt.Sprintf("UPDATE t SET v = v + %d WHERE id = 1", n) }

func (c client) tryText(sql string) error {
	source, err := syntax.Lex(c.home().mode(), sql)
	check(c.t, err)
	parsed, err := source.Parse()
	check(c.t, err)
	if control, ok := parsed.(*syntax.TxControl); ok {
		return c.Control(bg, control, sql)
	}
	rows, err := c.Set(bg, parsed.(*syntax.Setting), text(sql))
	if err != nil {
		return err
	}
	return rows.Close()
}

// say runs transaction statements and settings.
func (c client) say(texts ...string) {
	c.t.Helper()
	for _, sql := range texts {
		check(c.t, c.tryText(sql))
	}
}

func spell(rows member.Rows) (string, error) {
	b, err := buffer(0, rows, "", nil)
	var out []string
	for _, row := range b.Rows {
		out = append(out, strings.Join(texts(row), ","))
	}
	return strings.Join(out, " "), err
}

func (c client) tryGet(i int, sql string) (string, error) {
	rows, err := c.Query(bg, i, text(sql))
	if err != nil {
		return "", err
	}
	return spell(rows)
}

func (c client) get(i int, sql string) string {
	c.t.Helper()
	got, err := c.tryGet(i, sql)
	check(c.t, err)
	return got
}

func spellAnswers(r *Reading, all []Request) ([]string, error) {
	answers, err := r.Query(all)
	var out []string
	for i := 0; err == nil && i < len(answers); i++ {
		var s string
		s, err = spell(answers[i].Rows)
		out = append(out, s)
	}
	return out, err
}

// scatter asks the members in one step, and returns their rows with | between members.
func (c client) scatter(texts ...string) (string, error) {
	all, members := requests(texts...)
	var out []string
	r, err := c.Read(bg, Scope{Members: members, OneStep: true}, func(r *Reading) (err error) {
		out, err = spellAnswers(r, all)
		return err
	})
	if err != nil {
		return "", err
	}
	return strings.Join(out, "|"), r.Close()
}

// stepwise is scatter with a step for each member.
func (c client) stepwise(texts ...string) (string, error) {
	all, members := requests(texts...)
	var out []string
	r, err := c.Read(bg, Scope{Members: members}, func(r *Reading) error {
		out = nil
		for i := range all {
			step, err := spellAnswers(r, all[i:i+1])
			if err != nil {
				return fmt.Errorf("step %d: %w", i, err)
			}
			out = append(out, step...)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return strings.Join(out, "|"), r.Close()
}

// values returns v of each member's first row, read in one step.
func (c client) values() string {
	c.t.Helper()
	got, err := c.scatter(c.everywhere("SELECT v FROM t WHERE id = 1")...)
	check(c.t, err)
	return got
}

// slow returns a query that takes far longer than any test before its first row.
func slow(e testdb.Engine) string {
	switch e {
	case my:
		return "SELECT SLEEP(60)"
	case lite:
		return "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
	}
	return "SELECT pg_sleep(60)::text"
}
