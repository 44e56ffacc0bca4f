package syntax

import "strings"

func (l *lexer) postgres() {
	l.rejectNUL()
	start := l.pos
	if !l.postgresTokens(l.Mode.QuestionMarks) {
		l.pos, l.Tokens, l.Params, l.NumArgs = start, l.Tokens[:0], nil, 0
		l.postgresTokens(false)
	}
}

// postgresTokens reads the text. It gives up if it took a ? for a placeholder and then meets a $n.
func (l *lexer) postgresTokens(questionMarks bool) bool {
	for l.pos = l.postgresBlank(l.pos); l.pos < len(l.Text); l.pos = l.postgresBlank(l.pos) {
		switch c, next := l.Text[l.pos], l.at(l.pos+1); {
		case isNameStart(c):
			l.postgresWord()
		case isDigit(c), c == '.' && isDigit(next):
			l.number("xXoObB")
		case c == ':' && (next == ':' || next == '='):
			l.emit(Operator, l.pos+2)
		case strings.IndexByte(",().;[]:", c) >= 0:
			l.emit(Operator, l.pos+1)
		case c == '\'':
			l.emit(String, l.postgresString(l.pos, l.Mode.BackslashEscapes))
		case c == '"':
			l.emit(QuotedName, l.quoted(l.pos, false))
		case c == '$' && isDigit(next):
			if questionMarks && len(l.Params) > 0 {
				return false
			}
			questionMarks = false
			l.numberedParam()
		case c == '$':
			l.dollarQuoted()
		case c == '?' && questionMarks:
			l.emitParam(l.pos+1, len(l.Params), "")
		default:
			l.postgresOperator(questionMarks)
		}
	}
	return true
}

// postgresBlank returns the end of the spaces and comments from i.
func (l *lexer) postgresBlank(i int) int {
	for {
		switch c := l.at(i); {
		case isSpace(c):
			i++
		case c == '-' && l.at(i+1) == '-':
			i = l.until(i, "\n\r")
		case c == '/' && l.at(i+1) == '*':
			i = l.nestedComment(i, MaxText)
		default:
			return i
		}
	}
}

// postgresWord reads a word, or quoted text with a prefix.
func (l *lexer) postgresWord() {
	prefix, next := l.Text[l.pos]|0x20, l.at(l.pos+1)
	switch {
	case next == '\'' && (prefix == 'e' || prefix == 'n'):
		l.emit(String, l.postgresString(l.pos+1, prefix == 'e' || l.Mode.BackslashEscapes))
	case next == '\'' && (prefix == 'b' || prefix == 'x'):
		l.emit(BitString, l.postgresString(l.pos+1, false))
	case next == '&' && prefix == 'u' && l.at(l.pos+2) == '\'':
		l.emit(String, l.unicodeEscapeClause(l.postgresString(l.pos+2, false)))
	case next == '&' && prefix == 'u' && l.at(l.pos+2) == '"':
		l.emit(QuotedName, l.unicodeEscapeClause(l.quoted(l.pos+2, false)))
	default:
		l.emit(Word, l.while(l.pos, isNamePart))
	}
}

// postgresString returns the end of the string that opens at i, with the pieces that continue it.
func (l *lexer) postgresString(i int, backslashes bool) int {
	for {
		end := l.quoted(i, backslashes)
		if i = l.continuation(end); i < 0 {
			return end
		}
	}
}

// continuation returns the quote that continues, on a later line, a string that ended at i, or -1.
func (l *lexer) continuation(i int) int {
	for newline := false; ; {
		switch c := l.at(i); {
		case isSpace(c):
			newline = newline || c == '\n' || c == '\r'
			i++
		case c == '-' && l.at(i+1) == '-':
			i = l.until(i, "\n\r")
		case c == '\'' && newline:
			return i
		default:
			return -1
		}
	}
}

// unicodeEscapeClause extends a U& token that ends at end over its UESCAPE 'c', if it has one.
func (l *lexer) unicodeEscapeClause(end int) int {
	word := l.postgresBlank(end)
	wordEnd := l.while(word, isNamePart)
	if upperASCII(l.Text[word:wordEnd]) != "UESCAPE" {
		return end
	}
	quote := l.postgresBlank(wordEnd)
	if l.at(quote) != '\'' || l.at(quote+1) == '\'' || l.at(quote+2) != '\'' {
		l.fail(word, "UESCAPE needs one character in quotes")
	}
	return quote + 3
}

func (l *lexer) dollarQuoted() {
	tagEnd := l.while(l.pos+1, func(c byte) bool { return c != '$' && isNamePart(c) })
	if l.at(tagEnd) != '$' {
		l.stray()
	}
	l.emit(String, l.past(tagEnd+1, l.Text[l.pos:tagEnd+1], "a dollar quote"))
}

// postgresOperator reads a run of operator characters. Trailing signs are operators of their own, as in a=-1,
// unless the run has a character that standard SQL's operators lack.
func (l *lexer) postgresOperator(questionMarks bool) {
	end := l.pos
	for ; strings.IndexByte("+-*/<>=~!@#%^&|`?", l.at(end)) >= 0; end++ {
		c, next := l.Text[end], l.at(end+1)
		if c == '-' && next == '-' || c == '/' && next == '*' || c == '?' && questionMarks {
			break
		}
	}
	if end == l.pos {
		l.stray()
	}
	run := l.Text[l.pos:end]
	if len(run) > 1 && !strings.ContainsAny(run, "~!@#%^&|`?") {
		run = run[:max(1, len(strings.TrimRight(run, "+-")))]
	}
	l.emit(Operator, l.pos+len(run))
	for l.pos < end {
		l.emit(Operator, l.pos+1)
	}
}
