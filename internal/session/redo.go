package session

import (
	"bytes"
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/txn"
)

// maxLogged bounds the writes that are held for one file, in bytes.
const maxLogged = 256 << 20

// writeLog holds a branch's writes in case they must be stored for replay. A nil log holds nothing.
type writeLog struct {
	writes []loggedWrite
	size   int
	// overflowed means that the writes were too many to hold.
	overflowed bool
}

type loggedWrite struct {
	statement dialect.Statement
	count     int64
	failed    bool
}

func (g *writeLog) len() int {
	if g == nil {
		return 0
	}
	return len(g.writes)
}

func (g *writeLog) truncate(n int) {
	if g != nil && !g.overflowed {
		g.writes = slices.Delete(g.writes, n, len(g.writes))
	}
}

func (g *writeLog) add(w loggedWrite) {
	if g == nil || g.overflowed {
		return
	}
	var size int
	w.statement, size = cloneStatement(w.statement)
	// The text of a prepared statement is held only once.
	if n := len(g.writes); n == 0 || g.writes[n-1].statement.SQL != w.statement.SQL {
		size += len(w.statement.SQL)
	}
	if g.size += size; g.size > maxLogged {
		*g = writeLog{overflowed: true}
		return
	}
	g.writes = append(g.writes, w)
}

// cloneStatement returns a copy that the caller cannot change, and about how many bytes its values take.
func cloneStatement(st dialect.Statement) (_ dialect.Statement, size int) {
	const perStatement, perValue = 100, 48
	size = perStatement
	clone := func(v driver.Value) driver.Value {
		size += perValue
		switch v := v.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
			return bytes.Clone(v)
		}
		return v
	}
	st.Args, st.Tables = slices.Clone(st.Args), slices.Clone(st.Tables)
	for i := range st.Args {
		st.Args[i].Value = clone(st.Args[i].Value)
	}
	for i, table := range st.Tables {
		copied := *table
		copied.Rows = make([][]driver.Value, len(table.Rows))
		for j, row := range table.Rows {
			copied.Rows[j] = make([]driver.Value, len(row))
			for k, v := range row {
				copied.Rows[j][k] = clone(v)
			}
		}
		st.Tables[i] = &copied
	}
	return st, size
}

// redoRecord is the JSON in federate_redo.
type redoRecord struct {
	Version  int           `json:"version"`
	Settings []string      `json:"settings"`
	Writes   []storedWrite `json:"writes"`
}

const redoVersion = 1

// redo returns what another process needs to repeat the branch's writes.
func (l *link) redo(ctx context.Context, log *writeLog) ([]byte, error) {
	name := l.session.federation.Name(l.member)
	if log == nil || log.overflowed {
		return nil, txn.NotAtomicf("the writes to SQLite member %q are too large to store for recovery (over %d MB): commit in smaller transactions",
			name, maxLogged>>20)
	}
	if reason, err := l.unrepeatable(ctx, log); err != nil {
		return nil, l.session.federation.explain(l.member, "commit", err)
	} else if reason != "" {
		return nil, txn.NotAtomicf("recovery could not repeat the writes to SQLite member %q, since %s", name, reason)
	}
	record := redoRecord{Version: redoVersion}
	var err error
	if record.Settings, err = l.replaySettings(ctx); err != nil {
		return nil, l.session.federation.explain(l.member, "commit", err)
	}
	previous := ""
	for _, w := range log.writes {
		stored := storeWrite(w)
		if w.statement.SQL == previous {
			stored.SQL = nil
		}
		record.Writes, previous = append(record.Writes, stored), w.statement.SQL
	}
	return json.Marshal(record)
}

// replaySettings returns the pragmas that bear on what a write does, as they are on the main connection.
func (l *link) replaySettings(ctx context.Context) ([]string, error) {
	row, err := queryRow(ctx, l.main.conn, `SELECT f.*, r.*, c.*, a.*, d.*, 'a' NOT LIKE 'A' FROM pragma_foreign_keys f, pragma_recursive_triggers r,
pragma_ignore_check_constraints c, pragma_legacy_alter_table a, pragma_defer_foreign_keys d`)
	if err != nil {
		return nil, err
	}
	settings := make([]string, len(row))
	for i, name := range []string{"foreign_keys", "recursive_triggers", "ignore_check_constraints", "legacy_alter_table", "defer_foreign_keys", "case_sensitive_like"} {
		settings[i] = "PRAGMA " + name + " = " + row[i]
	}
	return settings, nil
}

// Load implements txn.Conn.
func (c plainConn) Load(ctx context.Context, redo []byte) (func(context.Context) error, error) {
	var record redoRecord
	if err := json.Unmarshal(redo, &record); err != nil {
		return nil, fmt.Errorf("the stored writes cannot be read: %w", err)
	}
	if record.Version != redoVersion {
		return nil, fmt.Errorf("the stored writes have format %d, and this version of federate reads %d", record.Version, redoVersion)
	}
	// foreign_keys can be set only outside a transaction, and defer_foreign_keys lasts only inside one.
	if err := send(ctx, c.Conn, record.Settings...); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		if err := send(ctx, c.Conn, record.Settings...); err != nil {
			return err
		}
		text := ""
		for i, stored := range record.Writes {
			w := stored.load(text)
			text = w.statement.SQL
			if err := c.repeat(ctx, w); err != nil {
				return fmt.Errorf("write %d: %w", i+1, err)
			}
		}
		return nil
	}, nil
}

func (c plainConn) repeat(ctx context.Context, w loggedWrite) error {
	result, err := c.Conn.Exec(ctx, w.statement)
	switch {
	case w.failed && txn.KeepsEarlierRows(err):
		return nil
	case err != nil:
		return err
	case w.failed:
		return errors.New("it succeeded, where it had failed")
	}
	if count, _ := result.RowsAffected(); w.count != uncounted && count != w.count {
		return fmt.Errorf("it changed %d rows, where it had changed %d", count, w.count)
	}
	return nil
}
