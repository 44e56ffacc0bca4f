package difftest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// outline is the little that the runner needs to know of a statement's text.
type outline struct {
	verb     string   // the first word, in upper case
	words    []string // those outside parentheses, in upper case
	marks    []int    // offsets of ? placeholders
	numbered bool     // it has a $n placeholder
}

const (
	plainTokens = `--[^\n]*|/\*(?s:.*?)\*/|` + "`[^`]*`" + `|\$\d+|[\pL_][\pL\d_$]*|[()?]`
	backslashed = `'(?s:[^'\\]|\\.)*'`
)

// tokensOf matches, for each bare driver, the tokens that an outline uses and those that could hide one.
var tokensOf = map[string]*regexp.Regexp{
	"postgres": regexp.MustCompile(`[eE](?:` + backslashed + `)+|'[^']*'|"[^"]*"|\$(?:[\pL_]\w*)?\$|` + plainTokens),
	"mysql":    regexp.MustCompile(backslashed + `|"(?s:[^"\\]|\\.)*"|#[^\n]*|--\S|` + plainTokens),
	"sqlite3":  regexp.MustCompile(`'[^']*'|"[^"]*"|\[[^\]]*\]|` + plainTokens),
}

var plainWord = regexp.MustCompile(`^\pL+$`)

func outlineOf(driver, text string) outline {
	var o outline
	for at, depth := 0, 0; ; {
		match := tokensOf[driver].FindStringIndex(text[at:])
		if match == nil {
			return o
		}
		token := text[at+match[0] : at+match[1]]
		at += match[1]
		switch {
		case token == "(":
			depth++
		case token == ")":
			depth--
		case token == "?":
			o.marks = append(o.marks, at-1)
		case token[0] == '$' && strings.HasSuffix(token, "$"):
			body, _, closed := strings.Cut(text[at:], token)
			if !closed {
				return o
			}
			at += len(body) + len(token)
		case token[0] == '$':
			o.numbered = true
		case plainWord.MatchString(token):
			if o.verb == "" {
				o.verb = strings.ToUpper(token)
			}
			if depth == 0 {
				o.words = append(o.words, strings.ToUpper(token))
			}
		}
	}
}

var (
	rowVerbs     = []string{"INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE"}
	readVerbs    = []string{"SELECT", "VALUES", "TABLE", "SHOW", "PRAGMA", "EXPLAIN", "DESCRIBE", "DESC"}
	closingVerbs = []string{"COMMIT", "END", "ROLLBACK", "ABORT"}
)

// action is the verb, or for WITH the verb that follows the common table expressions.
func (o outline) action() string {
	if o.verb != "WITH" {
		return o.verb
	}
	for _, word := range o.words {
		if slices.Contains(rowVerbs, word) || slices.Contains(readVerbs, word) {
			return word
		}
	}
	return "SELECT"
}

func (o outline) has(word string) bool { return slices.Contains(o.words, word) }

func (o outline) ordersRows() bool { return o.has("ORDER") }

func (o outline) countsRows() bool { return slices.Contains(rowVerbs, o.action()) }

func (o outline) returnsRows() bool {
	return slices.Contains(readVerbs, o.action()) || o.countsRows() && o.has("RETURNING")
}

func (o outline) beginsTx() bool { return o.verb == "BEGIN" || o.verb == "START" }

func (o outline) endsTx() bool { return slices.Contains(closingVerbs, o.verb) && !o.has("TO") }

func (o outline) changesRows() bool {
	return o.countsRows() || slices.Contains(closingVerbs, o.verb) ||
		o.verb == "TRUNCATE" || o.verb == "ALTER" || o.verb == "CREATE" && o.has("TABLE") && o.has("SELECT")
}

// number turns the ? placeholders of text into $1, $2 and so on, unless it has such already.
func (o outline) number(text string) string {
	if o.numbered {
		return text
	}
	var b strings.Builder
	from := 0
	for i, mark := range o.marks {
		b.WriteString(text[from:mark] + "$" + strconv.Itoa(i+1))
		from = mark + 1
	}
	return b.String() + text[from:]
}
