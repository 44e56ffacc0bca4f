package session

import (
	"context"
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/txn"
)

// reach is where and for how long a setting holds.
type reach uint8

const (
	forSession     reach = iota // on each connection, from before its next statement
	forSessionNow               // the same, but it is also kept in the database, so all members get it at once
	forTransaction              // until the transaction ends
	afterCommit                 // in the transaction, and for the session if that commits
	onAllNow                    // once on each member, and not on connections opened later
	inHomeData                  // a write to the home member
	ignored                     // the engine would accept it and do nothing
)

// maxSettings bounds what a new connection must be told.
const maxSettings = 1024

type setting struct {
	statement dialect.Statement
	verb      string
	names     []string
	reach     reach
	number    uint64
}

// settingLog holds the settings in force, in the order in which they were made.
type settingLog struct {
	entries []setting
	last    uint64
}

func (g *settingLog) add(e setting) {
	g.entries = slices.DeleteFunc(g.entries, e.overrides)
	g.last++
	e.number = g.last
	g.entries = append(g.entries, e)
}

// overrides reports whether e leaves nothing of an earlier setting.
func (e setting) overrides(earlier setting) bool {
	if e.verb == "DISCARD" {
		return true
	}
	if earlier.verb == "DISCARD" {
		return false
	}
	for _, name := range earlier.names {
		reset := e.verb == "RESET" && e.names[0] == "all" && name != "role" && name != "session_authorization"
		if !reset && !slices.Contains(e.names, name) {
			return false
		}
	}
	return true
}

// Set runs a setting on the home member and returns its rows. Every other connection of the
// session to a member of that dialect gets it before its next statement.
func (s *Session) Set(ctx context.Context, c *syntax.Setting, st dialect.Statement) (member.Rows, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	home := s.home()
	if len(c.Names) == 0 {
		return s.QueryWrite(ctx, home.member, st)
	}
	reach, err := home.engine.reach(c, st, s.tx != nil)
	if err != nil {
		return nil, err
	}
	switch reach {
	case ignored:
		return Buffered{}.open(), nil
	case inHomeData:
		return s.queryWrite(ctx, home, st, unknownEffect)
	}
	if err := s.admitSetting(ctx, c, reach); err != nil {
		return nil, err
	}
	result, err := s.setOn(ctx, home, st, reach)
	if err != nil {
		return nil, err
	}
	if st, err = home.engine.replayable(ctx, home.main.conn, c, st); err != nil {
		s.spoiled.Store(true)
		return nil, s.federation.explain(home.member, "read a setting back", err)
	}
	st, _ = cloneStatement(st)
	st.Once = true
	if err := s.spread(ctx, setting{statement: st, verb: c.Verb, names: c.Names, reach: reach}); err != nil {
		return nil, err
	}
	return result.open(), nil
}

func (s *Session) admitSetting(ctx context.Context, c *syntax.Setting, reach reach) error {
	kept := 0
	for _, e := range s.settings.entries {
		if !(setting{verb: c.Verb, names: c.Names}).overrides(e) {
			kept++
		}
	}
	if kept >= maxSettings {
		return api.Unsupportedf("more than %d settings on one connection: open another", maxSettings)
	}
	info, err := s.Info(ctx, s.federation.options.Home)
	if err == nil && info.Pooled && (reach == forSession || reach == afterCommit) && c.Verb == "SET" {
		return s.home().refusePooled()
	}
	return err
}

func (l *link) refusePooled() error {
	return api.Unsupportedf("a session setting would leak to other clients of the pooler in front of member %q: "+
		"use SET LOCAL in a transaction, or ALTER ROLE … SET", l.session.federation.Name(l.member))
}

// setOn runs a setting on one member's main connection.
func (s *Session) setOn(ctx context.Context, l *link, st dialect.Statement, reach reach) (result Buffered, err error) {
	st.Once = true
	query := func(conn member.Conn) error {
		// A limit of ours must not be taken for the user's own value.
		if err := l.main.unlimit(ctx); err != nil {
			return err
		}
		rows, err := conn.Query(ctx, st)
		if err == nil {
			result, err = buffer(l.member, rows, "", nil)
		}
		return err
	}
	switch {
	case s.tx == nil || reach == forTransaction && !l.engine.traits().file || reach == afterCommit:
		err = s.on(ctx, l, readAccess, "set", true, query)
	case reach == forTransaction:
		err = s.on(ctx, l, writeAccess, "set", true, query)
	case l.branch != nil:
		err = s.on(ctx, l, readAccess, "set", true, query)
	default:
		err = s.federation.explain(l.member, "set", l.alone(ctx, true, query))
	}
	return result, err
}

// spread records a setting that the home member has.
func (s *Session) spread(ctx context.Context, e setting) error {
	home := s.home()
	switch e.reach {
	case forTransaction, afterCommit:
		if s.tx != nil {
			s.tx.settings = append(s.tx.settings, e)
			home.branch.settings = len(s.tx.settings)
		}
		return nil
	case forSession, forSessionNow:
		s.settings.add(e)
		home.main.applied = s.settings.last
		if err := home.main.refresh(ctx); err != nil || e.reach == forSession {
			return s.federation.explain(home.member, "set", err)
		}
	}
	for i := range s.links {
		l := &s.links[i]
		var err error
		switch {
		case l == home || l.engine != home.engine:
		case e.reach == onAllNow:
			_, err = s.setOn(ctx, l, e.statement, e.reach)
		default:
			err = s.federation.explain(i, "set", l.open(ctx, &l.main))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// applySettings gives a connection the settings that it lacks.
func (l *link) applySettings(ctx context.Context, w *wire) error {
	s := l.session
	if l.engine != s.home().engine {
		w.applied = s.settings.last
		return nil
	}
	if err := w.unlimit(ctx); err != nil {
		return err
	}
	for _, e := range s.settings.entries {
		if e.number <= w.applied {
			continue
		}
		if err := l.apply(ctx, w.conn, e); err != nil {
			s.spoiled.Store(s.spoiled.Load() || w.conn.Valid() && ctx.Err() == nil)
			return err
		}
		w.applied = e.number
	}
	w.applied = s.settings.last
	return w.refresh(ctx)
}

func (l *link) apply(ctx context.Context, conn member.Conn, e setting) error {
	if conn.Info().Pooled && e.reach != forTransaction && e.verb == "SET" {
		return l.refusePooled()
	}
	_, err := conn.Exec(ctx, e.statement)
	if txn.Classify(err) != txn.NotEngine {
		return &api.MemberError{Member: l.session.federation.Name(l.member), Step: "repeat the setting of " + e.names[0], Err: err}
	}
	return err
}

// refresh forgets what a setting may have changed.
func (w *wire) refresh(ctx context.Context) error {
	w.isolation, w.limit = 0, nil
	return w.conn.Refresh(ctx)
}
