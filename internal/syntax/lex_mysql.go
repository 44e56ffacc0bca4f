package syntax

import (
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/xwb1989/sqlparser"
)

// mysqlScanner has sqlparser's Tokenizer find the end of one token at a time.
//
// The Tokenizer knows only ASCII names and always honours backslashes, so it reads the text through a mask that
// swaps such bytes for ones that it does know. Lengths stay the same, and only its position is used.
// It starts afresh at each token, in constant time, which lets the lexer step over what it would misread.
type mysqlScanner struct {
	fresh, tokenizer sqlparser.Tokenizer
	rest             string
	mask             *byteMask
}

type byteMask [256]byte

func newMask(replacement byte, replaced func(byte) bool) *byteMask {
	var mask byteMask
	for i := range mask {
		if mask[i] = byte(i); replaced(byte(i)) {
			mask[i] = replacement
		}
	}
	return &mask
}

var (
	// wordMask turns each byte of a name into a letter, and the @ that the Tokenizer takes for one into a space.
	wordMask = func() *byteMask {
		mask := newMask('_', isNamePart)
		mask['@'] = ' '
		return mask
	}()
	// numberMask ends a number at a letter, as in 1.5x, where the Tokenizer would fail.
	numberMask = newMask(' ', func(c byte) bool { return !isDigit(c) && c != '.' })
	// The Tokenizer skips a NUL that it finds between two calls.
	plainMask       = newMask(' ', func(c byte) bool { return c == 0 })
	noBackslashMask = newMask(' ', func(c byte) bool { return c == 0 || c == '\\' })

	// The scanners are pooled for the Tokenizer's 4 KiB buffer.
	mysqlScanners = sync.Pool{New: func() any {
		s := new(mysqlScanner)
		s.fresh = *sqlparser.NewTokenizer(s)
		return s
	}}
)

// Read feeds the Tokenizer in short pieces, since most tokens are short and what it reads ahead is wasted.
func (s *mysqlScanner) Read(buf []byte) (int, error) {
	n := min(len(buf), len(s.rest), 16)
	if n == 0 {
		return 0, io.EOF
	}
	for i := range n {
		buf[i] = s.mask[s.rest[i]]
	}
	s.rest = s.rest[n:]
	return n, nil
}

// scan returns the length of the token that text starts with, and whether it is well formed.
func (s *mysqlScanner) scan(text string, mask *byteMask) (int, bool) {
	s.tokenizer, s.rest, s.mask = s.fresh, text, mask
	kind, _ := s.tokenizer.Scan()
	s.rest = ""
	return s.tokenizer.Position - 1, kind != sqlparser.LEX_ERROR
}

type mysqlLexer struct {
	*lexer
	scanner *mysqlScanner
	// wrapper is where the open versioned comment starts, or -1.
	wrapper int
}

func (l *lexer) mysql() {
	m := mysqlLexer{lexer: l, scanner: mysqlScanners.Get().(*mysqlScanner), wrapper: -1}
	defer mysqlScanners.Put(m.scanner)
	for m.pos < len(m.Text) {
		if !m.skipBlank() {
			m.token()
		}
	}
	if m.wrapper >= 0 {
		m.fail(m.wrapper, "a comment is not closed")
	}
}

// end returns the end of the token that starts at i.
func (m *mysqlLexer) end(i int, mask *byteMask, fault string) int {
	n, ok := m.scanner.scan(m.Text[i:], mask)
	if !ok {
		if fault == "" {
			m.stray()
		}
		m.fail(m.pos, fault)
	}
	return i + n
}

func (m *mysqlLexer) skipBlank() bool {
	switch c, next := m.Text[m.pos], m.at(m.pos+1); {
	case isSpace(c):
		m.pos++
	case c == '#', c == '-' && next == '-' && (m.at(m.pos+2) <= ' ' || m.at(m.pos+2) == 0x7f):
		m.pos = m.until(m.pos, "\n\x00")
	case c == '/' && next == '*' && (m.has("/*!") || m.has("/*M!")):
		m.versionedComment()
	case c == '/' && next == '*':
		m.pos = m.end(m.pos, plainMask, "a comment is not closed")
	case c == '*' && next == '/' && m.wrapper >= 0:
		m.blank(m.pos + 2)
		m.wrappers = append(m.wrappers, Span{m.wrapper, m.pos})
		m.wrapper = -1
	default:
		return false
	}
	return true
}

func (m *mysqlLexer) blank(end int) {
	m.blanks = append(m.blanks, Span{m.pos, end})
	m.pos = end
}

