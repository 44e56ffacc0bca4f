package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/federate/federate/internal/syntax"
)

// repeatability is what a branch's writes and its file's schema show of how they would go on replay.
type repeatability struct {
	// varying says where a written value comes from that may differ next time, if one does.
	varying string
	// obstacle says why the writes cannot be repeated even with their rows known, and what to do about it.
	obstacle string
	// unreported names the tables that may hold rows which SQLite did not report under that name.
	unreported []string
}

// object is an entry of a file's schema.
type object struct {
	kind, name, table string
	temporary         bool
	traces
}

// examination follows writes through the tables, views, triggers and foreign keys that they may reach.
type examination struct {
	repeatability
	reached map[string]bool
	// remade holds the names in statements that rename a table or create one from a query.
	remade map[string]bool
	// withoutRowid names a reached table whose rows cannot be stored.
	withoutRowid string
}

func (l *link) examine(ctx context.Context, log *writeLog) (repeatability, error) {
	x := examination{reached: map[string]bool{}, remade: map[string]bool{}}
	mode, f := l.mode(), l.session.federation
	var t traces
	for i, w := range log.writes {
		if i == 0 || w.statement.SQL != log.writes[i-1].statement.SQL {
			t = x.statement(f.traceOf(mode, w.statement.SQL))
		}
		if t.dates && passesClock(w.statement.Args) {
			x.note("a statement", traces{varying: "'now'", choosing: "'now'"})
		}
	}
	objects, err := l.objects(ctx, mode)
	for before := -1; before != len(objects); {
		before = len(objects)
		objects = slices.DeleteFunc(objects, x.visit)
	}
	if x.varying != "" && x.withoutRowid != "" {
		x.obstacle = fmt.Sprintf("%s, and table %s has no rowid: pass the value as an argument", x.varying, x.withoutRowid)
	}
	return x.repeatability, err
}

// statement takes in one write, and returns the traces of what it runs.
func (x *examination) statement(t traces) traces {
	if t.starts("create", "temp") || t.starts("create", "temporary") {
		x.obstacle = "one of them creates a temporary object: commit that first"
	}
	copies := t.starts("create", "table") && t.has("select", "values")
	if copies || t.starts("alter") && t.has("rename") && !t.has("column") {
		for _, name := range t.names {
			x.remade[name] = true
		}
	} else if t.starts("create") {
		return traces{} // a definition runs nothing
	}
	x.reach(t)
	x.note("a statement", t)
	return t
}

func (x *examination) reach(t traces) {
	for _, name := range t.names {
		x.reached[name] = true
	}
}

func (x *examination) note(where string, t traces) {
	if t.varying != "" {
		x.varying = fmt.Sprintf("%s uses %s", where, t.varying)
	}
	if t.choosing != "" {
		x.obstacle = fmt.Sprintf("%s picks rows by %s: pass the value as an argument", where, t.choosing)
	}
}

// visit takes in an object, and reports whether the writes may reach it.
func (x *examination) visit(o object) bool {
	isTable := o.kind == "table"
	cascades := isTable && o.has("cascade", "set") && o.follows("references", func(parent string) bool { return x.reached[parent] })
	if !x.reached[o.table] && !cascades {
		return false
	}
	x.reached[o.table] = true
	x.note(o.kind+" "+o.name, o.traces)
	switch {
	case o.temporary:
		x.obstacle = "they use temporary " + o.kind + " " + o.name + ": use one that is not temporary"
	case !isTable:
		x.reach(o.traces)
	case o.starts("create", "virtual") || o.follows("without", func(next string) bool { return next == "rowid" }):
		x.withoutRowid = o.name
	case x.remade[o.table]:
		x.unreported = append(x.unreported, o.table)
	}
	return true
}

func (l *link) objects(ctx context.Context, mode syntax.Mode) ([]object, error) {
	const where = ".sqlite_master WHERE type <> 'index' AND name NOT IN ('federate_txn', 'federate_outcome', 'federate_redo')"
	rows, err := plainConn{l.main.conn}.Query(ctx,
		"SELECT type, name, lower(tbl_name), sql, 0 FROM main"+where+" UNION ALL SELECT type, name, lower(tbl_name), sql, 1 FROM temp"+where)
	objects := make([]object, len(rows))
	for i, values := range rows {
		row := texts(values)
		objects[i] = object{kind: row[0], name: row[1], table: row[2], temporary: row[4] == "1", traces: l.session.federation.traceOf(mode, row[3])}
	}
	return objects, err
}
