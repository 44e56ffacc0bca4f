package txn

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// SQLite is SQLite.
var SQLite Engine = sqlite{}

type sqlite struct{}

var sqliteTraits = traits{
	replays:     true,
	begin:       "BEGIN IMMEDIATE",
	integer:     "INTEGER",
	deleteByKey: "DELETE FROM %s",
}

func (sqlite) traits() *traits { return &sqliteTraits }

func (sqlite) Deadlock(string) error { return errSQLiteBusy }

func (sqlite) Serialization(string) error { return errSQLiteBusy }

func (sqlite) locate(ctx context.Context, conn Conn) (*place, error) {
	// Unlike its table-valued form, the pragma takes no lock. The main database comes first.
	rows, err := conn.Query(ctx, "PRAGMA database_list")
	if err != nil {
		return nil, err
	}
	file := text(rows[0][2])
	// A database in shared memory has a name too, which no file has.
	_, err = os.Stat(file)
	host, _ := os.Hostname() // the path alone will do
	return &place{
		namespace: "main", database: filepath.Base(file), volatile: errors.Is(err, fs.ErrNotExist),
		origin: shortHash(host, file),
	}, nil
}

func (sqlite) createTables(ctx context.Context, conn Conn, p *place) error {
	return execAll(ctx, conn,
		"CREATE TABLE IF NOT EXISTS "+p.ledger()+" "+ledgerColumns+" WITHOUT ROWID",
		"CREATE TABLE IF NOT EXISTS "+p.outcomes()+" "+outcomeColumns+" WITHOUT ROWID",
		// Without a rowid, our inserts leave last_insert_rowid() alone.
		"CREATE TABLE IF NOT EXISTS "+p.redo()+" (member text NOT NULL PRIMARY KEY, address text NOT NULL, txn text NOT NULL, "+
			"sequence integer NOT NULL, marker text NOT NULL, writes blob NOT NULL) WITHOUT ROWID")
}

func (sqlite) hasTables(*place) string {
	return "EXISTS (SELECT 1 FROM main.sqlite_master federate_class WHERE federate_class.name = 'federate_txn')"
}

func (sqlite) checkDeferred(ctx context.Context, conn Conn) error {
	if enforced, err := queryRow(ctx, conn, "PRAGMA foreign_keys"); err != nil || integer(enforced[0]) == 0 {
		return err
	}
	broken, err := holds(ctx, conn, `EXISTS (SELECT 1 FROM (SELECT name FROM main.sqlite_master
WHERE type = 'table' AND (sql LIKE '%deferred%' OR (SELECT * FROM pragma_defer_foreign_keys)) LIMIT -1) t
CROSS JOIN pragma_foreign_key_check(t.name, 'main'))`)
	if broken {
		return errSQLiteForeignKey
	}
	return err
}

// decide waits for no pause: a reader of files tries again at next to no cost.
func (sqlite) decide(ctx context.Context, conn Conn, _ *place, insert string, _ time.Duration) error {
	return conn.Exec(ctx, insert)
}
