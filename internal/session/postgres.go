package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"time"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/txn"
)

type postgres struct{}

var postgresTraits = traits{
	protocol:        txn.Postgres,
	beginsReadWrite: true,
	aborted:         &pq.Error{Severity: "ERROR", Code: "25P02", Message: "current transaction is aborted, commands ignored until end of transaction block"},
	abortedCommit:   pq.ErrInFailedTransaction,
	noSavepoint: func(name string) error {
		return &pq.Error{Severity: "ERROR", Code: "3B001", Message: `savepoint "` + name + `" does not exist`}
	},
}

func (postgres) traits() *traits { return &postgresTraits }

func (postgres) effect(words opening) effect { return standardEffect(words.verb()) }

// changed needs several signs: locking a row assigns a transaction id, a write that matches no row takes
// the table lock, and the counts may include those of earlier transactions. A write that reported no
// row is believed unless its table has a trigger or a rule.
func (postgres) changed(ctx context.Context, conn member.Conn, p progress) (rows, schema bool, err error) {
	row, err := queryRow(ctx, conn, `WITH held AS (SELECT locktype, mode, relation FROM pg_locks
  WHERE pid = pg_backend_pid() AND txid_current_if_assigned() IS NOT NULL),
written AS (SELECT relation r FROM held WHERE mode = 'RowExclusiveLock' AND relation >= 16384)
SELECT EXISTS (SELECT FROM written WHERE current_setting('track_counts') = 'off'
    OR pg_stat_get_xact_tuples_inserted(r) + pg_stat_get_xact_tuples_updated(r) + pg_stat_get_xact_tuples_deleted(r) > 0),
  EXISTS (SELECT FROM written WHERE EXISTS (SELECT FROM pg_trigger WHERE tgrelid = r AND NOT tgisinternal)
    OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = r AND ev_type <> '1')),
  EXISTS (SELECT FROM held WHERE mode = 'AccessExclusiveLock' AND locktype IN ('relation', 'object'))`)
	if err != nil {
		return false, false, err
	}
	return row[0] == "true" && (p.opaque || row[1] == "true"), row[2] == "true", nil
}

func (postgres) defaultIsolation(ctx context.Context, conn member.Conn) (driver.IsolationLevel, error) {
	return askIsolation(ctx, conn, "SHOW default_transaction_isolation")
}

func (postgres) view(level sql.IsolationLevel) view {
	if level >= sql.LevelRepeatableRead {
		return fixedView
	}
	return movingView
}

func (postgres) beginSnapshot(ctx context.Context, w *wire) error {
	return send(ctx, w.conn, "BEGIN ISOLATION LEVEL REPEATABLE READ")
}

func (postgres) takeSnapshot(context.Context, member.Conn) error { return nil }

func (postgres) limitLocks(_ context.Context, _ member.Conn, d time.Duration) (*lockLimit, error) {
	return &lockLimit{set: fmt.Sprintf("SELECT set_config('lock_timeout', '%[1]d', true) "+
		"WHERE current_setting('lock_timeout')::interval NOT BETWEEN '1 ms' AND '%[1]d ms'", min(max(d.Milliseconds(), 1), math.MaxInt32))}, nil
}

func (postgres) lockWait(d time.Duration) time.Duration { return d }

func (postgres) reach(c *syntax.Setting, _ dialect.Statement, inTx bool) (reach, error) {
	switch {
	case c.Local || c.Names[0] == "transaction_isolation" || c.Names[0] == "transaction_read_only":
		return forTransaction, nil
	case c.Verb == "DISCARD" && c.Names[0] != "all":
		return onAllNow, nil
	case inTx:
		return afterCommit, nil
	}
	return forSession, nil
}

func (postgres) replayable(_ context.Context, _ member.Conn, _ *syntax.Setting, st dialect.Statement) (dialect.Statement, error) {
	return st, nil
}
