package txn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// MySQL is MySQL and MariaDB. A branch can be prepared only if it began with XA START and a name from NewXID.
var MySQL Engine = mysqlEngine{}

type mysqlEngine struct{}

var mysqlTraits = traits{
	showsEarly: true,
	setUpSpare: []string{
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
		"SET SESSION innodb_lock_wait_timeout = 1, SESSION lock_wait_timeout = 2",
	},
	begin:       "START TRANSACTION",
	integer:     "SIGNED",
	deleteByKey: "DELETE t FROM %s t FORCE INDEX (PRIMARY)",
}

// NewXID returns a name for XA START that recovery knows to be ours.
func NewXID() string { return branchPrefix + randomHex(txnDigits) }

func (mysqlEngine) traits() *traits { return &mysqlTraits }

func (mysqlEngine) Deadlock(reason string) error {
	return &mysql.MySQLError{Number: 1213, SQLState: [5]byte([]byte("40001")),
		Message: "Deadlock found when trying to get lock; try restarting transaction (" + reason + ")"}
}

func (e mysqlEngine) Serialization(reason string) error { return e.Deadlock(reason) }

func (mysqlEngine) locate(ctx context.Context, conn Conn) (*place, error) {
	row, err := queryRow(ctx, conn, "SELECT COALESCE(DATABASE(), ''), CASE WHEN CONCAT(@@read_only) IN ('0', 'OFF') THEN 0 ELSE 1 END")
	if err != nil {
		return nil, err
	}
	return &place{namespace: quoteWith("`", text(row[0])), database: text(row[0]), standby: integer(row[1]) == 1}, nil
}

func (mysqlEngine) createTables(ctx context.Context, conn Conn, p *place) error {
	// The ledger comes last, since finding it stands for finding both.
	const options = " ENGINE=InnoDB DEFAULT CHARSET=ascii COLLATE=ascii_bin"
	return execAll(ctx, conn,
		"CREATE TABLE IF NOT EXISTS "+p.outcomes()+" "+outcomeColumns+options,
		"CREATE TABLE IF NOT EXISTS "+p.ledger()+" "+ledgerColumns+options)
}

func (mysqlEngine) hasTables(*place) string { return "" }

func (mysqlEngine) checkDeferred(context.Context, Conn) error { return nil }

func gateName(p *place) string { return fmt.Sprintf("'%s%x'", branchPrefix, p.gate()) }

func (mysqlEngine) decide(ctx context.Context, conn Conn, p *place, insert string, _ time.Duration) error {
	wait := fmt.Sprintf("DO IF(IS_FREE_LOCK(%[1]s), 0, GET_LOCK(%[1]s, 1) + RELEASE_LOCK(%[1]s))", gateName(p))
	return execAll(ctx, conn, wait, insert)
}

func (mysqlEngine) preparable(context.Context, Conn) (bool, error) { return true, nil }

func (mysqlEngine) branchName(b *Branch, _, _, _ string) string { return b.XID }

func (mysqlEngine) prepare(ctx context.Context, conn Conn, insert, name string, _ time.Duration) error {
	return execAll(ctx, conn, insert, "XA END '"+name+"'", "XA PREPARE '"+name+"'")
}

func (mysqlEngine) finish(ctx context.Context, conn Conn, name string, commit bool) error {
	if commit {
		return conn.Exec(ctx, "XA COMMIT '"+name+"'")
	}
	return conn.Exec(ctx, "XA ROLLBACK '"+name+"'")
}

// unfinished reads the branches' uncommitted markers. XA RECOVER would need a privilege, and could not
// name the commit point, which is chosen long after XA START.
func (mysqlEngine) unfinished(ctx context.Context, conn Conn, p *place, _ string) ([]prepared, error) {
	err := conn.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
	if err != nil {
		conn.Close() // it may have the level all the same, and would then take any marker for a decision
		return nil, err
	}
	all, err := readLedger(ctx, conn, p)
	if restoreErr := conn.Exec(ctx, mysqlTraits.setUpSpare[0]); restoreErr != nil {
		conn.Close()
		return nil, restoreErr
	}
	if err != nil {
		return nil, err
	}
	committed, err := readLedger(ctx, conn, p)
	if err != nil {
		return nil, err
	}
	done := map[string]bool{}
	for _, m := range committed.markers {
		done[m.txn] = true
	}
	var branches []prepared
	for _, m := range all.markers {
		if xid, ours := strings.CutPrefix(m.branch, branchPrefix); ours && isHex(xid, txnDigits) && !done[m.txn] {
			branches = append(branches, prepared{name: m.branch, txn: m.txn, point: m.point})
		}
	}
	return branches, nil
}

func (mysqlEngine) pause(ctx context.Context, conn Conn, p *place, _ time.Duration) error {
	got, err := holds(ctx, conn, "GET_LOCK("+gateName(p)+", 0.5) = 1")
	if err == nil && !got {
		return errors.New("another reader holds the pause")
	}
	return err
}

func (mysqlEngine) resume(ctx context.Context, conn Conn, p *place) error {
	return conn.Exec(ctx, "DO RELEASE_LOCK("+gateName(p)+")")
}
