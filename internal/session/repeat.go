package session

import (
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/federate/federate/internal/syntax"
)

// traces is what a piece of SQLite's SQL shows of whether it gives the same result twice.
type traces struct {
	// names holds its words in lower case, and so all the tables that it names.
	names []string
	// varying is a function that may return something else next time.
	varying string
	// choosing is such a function where it may decide which rows are read or written.
	choosing string
	// dates means that it calls a function which reads the clock if given 'now'.
	dates bool
}

var (
	varyingWords     = []string{"current_timestamp", "current_date", "current_time"}
	varyingFunctions = []string{"random", "randomblob", "last_insert_rowid", "changes", "total_changes"}
	dateFunctions    = []string{"date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"}
	// clockArguments depend on the clock, or on the process's time zone.
	clockArguments = []string{"now", "subsec", "subsecond", "localtime", "utc"}
	choosingWords  = []string{"where", "when", "having", "join", "order", "limit", "check"}
)

func trace(mode syntax.Mode, text string) (t traces) {
	source, err := syntax.Lex(mode, text)
	if err != nil {
		return traces{varying: "text that cannot be read", choosing: "text that cannot be read"}
	}
	for _, name := range source.Names() {
		t.names = append(t.names, strings.ToLower(name))
	}
	word := func(i int) string {
		if i >= len(source.Tokens) {
			return ""
		}
		return strings.ToLower(strings.Trim(text[source.Tokens[i].Start:source.Tokens[i].End], "'\"`[]"))
	}
	// chooses is the depth of parentheses at which a clause that picks rows began, or -1.
	depth, chooses, inDate := 0, -1, -1
	for i, token := range source.Tokens {
		w, found := word(i), ""
		isName := token.Kind == syntax.Word || token.Kind == syntax.QuotedName
		switch calls := isName && word(i+1) == "("; {
		case token.Kind == syntax.Operator && w == "(":
			depth++
		case token.Kind == syntax.Operator && w == ")":
			if depth--; depth < chooses {
				chooses = -1
			}
			if depth <= inDate {
				inDate = -1
			}
		case token.Kind == syntax.Operator && w == ";", token.Kind == syntax.Word && (w == "begin" || w == "returning"):
			chooses = -1
		case token.Kind == syntax.Word && slices.Contains(choosingWords, w) && chooses < 0:
			chooses = depth
		case token.Kind == syntax.Word && slices.Contains(varyingWords, w):
			found = strings.ToUpper(w)
		case calls && slices.Contains(varyingFunctions, w):
			found = w + "()"
		case calls && slices.Contains(dateFunctions, w):
			if t.dates = true; inDate < 0 {
				inDate = depth
			}
			if word(i+2) == ")" || w == "strftime" && word(i+3) == ")" {
				found = w + "()"
			}
		case inDate >= 0 && token.Kind != syntax.Word && slices.Contains(clockArguments, w):
			found = "'" + w + "'"
		}
		if found != "" {
			if t.varying = found; chooses >= 0 {
				t.choosing = found
			}
		}
	}
	return t
}

func passesClock(args []driver.NamedValue) bool {
	return slices.ContainsFunc(args, func(arg driver.NamedValue) bool {
		s, _ := arg.Value.(string)
		return len(s) < 16 && slices.Contains(clockArguments, strings.ToLower(s))
	})
}

// object is an entry of a file's schema.
type object struct {
	kind, name, table, sql string
	temporary              bool
}

// repeatability is what a branch's writes and the schema show together.
type repeatability struct {
	// varying says where a written value comes from that may differ next time, if one does.
	varying string
	// obstacle says why the writes cannot be repeated even with their values known, if so.
	obstacle string
}

