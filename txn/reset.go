package txn

import (
	"context"
	"errors"
	"fmt"

	"github.com/federate/federate/internal/api"
)

const resetAdvice = "stop the writers, bring the data in line, and call ResetConsistency"

// Reset accepts the members as they are: it forgets which transactions they share, drops writes that
// could not be replayed, and gives a copy of another member an id of its own. It changes no user's row.
// Nothing may write to several members meanwhile.
func (c *Coordinator) Reset(ctx context.Context) error {
	report, surveys := c.resolve(ctx)
	for _, v := range surveys {
		if v.err != nil && !errors.Is(v.err, api.ErrDiverged) {
			return v.err
		}
	}
	if len(report.Pending) > 0 {
		p := report.Pending[0]
		return fmt.Errorf("federate: reset: transaction %s is still prepared on member %q: stop the writers, and recover or end it first", p.ID, p.Member)
	}
	taken := map[string]bool{}
	for _, v := range c.survey(ctx) {
		if v.err != nil {
			return v.err
		}
		id := v.ledger.id
		if id == "" {
			continue
		}
		if taken[id] {
			id = randomHex(idDigits)
		}
		taken[id] = true
		if err := v.reset(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (v *survey) reset(ctx context.Context, id string) error {
	defer v.forget()
	p := v.place.Load()
	statements := []string{
		"DELETE FROM " + p.ledger() + " WHERE id <> '" + selfKey + "'",
		updateSelf(p, "share = 0, token = 0, members = '"+id+"'"),
	}
	if v.Engine.traits().replays {
		statements = append(statements, "DELETE FROM "+p.redo())
	}
	txns := make([]string, len(v.ledger.markers))
	for i, m := range v.ledger.markers {
		txns[i] = m.txn
	}
	return v.with(ctx, "reset", func(conn Conn) error {
		return v.inTx(ctx, conn, func() error {
			// Folding first keeps the decisions that may still be asked for.
			if err := v.fold(ctx, conn, txns, true); err != nil {
				return err
			}
			return execAll(ctx, conn, statements...)
		})
	})
}
