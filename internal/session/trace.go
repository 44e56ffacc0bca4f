package session

import (
	"database/sql/driver"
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
	choosingWords  = []string{"where", "when", "having", "join", "order", "limit"}
)

// traceOf is trace with a cache. The result is shared.
func (f *Federation) traceOf(mode syntax.Mode, text string) traces {
	return cached(f.traces, mode, text, trace)
}

func (t traces) has(words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(t.names, w) })
}

func (t traces) starts(words ...string) bool {
	return len(t.names) >= len(words) && slices.Equal(t.names[:len(words)], words)
}

// follows reports whether word stands just before a name for which wanted holds.
func (t traces) follows(word string, wanted func(string) bool) bool {
	for i := 1; i < len(t.names); i++ {
		if t.names[i-1] == word && wanted(t.names[i]) {
			return true
		}
	}
	return false
}

func trace(mode syntax.Mode, text string) (t traces) {
	source, err := syntax.Lex(mode, text)
	if err != nil {
		return traces{varying: "text that cannot be read", choosing: "text that cannot be read"}
	}
	for _, name := range source.Names() {
		t.names = append(t.names, foldASCII(name))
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
