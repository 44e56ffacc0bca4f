package translate

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// pattern is a LIKE pattern without escapes: characters and the two wildcards.
type pattern []rune

const (
	anyCharacter rune = -1
	anyText      rune = -2
	noEscape     rune = -3
	// maxPattern keeps well under SQLite's limit of 50,000 bytes.
	maxPattern = 4000
)

func parsePattern(text string, escape rune) (p pattern, ok bool) {
	escaped := false
	for _, r := range text {
		switch {
		case escaped:
			p, escaped = append(p, r), false
		case r == escape:
			escaped = true
		case r == '%':
			p = append(p, anyText)
		case r == '_':
			p = append(p, anyCharacter)
		default:
			p = append(p, r)
		}
	}
	return p, !escaped && len(p) <= maxPattern
}

func (p pattern) spell(one, many, special string, quote func(rune) string) string {
	var b strings.Builder
	for _, r := range p {
		switch {
		case r == anyCharacter:
			b.WriteString(one)
		case r == anyText:
			b.WriteString(many)
		case strings.ContainsRune(special, r):
			b.WriteString(quote(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func (p pattern) likeText() string {
	return p.spell("_", "%", "!_%", func(r rune) string { return "!" + string(r) })
}

func (p pattern) globText() string {
	return p.spell("?", "*", "?*[", func(r rune) string { return "[" + string(r) + "]" })
}

func (p *Printer) pattern(c Column, e *syntax.Binary) (pattern, bool) {
	escape := '\\'
	switch {
	case e.Escape != nil:
		v, _ := p.constant(e.Escape)
		text, _ := v.(string)
		if len(text) != 1 || !strings.Contains(`!#$&/\|^~`, text) {
			return nil, false
		}
		escape, _ = utf8.DecodeRuneInString(text)
	case p.home() == sqltype.SQLite:
		escape = noEscape
	}
	v, _ := p.constant(e.Right)
	text, ok := v.(string)
	// Under NO_BACKSLASH_ESCAPES, MySQL and MariaDB disagree on the default escape.
	if !ok || !travels(c, text) || p.Source.Mode.NoBackslashEscapes && strings.Contains(text, `\`) {
		return nil, false
	}
	return parsePattern(text, escape)
}

func (p *Printer) like(e *syntax.Binary, not bool) condition {
	c, ok := p.column(e.Left)
	if !ok {
		return anything
	}
	matches := notNull(c).loosely()
	if pat, ok := p.pattern(c, e); ok && isText(c) && !isFixed(c.Logical) {
		known := equalityOf(c.Logical)
		// SQLite's LIKE ignores the collation, and case too unless a pragma says otherwise.
		if p.home() == sqltype.SQLite || known == sameBytes && strings.HasSuffix(e.Op, "ILIKE") {
			known = sameLetters
		}
		matches = like(c, pat, known)
	}
	if not {
		return allOf(notNull(c), failing(matches))
	}
	return matches
}

func like(c Column, p pattern, known equality) condition {
	e, column := spellingOf(c.Actual.Engine), raw(c.SQL)
	switch {
	case known == sameBytes:
		return allOf(prefixed(c, p), condition{e.like(column, p), true})
	case known == sameLetters && isPrintableASCII(p.likeText()):
		lower, _ := parsePattern(strings.ToLower(p.likeText()), '!')
		return anyOf(condition{SQL: e.like(lowered(c), lower)}, condition{SQL: e.unusual(column)})
	}
	return notNull(c).loosely()
}

// prefixed lets a server's index find the texts that start as p does. SQLite's GLOB needs no help.
func prefixed(c Column, p pattern) condition {
	n := slices.IndexFunc(p, func(r rune) bool { return r < ' ' || r > '~' })
	if n < 0 {
		n = len(p)
	}
	rooted := equalityOf(c.Actual) != unknownEquality
	if n == 0 || !rooted || c.Actual.Class != sqltype.Text || c.Actual.Engine == sqltype.SQLite {
		return always
	}
	return exactly("%s LIKE %s ESCAPE '!'", raw(c.SQL), bind(p[:n].likeText()+"%"))
}
