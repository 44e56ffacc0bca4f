package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"regexp"
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// Control runs a statement that starts, marks or ends a transaction. Where one is out of place, the
// home member gets the text, and so gives the engine's own error or warning.
func (s *Session) Control(ctx context.Context, c *syntax.TxControl, text string) error {
	s.settle(ctx)
	switch c.Action {
	case syntax.TxCommit, syntax.TxRollback:
		return s.finishByText(ctx, c, text)
	case syntax.TxRollbackTo:
		return s.rollBackByName(ctx, c.Savepoint.Name, text)
	case syntax.TxTwoPhase:
		return api.Unsupportedf("two-phase commit statements: COMMIT is atomic across members already")
	}
	if err := s.usable(ctx); err != nil {
		return err
	}
	switch c.Action {
	case syntax.TxBegin:
		return s.beginByText(ctx, c, text)
	case syntax.TxSet:
		return s.setModes(ctx, c, text)
	case syntax.TxSavepoint:
		return s.setSavepoint(ctx, c.Savepoint.Name, text)
	}
	return s.release(ctx, c.Savepoint.Name, text)
}

func (s *Session) beginByText(ctx context.Context, c *syntax.TxControl, text string) error {
	home := s.home()
	if s.tx != nil && !home.engine.traits().beginCommits {
		return s.askHome(ctx, text)
	}
	level, err := isolationNamed(c.Isolation)
	if err == nil && s.tx != nil {
		err = s.Commit(ctx)
	}
	if err == nil {
		err = s.beginWith(ctx, driver.TxOptions{Isolation: level, ReadOnly: c.ReadOnly}, readWrite.MatchString(text))
	}
	if err != nil {
		return err
	}
	switch c.Locking {
	case "IMMEDIATE", "EXCLUSIVE":
		err = s.admit(ctx, route.Only(home.member), writeAccess)
	case "WITH CONSISTENT SNAPSHOT":
		err = s.alignAll(ctx, readAccess)
		if s.tx != nil {
			s.tx.align = false
		}
	}
	if err != nil {
		s.end(ctx)
	}
	return err
}

func (s *Session) finishByText(ctx context.Context, c *syntax.TxControl, text string) error {
	t := s.tx
	if t == nil && c.Chain && s.home().engine.traits().beginCommits {
		return s.BeginPlain(ctx)
	}
	if t == nil {
		return s.askHome(ctx, text)
	}
	// PostgreSQL answers the COMMIT of an aborted transaction by rolling back.
	if c.Action == syntax.TxRollback || t.aborted && t.doomed == nil {
		s.end(ctx)
	} else if err := s.Commit(ctx); err != nil {
		return err
	}
	if c.Chain {
		return s.beginWith(ctx, t.options, t.readWrite)
	}
	return nil
}

var readWrite = regexp.MustCompile(`(?i)\bREAD\s+WRITE\b`)

func (m *modes) set(c *syntax.TxControl, text string) error {
	level, err := isolationNamed(c.Isolation)
	if level != 0 {
		m.options.Isolation = level
	}
	m.options.ReadOnly = c.ReadOnly || m.options.ReadOnly && !readWrite.MatchString(text)
	return err
}

func (s *Session) setModes(ctx context.Context, c *syntax.TxControl, text string) error {
	t, home := s.tx, s.home()
	forNext := home.engine.traits().beginCommits
	switch {
	case t == nil && forNext:
		if s.next == nil {
			s.next = &modes{}
		}
		return s.next.set(c, text)
	case t == nil || forNext:
		return s.askHome(ctx, text)
	}
	// The members that have begun say whether it is too late.
	for i := range t.members.All() {
		if l := &s.links[i]; l.branch != nil && l.engine == home.engine {
			if err := send(ctx, l.main.conn, text); err != nil {
				return s.fail(ctx, l.failure("set transaction", err, s.startClock()))
			}
		}
	}
	t.texts = append(t.texts, text)
	err := t.set(c, text)
	t.align = t.members.Empty() && sql.IsolationLevel(t.options.Isolation) >= sql.LevelRepeatableRead
	return err
}

func (s *Session) setSavepoint(ctx context.Context, name, text string) error {
	traits := s.home().engine.traits()
	begins := s.tx == nil
	if begins && !traits.savepointBegins {
		return s.askHome(ctx, text)
	}
	if begins {
		if err := s.BeginPlain(ctx); err != nil {
			return err
		}
	}
	t := s.tx
	if traits.replacesSavepoints {
		if i := t.find(name, traits); i >= 0 {
			t.savepoints = slices.Delete(t.savepoints, i, i+1)
		}
	}
	i := t.push(name)
	t.savepoints[i].began = begins
	return nil
}

func (s *Session) release(ctx context.Context, name, text string) error {
	i, err := s.findSavepoint(ctx, name, text)
	if i < 0 {
		return err
	}
	if s.tx.savepoints[i].began {
		return s.Commit(ctx)
	}
	s.tx.savepoints = s.tx.savepoints[:i]
	return nil
}

func (s *Session) rollBackByName(ctx context.Context, name, text string) error {
	if s.tx != nil && s.tx.doomed != nil {
		return s.usable(ctx)
	}
	i, err := s.findSavepoint(ctx, name, text)
	if i < 0 {
		return err
	}
	return s.rollBackTo(ctx, i)
}

// findSavepoint returns a savepoint's position, or -1 and the engine's error.
func (s *Session) findSavepoint(ctx context.Context, name, text string) (int, error) {
	t, traits := s.tx, s.home().engine.traits()
	if t == nil {
		return -1, s.askHome(ctx, text)
	}
	switch i := t.find(name, traits); {
	case i >= 0:
		return i, nil
	case t.aborted:
		return -1, traits.noSavepoint(name)
	case markName.MatchString(name):
		return -1, api.Unsupportedf("savepoint %s was not set by this transaction", name)
	}
	return -1, s.askHome(ctx, text)
}

var markName = regexp.MustCompile(`(?i)^federate_\d+$`)
