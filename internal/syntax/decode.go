package syntax

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/federate/federate/internal/sqltype"
)

// postgresNameBytes is the length to which PostgreSQL cuts a name.
const postgresNameBytes = 63

// The engines fold only ASCII letters. Folding no others also keeps every offset.
func upperASCII(s string) string { return flipCase(s, 'a') }
func lowerASCII(s string) string { return flipCase(s, 'A') }

func flipCase(s string, first byte) string {
	for i := range len(s) {
		if s[i]-first < 26 {
			var b strings.Builder
			b.Grow(len(s))
			b.WriteString(s[:i])
			for _, c := range []byte(s[i:]) {
				if c-first < 26 {
					c ^= 0x20
				}
				b.WriteByte(c)
			}
			return b.String()
		}
	}
	return s
}

// decodeName returns the name that a Word, QuotedName or String spells, and whether its escapes are valid.
func (s *Source) decodeName(t Token) (string, bool) {
	name, ok := s.text(t.Span), true
	postgres := s.Mode.Engine == sqltype.Postgres
	switch {
	case t.Kind == String, t.Kind == QuotedName && postgres && name[0] != '"':
		name, ok = s.decodeString(t)
	case t.Kind == QuotedName:
		name = unquote(name)
	case postgres:
		name = lowerASCII(name)
	}
	if postgres && len(name) > postgresNameBytes {
		n := postgresNameBytes
		for n > 0 && !utf8.RuneStart(name[n]) {
			n--
		}
		name = name[:n]
	}
	return name, ok
}

// unquote strips the quotes from text that has no escapes but doubled quotes.
func unquote(text string) string {
	body := text[1 : len(text)-1]
	if text[0] == '[' || strings.IndexByte(body, text[0]) < 0 {
		return body
	}
	return strings.ReplaceAll(body, text[:1]+text[:1], text[:1])
}

// decodeString returns the value of a String token, and whether its escapes are valid.
func (s *Source) decodeString(t Token) (string, bool) {
	text := s.text(t.Span)
	if s.Mode.Engine == sqltype.Postgres {
		return s.decodePostgres(text)
	}
	text = strings.TrimLeft(text, "nN")
	if s.Mode.Engine == sqltype.SQLite || s.Mode.NoBackslashEscapes {
		return unquote(text), true
	}
	return unescape(text, mysqlEscape)
}

// An escapeFunc writes what the text after a backslash stands for, and returns how much of it it used, or 0.
type escapeFunc func(b *strings.Builder, rest string) int

// unescape decodes quoted text that has backslash escapes.
func unescape(text string, escape escapeFunc) (string, bool) {
	if strings.IndexByte(text, '\\') < 0 {
		return unquote(text), true
	}
	var b strings.Builder
	body := text[1 : len(text)-1]
	for i := 0; i < len(body); i++ {
		switch c := body[i]; c {
		case '\\':
			n := escape(&b, body[i+1:])
			if n == 0 {
				return "", false
			}
			i += n
		case text[0]:
			b.WriteByte(c)
			i++
		default:
			b.WriteByte(c)
		}
	}
	return b.String(), true
}

func mysqlEscape(b *strings.Builder, rest string) int {
	c := rest[0]
	if i := strings.IndexByte("0bnrtZ", c); i >= 0 {
		c = "\x00\b\n\r\t\x1a"[i]
	} else if c == '%' || c == '_' {
		b.WriteByte('\\') // left for LIKE
	}
	b.WriteByte(c)
	return 1
}

func (s *Source) decodePostgres(text string) (string, bool) {
	if text[0] == '$' {
		tag := strings.IndexByte(text[1:], '$') + 2
		return text[tag : len(text)-tag], true
	}
	prefix := text[0] | 0x20
	backslashes := prefix == 'e' || prefix != 'u' && s.Mode.BackslashEscapes
	l := lexer{Source: &Source{Text: text}}
	var pieces strings.Builder
	var value string
	end := 0
	for start := strings.IndexAny(text, `'"`); start >= 0; start = l.continuation(end) {
		end = l.quoted(start, backslashes)
		if !backslashes {
			value = unquote(text[start:end])
		} else if piece, ok := unescape(text[start:end], postgresEscape); ok {
			value = piece
		} else {
			return "", false
		}
		if end < len(text) || pieces.Len() > 0 {
			pieces.WriteString(value)
			value = pieces.String()
		}
	}
	switch {
	case prefix != 'u':
		return value, true
	case end < len(text):
		return unescapeUnicode(value, text[len(text)-2:len(text)-1])
	}
	return unescapeUnicode(value, `\`)
}

func postgresEscape(b *strings.Builder, rest string) int {
	c := rest[0]
	switch {
	case c == 'u' || c == 'U':
		return writeCodePoint(b, rest, `\`, func(s string) (int, int) {
			if strings.HasPrefix(s, "U") {
				return 1, 9
			}
			if strings.HasPrefix(s, "u") {
				return 1, 5
			}
			return 0, 0
		})
	case c == 'x' && len(rest) > 1 && isHex(rest[1]):
		return 1 + writeByteCode(b, rest[1:], 16, 2)
	case '0' <= c && c <= '7':
		return writeByteCode(b, rest, 8, 3)
	}
	if i := strings.IndexByte("bfnrt", c); i >= 0 {
		c = "\b\f\n\r\t"[i]
	}
	b.WriteByte(c)
	return 1
}

// writeByteCode writes the byte that up to width leading digits of s spell, and returns their number.
func writeByteCode(b *strings.Builder, s string, base, width int) int {
	for n := min(width, len(s)); ; n-- {
		if code, err := strconv.ParseUint(s[:n], base, 16); err == nil {
			b.WriteByte(byte(code & 0xff))
			return n
		}
	}
}

// writeCodePoint writes the character whose hex code s starts with, and returns the length used, or 0.
// digits locates a code's digits. A surrogate takes its other half from the escape that follows.
func writeCodePoint(b *strings.Builder, s, escape string, digits func(string) (from, to int)) int {
	read := func(s string) (rune, int) {
		from, to := digits(s)
		if to > len(s) {
			return -1, 0
		}
		code, err := strconv.ParseUint(s[from:to], 16, 31)
		if err != nil {
			return -1, 0
		}
		return rune(code), to
	}
	r, n := read(s)
	if utf16.IsSurrogate(r) && strings.HasPrefix(s[n:], escape) {
		low, m := read(s[n+1:])
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			return 0
		}
		n += 1 + m
	}
	if r == 0 || !utf8.ValidRune(r) {
		return 0
	}
	b.WriteRune(r)
	return n
}

// unescapeUnicode decodes the escapes of U&'…'.
func unescapeUnicode(value, escape string) (string, bool) {
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(value, escape)
		b.WriteString(before)
		if !found {
			return b.String(), true
		}
		n := 1
		if strings.HasPrefix(rest, escape) {
			b.WriteString(escape)
		} else if n = writeCodePoint(&b, rest, escape, unicodeDigits); n == 0 {
			return "", false
		}
		value = rest[n:]
	}
}

func unicodeDigits(s string) (from, to int) {
	if strings.HasPrefix(s, "+") {
		return 1, 7
	}
	return 0, 4
}

// decodeHex returns the bytes of X'…' or 0x….
func decodeHex(text string) (string, bool) {
	digits := strings.TrimSuffix(text[2:], "'")
	if text[0] == '0' && len(digits)%2 == 1 {
		digits = "0" + digits
	}
	value, err := hex.DecodeString(digits)
	return string(value), err == nil
}