// examine follows the logged writes through the tables, views, triggers and foreign keys that they may reach.
func (l *link) examine(ctx context.Context, log *writeLog) (r repeatability, err error) {
	mode := l.mode()
	reached := map[string]bool{}
	note := func(where string, t traces) {
		if t.varying != "" {
			r.varying = fmt.Sprintf("%s uses %s", where, t.varying)
		}
		if t.choosing != "" {
			r.obstacle = fmt.Sprintf("%s picks rows by %s: pass the value as an argument", where, t.choosing)
		}
	}
	traced := map[string]traces{}
	for _, w := range log.writes {
		t, seen := traced[w.statement.SQL]
		if !seen {
			t = trace(mode, w.statement.SQL)
			if t.createsTemporary() {
				r.obstacle = "one of them creates a temporary object: commit that first"
			}
			if words := openingOf(mode, w.statement.SQL); words.verb() == "CREATE" && !copiesRows(words, t) {
				t = traces{} // a definition runs nothing
			}
			for _, name := range t.names {
				reached[name] = true
			}
			t.names = nil
			traced[w.statement.SQL] = t
		}
		if t.dates && passesClock(w.statement.Args) {
			t.varying, t.choosing = "'now'", "'now'"
		}
		note("a statement", t)
	}
	objects, err := l.objects(ctx)
	if err != nil {
		return r, err
	}
	for named := maps.Clone(reached); ; named = nil {
		before := len(objects)
		objects = slices.DeleteFunc(objects, func(o object) bool {
			if !reached[o.table] && !o.cascadesFrom(mode, reached) {
				return false
			}
			t := trace(mode, o.sql)
			if o.kind == "view" && t.varying != "" {
				t.choosing = t.varying
			}
			note(o.kind+" "+o.name, t)
			if o.temporary && (o.kind != "table" || named[o.table]) {
				r.obstacle = "they use temporary " + o.kind + " " + o.name + ": use one that is not temporary"
			}
			reached[o.table] = true
			if o.kind != "table" {
				for _, name := range t.names {
					reached[name] = true
				}
			}
			return true
		})
		if len(objects) == before {
			return r, nil
		}
	}
}

func (t traces) createsTemporary() bool {
	return len(t.names) > 2 && t.names[0] == "create" && (t.names[1] == "temp" || t.names[1] == "temporary")
}

// copiesRows reports CREATE TABLE … AS.
func copiesRows(words opening, t traces) bool {
	return strings.HasPrefix(string(words), "CREATE TABLE") && (slices.Contains(t.names, "select") || slices.Contains(t.names, "values"))
}

// cascadesFrom reports whether o is a table that a write to one of the named tables may change.
func (o object) cascadesFrom(mode syntax.Mode, names map[string]bool) bool {
	lower := strings.ToLower(o.sql)
	if o.kind != "table" || !strings.Contains(lower, "references") {
		return false
	}
	words := trace(mode, o.sql).names
	for i, w := range words[1:] {
		if words[i] == "references" && names[w] {
			return slices.Contains(words, "cascade") || slices.Contains(words, "set")
		}
	}
	return false
}

func (l *link) objects(ctx context.Context) ([]object, error) {
	rows, err := plainConn{l.main.conn}.Query(ctx, `SELECT type, name, lower(tbl_name), sql, 0 FROM main.sqlite_master WHERE type <> 'index' AND name NOT LIKE 'federate\_%' ESCAPE '\'
UNION ALL SELECT type, name, lower(tbl_name), sql, 1 FROM temp.sqlite_master WHERE type <> 'index' AND name NOT LIKE 'federate\_%' ESCAPE '\'`)
	objects := make([]object, len(rows))
	for i, values := range rows {
		row := texts(values)
		objects[i] = object{kind: row[0], name: row[1], table: row[2], sql: row[3], temporary: row[4] == "1"}
	}
	return objects, err
}

// unrepeatable says why the logged writes might come out differently if they ran again, or nothing.
func (l *link) unrepeatable(ctx context.Context, log *writeLog) (string, error) {
	r, err := l.examine(ctx, log)
	if r.obstacle == "" && r.varying != "" {
		return r.varying + ": pass the value as an argument", err
	}
	return r.obstacle, err
}
