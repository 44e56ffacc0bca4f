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
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/txn"
)

// maxLogged bounds the writes that are held for one file, in bytes.
const maxLogged = 256 << 20

// writeLog holds a branch's writes in case they must be stored for replay. A nil log holds nothing.
type writeLog struct {
	writes []loggedWrite
	// touched holds the rowids that they wrote, by table, and maybe more.
	touched map[string][]int64
	size    int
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
	if g.hasRoom(size) {
		g.writes = append(g.writes, w)
	}
}

func (g *writeLog) touch(table string, rowid int64) {
	if g == nil || g.overflowed || !g.hasRoom(8) {
		return
	}
	if g.touched == nil {
		g.touched = map[string][]int64{}
	}
	g.touched[table] = append(g.touched[table], rowid)
}

func (g *writeLog) hasRoom(size int) bool {
	if g.size += size; g.size > maxLogged {
		*g = writeLog{overflowed: true}
	}
	return !g.overflowed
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
	// Varies means that the writes use the clock or chance, and so need Images.
	Varies bool         `json:"varies,omitempty"`
	Images []tableImage `json:"images,omitempty"`
}

const redoVersion = 1

// redo returns what another process needs to repeat the branch's writes.
func (l *link) redo(ctx context.Context, log *writeLog) ([]byte, error) {
	f := l.session.federation
	if !log.overflowed {
		redo, err := l.encodeRedo(ctx, log)
		if err != nil || len(redo) <= 2*maxLogged {
			return redo, f.explain(l.member, "commit", err)
		}
	}
	return nil, txn.NotAtomicf("the writes to SQLite member %q are too large to store for recovery (over %d MB): commit in smaller transactions",
		f.Name(l.member), maxLogged>>20)
}

func (l *link) encodeRedo(ctx context.Context, log *writeLog) ([]byte, error) {
	found, err := l.examine(ctx, log)
	if err != nil {
		return nil, err
	}
	if found.obstacle != "" {
		return nil, txn.NotAtomicf("recovery could not repeat the writes to SQLite member %q, since %s", l.session.federation.Name(l.member), found.obstacle)
	}
	record := redoRecord{Version: redoVersion, Varies: found.varying != ""}
	if record.Settings, err = l.replaySettings(ctx); err != nil {
		return nil, err
	}
	if record.Varies {
		if record.Images, err = (plainConn{l.main.conn}).takeImages(ctx, log.touched, found.unreported); err != nil {
			return nil, err
		}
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
	return func(ctx context.Context) error { return c.replay(ctx, record) }, nil
}

func (c plainConn) replay(ctx context.Context, record redoRecord) error {
	extra := newStrays(record.Images)
	if record.Varies {
		// A key that came out differently is put right only at the end.
		record.Settings = append(record.Settings, "PRAGMA defer_foreign_keys = 1")
		c.WatchRows(extra.note)
	}
	if err := send(ctx, c.Conn, record.Settings...); err != nil {
		return err
	}
	text := ""
	for i, stored := range record.Writes {
		w := stored.load(text)
		if text = w.statement.SQL; record.Varies {
			w.count = uncounted // the rows themselves are compared
		}
		if err := c.repeat(ctx, w); err != nil {
			return fmt.Errorf("write %d: %w", i+1, err)
		}
	}
	if !record.Varies {
		return nil
	}
	c.WatchRows(func(string, int64, bool) {})
	return c.restore(ctx, record.Images, extra)
}

func (c plainConn) repeat(ctx context.Context, w loggedWrite) error {
	result, err := c.Conn.Exec(ctx, w.statement)
	switch {
	case w.failed && txn.KeepsEarlierRows(err) && c.TxState() == member.Open:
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
