package txn

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/lib/pq"
)

// Postgres is PostgreSQL.
var Postgres Engine = postgres{}

type postgres struct{}

// Settings last for one transaction only, so that none leaks through a pooler.
var postgresTraits = traits{
	begin:       "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '500ms'",
	integer:     "bigint",
	deleteByKey: "DELETE FROM %s",
	tidy:        "VACUUM (SKIP_LOCKED, TRUNCATE false) %s",
	remedy:      "set max_prepared_transactions above 0 on the PostgreSQL servers",
}

func (postgres) traits() *traits { return &postgresTraits }

func (postgres) Deadlock(reason string) error {
	return &pq.Error{Severity: "ERROR", Code: "40P01", Message: "deadlock detected", Detail: reason}
}

func (postgres) Serialization(reason string) error {
	return &pq.Error{Severity: "ERROR", Code: "40001", Message: "could not serialize access due to concurrent update", Detail: reason}
}

func (postgres) locate(ctx context.Context, conn Conn) (*place, error) {
	row, err := queryRow(ctx, conn, `SELECT COALESCE(current_schema(), 'public')::text, current_database()::text, pg_is_in_recovery()::int`)
	if err != nil {
		return nil, err
	}
	return &place{namespace: quoteWith(`"`, text(row[0])), database: text(row[1]), standby: integer(row[2]) == 1}, nil
}

func (postgres) createTables(ctx context.Context, conn Conn, p *place) error {
	// IF NOT EXISTS alone fails beside another creator. Every role that reads needs the sums.
	return conn.Exec(ctx, fmt.Sprintf(`SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock(%d);
CREATE TABLE IF NOT EXISTS %[2]s %[3]s; CREATE TABLE IF NOT EXISTS %[4]s %[5]s; GRANT SELECT ON %[2]s TO PUBLIC`,
		p.gate()^1, p.ledger(), ledgerColumns, p.outcomes(), outcomeColumns))
}

func (postgres) hasTables(p *place) string {
	return "EXISTS (SELECT 1 FROM pg_catalog.pg_class federate_class WHERE federate_class.relname = 'federate_txn' " +
		"AND federate_class.relnamespace = pg_catalog.to_regnamespace(" + pq.QuoteLiteral(p.namespace) + ")::oid)"
}

const checkConstraints = "SET CONSTRAINTS ALL IMMEDIATE"

// limitLockWait is for deferred checks, which can wait for rows and so deadlock across members.
func limitLockWait(d time.Duration) string {
	return fmt.Sprintf("SET LOCAL lock_timeout = %d", min(max(d.Milliseconds(), 1), math.MaxInt32))
}

func (postgres) checkDeferred(ctx context.Context, conn Conn) error {
	return conn.Exec(ctx, checkConstraints)
}

func (postgres) decide(ctx context.Context, conn Conn, p *place, insert string, lockWait time.Duration) error {
	// Others commit on the strength of this commit, so it must not be one that a crash can take back.
	return conn.Exec(ctx, fmt.Sprintf(`%s; %s; SELECT pg_advisory_xact_lock_shared(%d),
CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END; %s`,
		limitLockWait(lockWait), checkConstraints, p.gate(), insert))
}

func (postgres) preparable(ctx context.Context, conn Conn) (bool, error) {
	return holds(ctx, conn, `pg_my_temp_schema() = 0 OR NOT EXISTS (SELECT 1 FROM pg_locks l
WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation'
AND NOT EXISTS (SELECT 1 FROM pg_class c WHERE c.oid = l.relation AND c.relpersistence <> 't'))`)
}

func (postgres) branchName(_ *Branch, txn, point, self string) string {
	return branchPrefix + txn + ":" + point + ":" + self
}

func (postgres) prepare(ctx context.Context, conn Conn, insert, name string, lockWait time.Duration) error {
	// Alone, PREPARE would roll back an aborted transaction in silence. The insert fails there.
	return conn.Exec(ctx, limitLockWait(lockWait)+"; "+insert+"; PREPARE TRANSACTION '"+name+"'")
}

func (postgres) finish(ctx context.Context, conn Conn, name string, commit bool) error {
	if commit {
		return conn.Exec(ctx, "COMMIT PREPARED '"+name+"'")
	}
	return conn.Exec(ctx, "ROLLBACK PREPARED '"+name+"'")
}

func (postgres) unfinished(ctx context.Context, conn Conn, _ *place, self string) ([]prepared, error) {
	rows, err := conn.Query(ctx, "SELECT gid FROM pg_prepared_xacts WHERE database = current_database() ORDER BY gid")
	var branches []prepared
	for _, row := range rows {
		name := text(row[0])
		rest, ours := strings.CutPrefix(name, branchPrefix)
		parts := strings.Split(rest, ":")
		if ours && len(parts) == 3 && isHex(parts[0], txnDigits) && isHex(parts[1], idDigits) && parts[2] == self {
			branches = append(branches, prepared{name: name, txn: parts[0], point: parts[1]})
		}
	}
	return branches, err
}

func (postgres) pause(ctx context.Context, conn Conn, p *place, limit time.Duration) error {
	return conn.Exec(ctx, fmt.Sprintf("%s; SET LOCAL idle_in_transaction_session_timeout = %d; SELECT pg_advisory_xact_lock(%d)",
		postgresTraits.begin, (limit+time.Second).Milliseconds(), p.gate()))
}

func (postgres) resume(ctx context.Context, conn Conn, _ *place) error { return conn.Rollback(ctx) }
