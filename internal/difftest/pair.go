package difftest

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/federate/federate/internal/testdb"
)

// Setup describes a federation.
type Setup struct {
	// Members holds each member's engine. The first is the home member, whose engine the oracle has too.
	Members []testdb.Engine
	// Options is the text between the brackets of the DSN.
	Options string
	// Params holds URL parameters, such as parseTime=true, for the databases of an engine.
	Params map[testdb.Engine]string
}

// Uniform returns n members of one engine.
func Uniform(e testdb.Engine, n int) []testdb.Engine { return slices.Repeat([]testdb.Engine{e}, n) }

// Mixed returns n members that take each engine in turn, starting with home.
func Mixed(home testdb.Engine, n int) []testdb.Engine {
	first := slices.Index(testdb.Engines, home)
	members := make([]testdb.Engine, n)
	for i := range members {
		members[i] = testdb.Engines[(first+i)%len(testdb.Engines)]
	}
	return members
}

// Side is a pool and the one connection of it that the pair's statements use.
type Side struct {
	DB   *sql.DB
	Conn *sql.Conn
}

func openSide(t testing.TB, driver, dsn string) Side {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatalf("open %s: %v", driver, err)
	}
	conn, err := db.Conn(context.Background())
	if err != nil {
		_ = db.Close()
		t.Fatalf("connect to %s: %v", driver, err)
	}
	return Side{db, conn}
}

func (s *Side) close(t testing.TB) {
	t.Helper()
	if s.DB == nil {
		return
	}
	_ = s.Conn.Close() // database/sql has closed it already if it went bad
	if err := s.DB.Close(); err != nil {
		t.Errorf("close: %v", err)
	}
	*s = Side{}
}

// Database is a member or the oracle, reached through its bare driver.
type Database struct {
	Side
	Info *testdb.DB
}

// OpenDatabase creates an empty database, with URL parameters, that lasts until the test ends.
func OpenDatabase(t testing.TB, e testdb.Engine, params string) *Database {
	t.Helper()
	info := testdb.New(t, e)
	if params != "" {
		info.URL, info.DSN = withParams(info.URL, params), withParams(info.DSN, params)
	}
	d := &Database{openSide(t, info.Driver, info.DSN), info}
	t.Cleanup(func() { d.close(t) })
	return d
}

func withParams(url, params string) string {
	if strings.Contains(url, "?") {
		return url + "&" + params
	}
	return url + "?" + params
}

// Pair is a federation and its oracle. It serves one goroutine at a time.
type Pair struct {
	Federation Side
	DSN        string // the federation's
	Members    []*Database
	Oracle     *Database

	replicated []string // in lower case
	inTx       bool     // a transaction was begun by a statement
}

// Open creates empty databases and a federation over them. When the test ends it closes them, and fails the test if
// goroutines, connections or prepared transactions remain; so the test must not run in parallel with others.
func Open(t testing.TB, s Setup) *Pair {
	t.Helper()
	before := goleak.IgnoreCurrent()
	p := &Pair{replicated: replicatedIn(s.Options)}
	var urls []string
	for _, e := range s.Members {
		m := OpenDatabase(t, e, s.Params[e])
		p.Members = append(p.Members, m)
		urls = append(urls, m.Info.URL)
	}
	p.Oracle = OpenDatabase(t, s.Members[0], s.Params[s.Members[0]])
	p.DSN = strings.Join(urls, ";")
	if s.Options != "" {
		p.DSN = "federate[" + s.Options + "]:" + p.DSN
	}
	t.Cleanup(func() { p.close(t, before) })
	p.Reopen(t)
	return p
}

func replicatedIn(options string) []string {
	_, rest, _ := strings.Cut(strings.ToLower(options), "replicated=")
	tables, _, _ := strings.Cut(rest, ",")
	return strings.FieldsFunc(tables, func(r rune) bool { return r == ';' || r == ' ' })
}

// Reopen replaces the federation with one that has cached nothing, as is needed after changing members behind its back.
func (p *Pair) Reopen(t testing.TB) {
	t.Helper()
	p.Federation.close(t)
	p.Federation = openSide(t, "federate", p.DSN)
}

func (p *Pair) close(t testing.TB, before goleak.Option) {
	p.Federation.close(t)
	p.Oracle.close(t)
	for i, m := range p.Members {
		m.close(t)
		// A server notices a closed connection a moment later.
		deadline := time.Now().Add(3 * time.Second)
		for pause := time.Millisecond; m.Info.Connections(t) > 0; pause = min(2*pause, 100*time.Millisecond) {
			if time.Now().After(deadline) {
				t.Errorf("member %d: %d connections leaked", i, m.Info.Connections(t))
				break
			}
			time.Sleep(pause)
		}
		// MySQL's list holds other tests' branches too. There a leaked one keeps its locks, and so fails the drop.
		if m.Info.Engine == testdb.MySQL {
			continue
		}
		if ids := m.Info.Prepared(t); len(ids) > 0 {
			t.Errorf("member %d: prepared transactions leaked: %q", i, ids)
		}
	}
	if err := goleak.Find(before); err != nil {
		t.Error(err)
	}
}

// Exec runs a statement that prepares a test, such as DDL or a load, on both sides. It compares only affected counts.
func (p *Pair) Exec(t testing.TB, text string, args ...any) {
	t.Helper()
	if _, err := p.Compare(Case{SQL: text, Args: args, Unchecked: true}); err != nil {
		t.Fatal(err)
	}
}

// Check fails the test, and goes on, if Compare finds a difference. It reports whether there was none.
func (p *Pair) Check(t testing.TB, c Case) bool {
	t.Helper()
	_, err := p.Compare(c)
	if err != nil {
		t.Error(err)
	}
	return err == nil
}
