package crash

import (
	"errors"
	"strings"
	"testing"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	servers := testdb.StartWithPgBouncer(t)
	pooled := func(t *testing.T) *bank {
		b := newBank(t, onPostgres, servers.New(t), servers.New(t), servers.New(t))
		for i, db := range b.dbs {
			b.urls[i] = servers.Second(db).URL
		}
		return b
	}
	t.Run("bank", func(t *testing.T) {
		kills := int64(4)
		if testdb.Long() {
			kills = 50
		}
		pooled(t).trade(t, kills)
	})
	t.Run("sweep", func(t *testing.T) {
		r := newRig(t, pooled(t), shortWait)
		r.sweep(inTransaction.name, r.trials(r.record(inTransaction), commitFaults, 4), func(c trial) (string, bool) { return r.failCommit(inTransaction, c) })
	})
}

// The first commit needs a second backend, and both of the pool's are in transactions.
func TestFullPoolDoesNotHangACommit(t *testing.T) {
	t.Parallel()
	b := newBank(t, onPostgres)
	b.urls[1] = b.dbs[1].PgBouncerURL(t)
	db, tr := b.open(t, shortWait), between(1, 0, 1)
	must(t, totals[0](t.Context(), db))
	before := b.holdings(t)
	tx, other := begin(t, db, nil), begin(t, db, nil)
	must(t, tr.post(tx))
	run(t, other, "DELETE FROM ledger WHERE account = 4")
	if err := tx.Commit(); !errors.Is(err, federate.ErrUnavailable) || !strings.Contains(err.Error(), "make the pool larger") {
		t.Errorf("the commit gave %v, want ErrUnavailable and the remedy", err)
	}
	must(t, other.Rollback())
	must(t, tr.run(db))
	if got := b.holdings(t); got != before.after(tr) {
		t.Errorf("the members hold %v, want %v", got, before.after(tr))
	}
}
