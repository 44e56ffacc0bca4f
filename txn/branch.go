package txn

import (
	"context"
	"errors"
)

// Branch is a transaction's part on one member.
type Branch struct {
	Member int
	Conn   Conn
	// XID is the name given to XA START, if the branch began so.
	XID        string
	CanPrepare bool
	// Pooled means that the connection passes a pooler, where another may have to queue.
	Pooled bool
	// Rows and Schema say what the branch changed. With neither it only read, or holds locks.
	Rows, Schema bool
	// Redo returns a SQLite branch's writes for Conn.Load, or an error that matches
	// api.ErrNotAtomic if they would not repeat.
	Redo func(ctx context.Context) ([]byte, error)
}

func (b *Branch) wrote() bool { return b.Rows || b.Schema }

// commit commits in one phase. The branch is over even if that fails.
func (b *Branch) commit(ctx context.Context) error {
	if b.XID == "" {
		return b.Conn.Commit(ctx)
	}
	err := execAll(ctx, b.Conn, "XA END '"+b.XID+"'", "XA COMMIT '"+b.XID+"' ONE PHASE")
	if err != nil {
		b.Rollback(ctx)
	}
	return err
}

// Rollback ends a branch that is not prepared, by disconnecting if it must. It goes on after ctx has ended.
func (b *Branch) Rollback(ctx context.Context) {
	if b.XID == "" {
		abandon(ctx, b.Conn)
		return
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	// XA END fails after a deadlock, and XA ROLLBACK still works.
	ended := b.Conn.Exec(ctx, "XA END '"+b.XID+"'")
	if err := b.Conn.Exec(ctx, "XA ROLLBACK '"+b.XID+"'"); err != nil && Classify(errors.Join(err, ended)) != NoBranch {
		b.Conn.Close()
	}
}

// Rollback rolls back all the branches.
func Rollback(ctx context.Context, branches []*Branch) {
	each(branches, func(_ int, b *Branch) error {
		b.Rollback(ctx)
		return nil
	})
}
