package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	_ "github.com/federate/federate" // the driver under test
)

// The sides that are compared.
const (
	federation  = "federate"
	relaxed     = "consistentReads=false"
	hand        = "hand"
	one         = "one"
	postgresFDW = "postgres_fdw"
	spider      = "spider"
)

var peerNames = []string{postgresFDW, spider}

type database struct {
	address
	pool *sql.DB // of the bare driver
}

// site is the data on one engine, and the sides that reach it.
type site struct {
	name    string
	version string
	engine  engine
	layout  layout
	members []database
	sides   []side // one database comes first
	cleanup []func() error
}

func openSite(ctx context.Context, name string, o options) (*site, error) {
	e, err := engineNamed(name)
	if err != nil {
		return nil, err
	}
	s := &site{name: name, engine: e, layout: newLayout(o.scale)}
	if err := s.build(ctx, o); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.layout.tables = nil // or the garbage collector would walk the rows while the clock runs
	return s, nil
}

func (s *site) build(ctx context.Context, o options) error {
	whole, err := s.newDatabase(ctx)
	if err != nil {
		return err
	}
	if err := whole.pool.QueryRowContext(ctx, s.engine.versionQuery()).Scan(&s.version); err != nil {
		return err
	}
	var urls []string
	var pools []*sql.DB
	for range members {
		m, err := s.newDatabase(ctx)
		if err != nil {
			return err
		}
		s.members, urls, pools = append(s.members, m), append(urls, m.url), append(pools, m.pool)
	}
	if err := s.load(ctx, whole); err != nil {
		return err
	}
	s.sides = []side{
		{name: one, pools: []*sql.DB{whole.pool}, stores: []*sql.DB{whole.pool}},
		{name: hand, pools: pools, stores: pools},
	}
	for _, f := range []struct{ name, options string }{{federation, ""}, {relaxed, "," + relaxed}} {
		db, err := sql.Open("federate", "federate["+s.layout.placement()+f.options+"]:"+strings.Join(urls, ";"))
		if err != nil {
			return err
		}
		s.onClose(db.Close)
		s.sides = append(s.sides, side{name: f.name, pools: []*sql.DB{db}, stores: pools})
		if f.name != federation {
			continue
		}
		// consistentReads has nothing to check until a transaction has spanned members.
		commit := runner{side: s.sides[len(s.sides)-1], workload: twoMemberCommit, layout: s.layout, sql: s.engine.bind(twoMemberCommit.sql)}
		if _, err := commit.answer(ctx, 1); err != nil {
			return fmt.Errorf("first commit across members: %w", err)
		}
	}
	return s.engine.addPeers(ctx, s, o.peers)
}

func (s *site) load(ctx context.Context, whole database) error {
	var wg sync.WaitGroup
	errs := make([]error, members+1)
	fill := func(db database, member int) error {
		if err := s.layout.load(ctx, db.pool, s.engine.dialect(), member); err != nil {
			return err
		}
		return s.engine.settle(ctx, db.pool)
	}
	for i, m := range s.members {
		wg.Go(func() { errs[i] = fill(m, i) })
	}
	errs[members] = fill(whole, everyMember)
	wg.Wait()
	return errors.Join(errs...)
}

// newDatabase creates a database that lasts until close.
func (s *site) newDatabase(ctx context.Context) (database, error) {
	a, err := s.engine.create(ctx, "bench_"+strings.ToLower(rand.Text()[:12]))
	if err != nil {
		return database{}, err
	}
	s.onClose(a.drop)
	pool, err := s.open(a.dsn)
	return database{a, pool}, err
}

func (s *site) open(dsn string) (*sql.DB, error) {
	pool, err := sql.Open(string(s.engine.dialect()), dsn)
	if err == nil {
		s.onClose(pool.Close)
	}
	return pool, err
}

// addPeer may be given one name several times, for several settings. The report shows the best.
func (s *site) addPeer(name string, pool *sql.DB, skips ...string) {
	s.sides = append(s.sides, side{name: name, pools: []*sql.DB{pool}, skips: skips})
}

func (s *site) onClose(f func() error) { s.cleanup = append(s.cleanup, f) }

func (s *site) close() (err error) {
	for _, f := range slices.Backward(s.cleanup) {
		err = errors.Join(err, f())
	}
	return err
}
