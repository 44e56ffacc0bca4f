package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

// holdings is each member's money and number of entries.
type holdings [members]struct{ money, entries int64 }

func (b *bank) holdings(t *testing.T) (h holdings) {
	t.Helper()
	for i, db := range b.bare {
		h[i].money, h[i].entries = number(t, db, "SELECT SUM(balance) FROM accounts"), number(t, db, "SELECT COUNT(*) FROM ledger")
	}
	return h
}

func (h holdings) after(tr transfer) holdings {
	for _, l := range tr.Legs {
		if tr.Form != asInsert {
			h[l.Account%members].money += l.Amount
		}
		if tr.Form != asUpdate {
			h[l.Account%members].entries++
		}
	}
	return h
}

// settle recovers in this process until nothing is pending and no member holds a prepared transaction or a lock.
// One pass may not do: a server takes a moment to notice that a client is gone.
func (b *bank) settle(t *testing.T) {
	t.Helper()
	config := b.config(t)
	eventually(t, func() error {
		// Once nothing is held nothing can still arrive, so the pass that counts comes after that.
		held := b.held()
		report, err := federate.Recover(t.Context(), config)
		if errors.Is(err, federate.ErrDiverged) {
			t.Fatal(err)
		}
		if len(report.Pending) > 0 {
			err = errors.Join(err, fmt.Errorf("recovery leaves %+v", report.Pending))
		}
		return errors.Join(held, err)
	})
}

// awaitDisconnect waits until the servers have noticed that every client but the bare pools is gone.
func (b *bank) awaitDisconnect(t *testing.T) {
	t.Helper()
	for i, db := range b.dbs {
		query := "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
		switch db.Engine {
		case testdb.SQLite:
			continue
		case testdb.MySQL:
			query = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE()"
		}
		eventually(t, func() error {
			if n := number(t, b.bare[i], query); n > int64(max(1, b.bare[i].Stats().OpenConnections)) {
				return fmt.Errorf("member %d still has %d connections", i, n)
			}
			return nil
		})
	}
}

// held returns an error if any transaction, prepared or open, has a lock on a member.
func (b *bank) held() error {
	for i := range members {
		if err := b.probeLocks(i); err != nil {
			return fmt.Errorf("member %d is still locked: %w", i, err)
		}
	}
	return nil
}

func (b *bank) probeLocks(member int) error {
	ctx := context.Background()
	conn, err := b.bare[member].Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var n int
	switch b.dbs[member].Engine {
	case testdb.SQLite:
		_, err := conn.ExecContext(ctx, "PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; ROLLBACK")
		_, restoreErr := conn.ExecContext(ctx, "PRAGMA busy_timeout = 60000")
		return errors.Join(err, restoreErr)
	case testdb.MySQL:
		// XA RECOVER lists the whole server's branches, but each of ours locks the rows that it wrote.
		for _, table := range []string{"accounts", "ledger", "federate_txn"} {
			err := conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '"+table+"'").Scan(&n)
			if err == nil && n > 0 {
				_, err = conn.ExecContext(ctx, "SELECT * FROM "+table+" FOR UPDATE NOWAIT")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	err = conn.QueryRowContext(ctx, `SELECT (SELECT COUNT(*) FROM pg_prepared_xacts WHERE database = current_database())
  + (SELECT COUNT(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
     WHERE d.datname = current_database() AND l.pid IS DISTINCT FROM pg_backend_pid())`).Scan(&n)
	if err == nil && n > 0 {
		return fmt.Errorf("%d prepared transactions and locks", n)
	}
	return err
}

// checkOutcome compares what federate says of a commit in doubt with what the members hold.
func (b *bank) checkOutcome(t *testing.T, id string, present bool) {
	t.Helper()
	want := federate.OutcomeRolledBack
	if present {
		want = federate.OutcomeCommitted
	}
	eventually(t, func() error {
		got := b.outcome(t, id)
		if got == federate.OutcomeUndecided {
			return fmt.Errorf("transaction %s stays undecided", id)
		}
		if got != want {
			t.Errorf("outcome of %s = %v, want %v", id, got, want)
		}
		return nil
	})
}

func (b *bank) outcome(t *testing.T, id string) (outcome federate.Outcome) {
	t.Helper()
	eventually(t, func() (err error) {
		outcome, err = federate.TransactionOutcome(t.Context(), b.config(t), id)
		return err
	})
	return outcome
}

// audit reads the books through the bare drivers. It returns the transfers that they hold, and what is wrong with them.
// plan gives the transfer that has an id.
func (b *bank) audit(t *testing.T, plan func(id int64) transfer) (present map[int64]bool, wrong error) {
	t.Helper()
	entries, moved := map[int64][]leg{}, map[int64]int64{}
	var errs []error
	total := int64(0)
	for _, db := range b.bare {
		rows, err := db.Query("SELECT transfer, account, amount FROM ledger ORDER BY account")
		must(t, err)
		for rows.Next() {
			var id int64
			var l leg
			must(t, rows.Scan(&id, &l.Account, &l.Amount))
			entries[id] = append(entries[id], l)
			moved[l.Account] += l.Amount
		}
		must(t, rows.Err())
	}
	for account := range int64(accounts) {
		balance := number(t, b.bare[account%members], fmt.Sprint("SELECT balance FROM accounts WHERE id = ", account))
		if total += balance; balance != opening+moved[account] {
			errs = append(errs, fmt.Errorf("account %d holds %d, and its entries give %d", account, balance, opening+moved[account]))
		}
	}
	if total != accounts*opening {
		errs = append(errs, fmt.Errorf("%w: the bank holds %d of %d", errMoneyLost, total, accounts*opening))
	}
	present = map[int64]bool{}
	for id, legs := range entries {
		if present[id] = true; !slices.Equal(legs, plan(id).Legs) {
			errs = append(errs, fmt.Errorf("transfer %d has entries %v, want %v", id, legs, plan(id).Legs))
		}
	}
	return present, errors.Join(errs...)
}

var errMoneyLost = errors.New("money was lost or made")
