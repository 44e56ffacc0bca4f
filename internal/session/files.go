package session

import (
	"context"
	"time"

	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/route"
)

// One SQLite database has one writer at a time. So have the SQLite members together, as far as
// transactions go: each takes the anchor's write lock before any other, and so none can deadlock.
// A lone statement on one file takes only that file's lock.
//
// In memory a writer keeps out new readers, and cannot commit beside old ones. There the anchor is a
// gate: writers wait at it until all readers have left, and readers pass it before any other member.

// lockFiles takes the write locks that a statement on some files needs.
func (s *Session) lockFiles(ctx context.Context, files route.Set, a access) error {
	t, f := s.tx, s.federation
	if !t.locksFiles && a == readAccess && !t.options.ReadOnly {
		// A file that cannot be opened fails the statement itself.
		if info, err := s.Info(ctx, files.First()); err == nil && info.LocksAtBegin {
			a = writeAccess
		}
	}
	if t.options.ReadOnly || !t.locksFiles && a == readAccess {
		return s.passGate(ctx)
	}
	if t.ordered {
		files = files.With(f.coordinator.Anchor())
	}
	// One database refuses a write, without waiting, if what the transaction has read may be stale.
	var read route.Set
	if !t.locksFiles {
		for i := range f.files.All() {
			if s.links[i].branch != nil {
				read = read.With(i)
			}
		}
	}
	for i := range files.Union(read).All() {
		l := &s.links[i]
		if l.branch != nil && l.branch.locked {
			continue
		}
		t.members = t.members.With(i)
		began := s.startClock()
		if err := s.lockFile(ctx, l, !read.Empty()); err != nil {
			return s.fail(ctx, l.failure("lock", err, began))
		}
	}
	t.locksFiles = true
	return nil
}

// gate returns the member that readers of SQLite members must lock first, if there is one.
func (f *Federation) gate() route.Set {
	if anchor := f.coordinator.Anchor(); f.files.Len() > 1 && f.coordinator.InMemory(anchor) {
		return route.Only(anchor)
	}
	return route.Set{}
}

func (s *Session) passGate(ctx context.Context) error {
	for i := range s.federation.gate().All() {
		if l := &s.links[i]; l.branch == nil {
			s.tx.members = s.tx.members.With(i)
			err := l.join(ctx)
			if err == nil {
				err = send(ctx, l.main.conn, touchFile)
			}
			if err != nil {
				return s.fail(ctx, l.failure("lock", err, time.Time{}))
			}
		}
	}
	return nil
}

// lockFile takes one file's write lock, and makes sure that the file has every committed transaction.
func (s *Session) lockFile(ctx context.Context, l *link, noWait bool) error {
	for {
		fresh := l.branch == nil
		if fresh {
			if err := l.begin(ctx, !noWait); err != nil {
				return err
			}
		}
		if !l.branch.locked {
			// Once it has read, a connection does not wait for the write lock. The pragma takes it and changes no row.
			if err := send(ctx, l.main.conn, touchFile, "PRAGMA main.incremental_vacuum(1)"); err != nil {
				if fresh {
					l.leave(ctx)
				}
				return err
			}
			l.branch.locked = true
		}
		lags, err := s.lags(ctx, l)
		if err == nil && !lags {
			return nil
		}
		if fresh {
			l.leave(ctx)
		} else if err == nil {
			stale := s.home().engine.traits().protocol.Serialization("federate: the transaction read a member that lacked a commit")
			s.lose(ctx, stale)
			if _, err = s.federation.coordinator.CatchUp(ctx, l.member); err == nil {
				err = stale
			}
		} else {
			l.branch.locked = false
		}
		if err != nil {
			return err
		}
		if _, err := s.federation.coordinator.CatchUp(ctx, l.member); err != nil {
			return err
		}
	}
}

func (s *Session) lags(ctx context.Context, l *link) (lags bool, err error) {
	c := s.federation.coordinator
	if !s.federation.mayLag(l.member) {
		return false, nil
	}
	anchor := &s.links[c.Anchor()]
	w := &anchor.side
	if anchor.isIdle() || anchor.branch != nil && anchor.branch.locked {
		w = &anchor.main
	}
	err = anchor.outsideTx(ctx, w, true, func(conn member.Conn) (err error) {
		lags, err = c.Lags(ctx, l.member, plainConn{l.main.conn}, plainConn{conn})
		return err
	})
	return lags, err
}

// mayLag reports whether a write to the member must first look for a commit that a crash kept from it.
func (f *Federation) mayLag(i int) bool { return f.files.Has(i) && f.coordinator.MayLag(i) }
