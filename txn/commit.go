package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
)

// Commit ends all the branches, which are in member order. With atomic, changed rows are committed
// everywhere or nowhere, and so is DDL where the members allow. Without it, members commit one by one.
//
// An *api.InDoubtError or *api.PartialCommitError means what it says. With several writers, any
// other error means that nothing was committed.
func (c *Coordinator) Commit(ctx context.Context, branches []*Branch, atomic bool) error {
	if len(branches) == 1 {
		return c.commitAlone(ctx, branches[0])
	}
	writers := filter(branches, (*Branch).wrote)
	if len(writers) == 0 {
		return first(each(branches, func(_ int, b *Branch) error { return c.commitAlone(ctx, b) }))
	}
	var together *round
	var err error
	if atomic && len(writers) > 1 {
		together, err = c.plan(ctx, branches, writers)
	}
	rest := filter(branches, func(b *Branch) bool { return !together.has(b) })
	singly := filter(rest, (*Branch).wrote)
	if err == nil && (len(singly) > 1 || together != nil) {
		err = first(each(singly, func(_ int, b *Branch) error { return c.checkDeferred(ctx, b) }))
	}
	if err != nil {
		Rollback(ctx, branches)
		return err
	}
	if together != nil {
		if err := together.commit(ctx); err != nil {
			Rollback(ctx, rest)
			return err
		}
	}
	// Members that only hold locks keep them until the writers are done.
	readers := filter(rest, func(b *Branch) bool { return !b.wrote() })
	if err := c.commitInOrder(ctx, filter(writers, together.has), singly); err != nil {
		Rollback(ctx, readers)
		return err
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	each(readers, func(_ int, b *Branch) error { return b.commit(ctx) })
	return nil
}

func (c *Coordinator) commitAlone(ctx context.Context, b *Branch) error {
	return c.sites[b.Member].verdict(ctx, "commit", b.Conn, b.commit(ctx))
}

func (c *Coordinator) checkDeferred(ctx context.Context, b *Branch) error {
	s := c.sites[b.Member]
	return s.verdict(ctx, "check deferred constraints", b.Conn, s.Engine.checkDeferred(ctx, b.Conn))
}

// commitInOrder stops at a failure only while that still leaves nothing committed.
func (c *Coordinator) commitInOrder(ctx context.Context, committed, writers []*Branch) error {
	var failed []*Branch
	var cause error
	for i, b := range writers {
		if len(committed) > 0 {
			ctx = context.WithoutCancel(ctx)
		}
		switch err := c.commitAlone(ctx, b); {
		case err == nil:
			committed = append(committed, b)
		case len(committed) > 0:
			failed, cause = append(failed, b), first([]error{cause, err})
		default:
			Rollback(ctx, writers[i+1:])
			if len(writers) == 1 || b.Conn.Valid() {
				return err
			}
			// The commit may have happened, with only its reply lost.
			return &api.PartialCommitError{NotCommitted: c.names(writers), Err: err}
		}
	}
	if cause != nil {
		return &api.PartialCommitError{Committed: c.names(committed), NotCommitted: c.names(failed), Err: cause}
	}
	return nil
}

// plan readies a round for all the writers, or failing that for those that changed rows.
// It returns nil if fewer than two are left.
func (c *Coordinator) plan(ctx context.Context, branches, writers []*Branch) (*round, error) {
	if !slices.ContainsFunc(writers, func(b *Branch) bool { return b.Schema }) {
		return c.newRound(ctx, branches, writers)
	}
	for _, b := range writers {
		s := c.sites[b.Member]
		s.forget()
		if engine, ok := s.Engine.(preparer); ok && b.CanPrepare {
			var err error
			if b.CanPrepare, err = engine.preparable(ctx, b.Conn); err != nil {
				return nil, s.verdict(ctx, "prepare", b.Conn, err)
			}
		}
	}
	r, err := c.newRound(ctx, branches, writers)
	// The DDL itself may keep our tables from being created, by dropping their schema.
	fault := Classify(err)
	if !errors.Is(err, api.ErrNotAtomic) && fault != LockWait && fault != NoTable && fault != Denied {
		return r, err
	}
	if writers = filter(writers, func(b *Branch) bool { return b.Rows }); len(writers) < 2 {
		return nil, nil
	}
	return c.newRound(ctx, branches, writers)
}

// Admit returns an error that matches api.ErrNotAtomic if the writers could not commit together.
func (c *Coordinator) Admit(writers []*Branch) error {
	_, _, err := c.choosePoint(writers)
	return err
}

// choosePoint returns the member that must decide, and whether it stores the writes of other files.
func (c *Coordinator) choosePoint(writers []*Branch) (point int, replay bool, err error) {
	durable := filter(writers, func(b *Branch) bool { return !c.InMemory(b.Member) })
	unprepared := filter(durable, func(b *Branch) bool { return !b.CanPrepare })
	switch {
	case len(durable) == 0:
		return writers[0].Member, false, nil
	case len(unprepared) == 0:
		return durable[0].Member, false, nil
	case len(unprepared) == 1:
		return unprepared[0].Member, false, nil
	}
	remedy := ""
	for _, b := range unprepared {
		if t := c.sites[b.Member].Engine.traits(); !t.replays && remedy == "" {
			remedy = t.remedy
		}
	}
	if remedy == "" {
		if !c.InMemory(c.anchor) {
			return c.anchor, true, nil
		}
		remedy = "list a SQLite file before the SQLite members in memory"
	}
	return 0, false, NotAtomicf("members %s were written to and cannot prepare a transaction: %s",
		strings.Join(c.names(unprepared), ", "), remedy)
}

// NotAtomicf returns an error that matches api.ErrNotAtomic. The message ends with the way out that always exists.
func NotAtomicf(format string, args ...any) error {
	return fmt.Errorf("%w: %s, or set strictTransactions=false to commit members one by one",
		api.ErrNotAtomic, fmt.Sprintf(format, args...))
}

func (c *Coordinator) names(branches []*Branch) []string {
	names := make([]string, len(branches))
	for i, b := range branches {
		names[i] = c.sites[b.Member].Name
	}
	return names
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
