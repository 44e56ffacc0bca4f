package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/syntax"
)

// Shape turns a query's plain literals into arguments, so that queries that differ only in those can share
// the work of finding their route. It reports false if there are none.
func (f *Federation) Shape(snapshot *catalog.Snapshot, sql string) (shape string, literals Args, ok bool) {
	const verb = "SELECT"
	if len(sql) < len(verb) || !strings.EqualFold(sql[:len(verb)], verb) {
		return "", nil, false
	}
	src, err := syntax.Lex((&Env{Federation: f, Catalog: snapshot}).server().Mode, sql)
	if err != nil || len(src.Params) > 0 || src.Versioned {
		return "", nil, false
	}
	var text strings.Builder
	text.Grow(len(sql) + 16)
	at := 0
	for _, token := range src.Tokens {
		var value driver.Value
		switch word := sql[token.Start:token.End]; {
		case token.Kind == syntax.Number && strings.Trim(word, "0123456789.") == "":
			value = numberOf(word)
		case token.Kind == syntax.String && word[0] == '\'' && !strings.ContainsAny(word[1:len(word)-1], `'\`):
			value = word[1 : len(word)-1]
		default:
			continue
		}
		literals = append(literals, driver.NamedValue{Ordinal: len(literals) + 1, Value: value})
		text.WriteString(sql[at:token.Start])
		text.WriteByte(' ')
		text.WriteString(f.dialect().Placeholder(len(literals)))
		text.WriteByte(' ')
		at = token.End
	}
	text.WriteString(sql[at:])
	return text.String(), literals, len(literals) > 0
}

// routesByKeysAlone reports whether no literal bears on a query's route but by being compared with a shard key.
// Some name a sequence or a table.
func (s *statement) routesByKeysAlone() bool {
	return len(s.tablesIn(s.tree.Pos())) > 0 &&
		!slices.ContainsFunc(s.calls, func(c *call) bool { return c.stateful || strings.HasPrefix(c.name, "pg_") }) &&
		!s.contains(s.tree, func(node syntax.Node) bool {
			cast, ok := node.(*syntax.Cast)
			return ok && strings.HasPrefix(cast.Type, "reg")
		})
}
