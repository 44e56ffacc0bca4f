package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strconv"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/txn"
)

type sqlite struct{}

var sqliteTraits = traits{protocol: txn.SQLite, file: true, foldsSavepoints: true, savepointBegins: true}

func (sqlite) traits() *traits { return &sqliteTraits }

func (sqlite) effect(words opening) effect {
	switch verb := words.verb(); verb {
	case "WITH":
		return unknownEffect
	case "ANALYZE", "REINDEX":
		return schemaEffect
	default:
		if e := standardEffect(verb); e != unknownEffect {
			return e
		}
	}
	return noEffect
}

// changed allows for triggers, whose writes no count includes.
func (sqlite) changed(ctx context.Context, conn member.Conn, p progress) (rows, schema bool, err error) {
	if p.opaque {
		return true, false, nil
	}
	row, err := queryRow(ctx, conn, "SELECT EXISTS (SELECT 1 FROM main.sqlite_master WHERE type = 'trigger')")
	return err == nil && row[0] == "1", false, err
}

func (sqlite) defaultIsolation(context.Context, member.Conn) (driver.IsolationLevel, error) {
	return driver.IsolationLevel(sql.LevelSerializable), nil
}

func (sqlite) view(sql.IsolationLevel) view { return fixedView }

// touchFile takes a file's read lock, and with it the transaction's snapshot.
const touchFile = "SELECT EXISTS (SELECT 1 FROM main.sqlite_master)"

func (sqlite) beginSnapshot(ctx context.Context, w *wire) error { return send(ctx, w.conn, "BEGIN") }

func (sqlite) takeSnapshot(context.Context, member.Conn) error { return nil }

func (sqlite) limitLocks(ctx context.Context, conn member.Conn, d time.Duration) (*lockLimit, error) {
	was, err := queryRow(ctx, conn, "PRAGMA busy_timeout")
	if err != nil {
		return nil, err
	}
	if ms, _ := strconv.ParseInt(was[0], 10, 64); ms <= d.Milliseconds() {
		return &lockLimit{}, nil
	}
	return &lockLimit{set: fmt.Sprintf("PRAGMA busy_timeout = %d", d.Milliseconds()), lift: "PRAGMA busy_timeout = " + was[0]}, nil
}

// lockWait is short because the connection's own timeout is often the shorter one. It only has to
// tell a wait from the refusal of a stale snapshot, which comes at once.
func (sqlite) lockWait(d time.Duration) time.Duration { return min(d, time.Second) }

func (sqlite) reach(c *syntax.Setting, _ dialect.Statement, inTx bool) (reach, error) {
	switch name := c.Names[0]; {
	case c.Global:
		return inHomeData, nil
	case name == "defer_foreign_keys":
		return forTransaction, nil
	case name == "foreign_keys" && inTx:
		return ignored, nil
	case name == "journal_mode" || name == "auto_vacuum" || name == "page_size" || name == "encoding":
		return forSessionNow, nil
	}
	return forSession, nil
}

func (sqlite) replayable(_ context.Context, _ member.Conn, _ *syntax.Setting, st dialect.Statement) (dialect.Statement, error) {
	return st, nil
}
