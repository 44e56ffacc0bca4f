package main

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
)

// side is one way to reach the data.
type side struct {
	name   string
	pools  []*sql.DB // what the application holds: one, or by hand one for each member
	stores []*sql.DB // where its writes end up
	skips  []string  // workloads that a peer leaves to its other setting
}

func (s side) runs(w workload) bool {
	switch s.name {
	case federation, one:
		return true
	case hand:
		return w.byHand
	case relaxed:
		return w.smallFanOut
	default:
		return w.group != writes && !slices.Contains(s.skips, w.name)
	}
}

// runner is a workload on one side.
type runner struct {
	side
	workload workload
	layout   layout
	sql      string
	prepared []*sql.Stmt // one for each pool, if the workload is prepared
}

func (r *runner) prepare(ctx context.Context) error {
	if !r.workload.prepared {
		return nil
	}
	for _, pool := range r.pools {
		stmt, err := pool.PrepareContext(ctx, r.sql)
		if err != nil {
			return err
		}
		r.prepared = append(r.prepared, stmt)
	}
	return nil
}

func (r *runner) close() {
	for _, stmt := range r.prepared {
		_ = stmt.Close()
	}
}

// poolOf gives the index of the pool that a call goes to, or everyMember.
func (r *runner) poolOf(c call) int {
	if len(r.pools) == 1 {
		return 0
	}
	return c.member
}

// do is what is timed. It adds rows and affected counts to keep, unless that is nil.
func (r *runner) do(ctx context.Context, calls []call, keep *answer) error {
	c := calls[0]
	switch pool := r.poolOf(c); {
	case r.workload.transaction:
		return r.transact(ctx, calls, keep)
	case r.workload.group == writes:
		return keep.count(r.pools[pool].ExecContext(ctx, r.sql, c.args...))
	case pool == everyMember:
		return r.fanOut(ctx, c, keep)
	default:
		return r.query(ctx, pool, c, keep)
	}
}

func (r *runner) query(ctx context.Context, pool int, c call, keep *answer) error {
	if r.prepared != nil {
		return keep.scan(r.prepared[pool].QueryContext(ctx, c.args...))
	}
	return keep.scan(r.pools[pool].QueryContext(ctx, r.sql+c.suffix, c.args...))
}

func (r *runner) fanOut(ctx context.Context, c call, keep *answer) error {
	var wg sync.WaitGroup
	var errs [members]error
	for pool := 1; pool < members; pool++ {
		wg.Go(func() { errs[pool] = r.query(ctx, pool, c, keep) })
	}
	errs[0] = r.query(ctx, 0, c, keep)
	wg.Wait()
	return errors.Join(errs[:]...)
}

// transact begins a transaction on each pool as the calls reach it, and commits them one after another.
func (r *runner) transact(ctx context.Context, calls []call, keep *answer) (err error) {
	var txs [members]*sql.Tx
	for _, c := range calls {
		pool := r.poolOf(c)
		if txs[pool] == nil {
			if txs[pool], err = r.pools[pool].BeginTx(ctx, nil); err != nil {
				break
			}
		}
		if err = keep.count(txs[pool].ExecContext(ctx, r.sql, c.args...)); err != nil {
			break
		}
	}
	for _, tx := range slices.DeleteFunc(txs[:], func(tx *sql.Tx) bool { return tx == nil }) {
		if err == nil {
			err = tx.Commit()
		} else {
			_ = tx.Rollback()
		}
	}
	return err
}

// answer runs the nth repetition. For a write it adds the rows that changed, read through the bare driver, and undoes it.
func (r *runner) answer(ctx context.Context, n int64) (*answer, error) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	a := &answer{}
	err := r.do(ctx, r.workload.callsOf(r.layout, n), a)
	if err != nil || r.workload.group != writes {
		return a, err
	}
	for _, store := range r.stores {
		for _, query := range r.layout.changes() {
			if err := a.scan(store.QueryContext(ctx, query)); err != nil {
				return nil, err
			}
		}
	}
	return a, r.undo(ctx)
}

func (r *runner) undo(ctx context.Context) error {
	if r.workload.group != writes {
		return nil
	}
	for _, store := range r.stores {
		if err := execAll(ctx, store, r.layout.undo()...); err != nil {
			return err
		}
	}
	return nil
}