// versionedComment skips the opening marker of a comment that the server would run, or else all of it.
func (m *mysqlLexer) versionedComment() {
	m.Versioned = true
	forMariaDB := m.has("/*M!")
	if forMariaDB && !m.Mode.MariaDB {
		m.blank(m.past(m.pos+2, "*/", "a comment"))
		return
	}
	content := m.past(m.pos, "!", "a comment")
	version := 0
	if digits := m.while(content, isDigit) - content; digits >= 5 {
		n := 5
		if digits > 5 && (m.Mode.MariaDB || isSpace(m.at(content+6))) {
			n = 6
		}
		version, _ = strconv.Atoi(m.Text[content : content+n])
		content += n
	}
	// MariaDB leaves what is meant for MySQL 5.7 and later to MySQL.
	foreign := m.Mode.MariaDB && !forMariaDB && 50700 <= version && version <= 99999
	if foreign || m.Mode.Version != 0 && version > m.Mode.Version {
		m.blank(m.nestedComment(m.pos, 2))
		return
	}
	if m.wrapper < 0 {
		m.wrapper = m.pos
	}
	m.blank(content)
}

func (m *mysqlLexer) token() {
	switch c, next := m.Text[m.pos], m.at(m.pos+1); {
	case isNamePart(c) && m.follows(Operator) && m.Text[m.pos-1] == '.':
		m.word()
	case next == '\'' && (c|0x20 == 'x' || c|0x20 == 'b'):
		m.emit(BitString, m.end(m.pos, plainMask, "malformed hex or bit string"))
	case next == '\'' && c|0x20 == 'n':
		m.emit(String, m.quotedEnd(m.pos+1))
	case isDigit(c):
		m.numberOrName()
	case isNamePart(c):
		m.word()
	case c == '.' && isDigit(next) && !m.follows(Word) && !m.follows(QuotedName):
		m.number()
	case c == '`', c == '"' && m.Mode.ANSIQuotes:
		m.emit(QuotedName, m.quotedEnd(m.pos))
	case c == '\'', c == '"':
		m.emit(String, m.quotedEnd(m.pos))
	case c == '?':
		m.emitParam(m.pos+1, len(m.Params), "")
	case c == '@':
		m.variable()
	case c == ':' && next == '=':
		m.emit(Operator, m.pos+2)
	case strings.IndexByte(",().:{}/", c) >= 0, c == '-' && next == '-':
		// The Tokenizer takes // and any -- for comments, and :a for a placeholder.
		m.emit(Operator, m.pos+1)
	case c == 0:
		m.stray()
	default:
		m.emit(Operator, m.end(m.pos, plainMask, ""))
	}
}

// follows reports whether a token of the kind ends where the next one starts.
func (m *mysqlLexer) follows(kind TokenKind) bool {
	n := len(m.Tokens)
	return n > 0 && m.Tokens[n-1].Kind == kind && m.Tokens[n-1].End == m.pos
}

func (m *mysqlLexer) word() { m.emit(Word, m.end(m.pos, wordMask, "")) }

func (m *mysqlLexer) quotedEnd(i int) int {
	mask := plainMask
	if m.Mode.NoBackslashEscapes || m.Mode.ANSIQuotes && m.Text[i] == '"' {
		mask = noBackslashMask
	}
	if m.Text[i] == '`' && m.at(i+1) == '`' && m.at(i+2) != '`' {
		return i + 2 // an empty alias, which the Tokenizer refuses
	}
	return m.end(i, mask, "a quote is not closed")
}

// numberOrName reads what starts with a digit: 12, 1e3, 0x1f, 0b1, or a name such as 1st or 0xyz.
func (m *mysqlLexer) numberOrName() {
	digits := m.while(m.pos, isDigit)
	if !isNamePart(m.at(digits)) || m.exponent(digits) > digits {
		m.number()
		return
	}
	end := m.end(m.pos, wordMask, "")
	word := m.Text[m.pos:end]
	if len(word) > 2 && (word[:2] == "0x" && m.while(m.pos+2, isHex) == end || word[:2] == "0b" && strings.Trim(word[2:], "01") == "") {
		m.emit(BitString, end)
		return
	}
	m.emit(Word, end)
}

func (m *mysqlLexer) number() {
	end := m.end(m.pos, numberMask, "")
	if digits := m.exponent(end); digits > end {
		end = m.while(digits, isDigit)
	}
	m.emit(Number, end)
}

// variable reads @name, @'name', @@name, @@scope.name, or the host of 'user'@'host'.
func (m *mysqlLexer) variable() {
	start := m.pos + 1
	if m.at(start) == '@' {
		start++
	}
	end := m.while(start, func(c byte) bool { return isNamePart(c) || c == '.' })
	if c := m.at(end); (end == start || m.Text[end-1] == '.') && (c == '`' || c == '\'' || c == '"') {
		end = m.quotedEnd(end)
	}
	m.emit(VariableName, end)
}
