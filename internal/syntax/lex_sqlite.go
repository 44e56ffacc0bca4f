package syntax

import "strings"

func (l *lexer) sqlite() {
	l.rejectNUL()
	named := map[string]int{}
	for l.pos < len(l.Text) {
		switch c, next := l.Text[l.pos], l.at(l.pos+1); {
		case isSpace(c):
			l.pos++
		case c == byteOrderMark[0] && l.has(byteOrderMark):
			l.pos += len(byteOrderMark)
		case c|0x20 == 'x' && next == '\'':
			l.emit(BitString, l.past(l.pos+2, "'", "a quote"))
		case isNameStart(c):
			l.emit(Word, l.while(l.pos, isNamePart))
		case isDigit(c), c == '.' && isDigit(next):
			l.number("xX")
		case c == '\'':
			l.emit(String, l.quoted(l.pos, false))
		case c == '"', c == '`':
			l.emit(QuotedName, l.quoted(l.pos, false))
		case c == '[':
			l.emit(QuotedName, l.past(l.pos, "]", "a bracket"))
		case c == '-' && next == '-':
			l.pos = l.until(l.pos, "\n")
		case c == '/' && next == '*':
			l.sqliteComment()
		case c == '?' && isDigit(next):
			l.numberedParam()
		case c == '?':
			l.emitParam(l.pos+1, l.NumArgs, "")
		case c == ':', c == '@', c == '$', c == '#':
			l.namedParam(named)
		default:
			l.sqliteOperator()
		}
	}
}

// sqliteComment skips a block comment. The end of the text closes one, so Slice must hide that kind.
func (l *lexer) sqliteComment() {
	if n := strings.Index(l.Text[l.pos+2:], "*/"); n >= 0 {
		l.pos += n + 4
		return
	}
	l.blanks = append(l.blanks, Span{l.pos, len(l.Text)})
	l.pos = len(l.Text)
}

// namedParam reads a named placeholder, with the :: and (…) that SQLite allows for Tcl.
// A name takes the next number when it is first seen; its prefix is part of it.
func (l *lexer) namedParam(named map[string]int) {
	end := l.while(l.pos+1, isNamePart)
	for l.at(end) == ':' && l.at(end+1) == ':' {
		end = l.while(end+2, isNamePart)
	}
	if end == l.pos+1 {
		l.stray()
	}
	if l.at(end) == '(' {
		if end = l.until(end, ") \t\n\f\r"); l.at(end) != ')' {
			l.fail(l.pos, "a placeholder's parenthesis is not closed")
		}
		end++
	}
	text := l.Text[l.pos:end]
	index, seen := named[text]
	if !seen {
		index = l.NumArgs
		named[text] = index
	}
	l.emitParam(end, index, text[1:])
}

func (l *lexer) sqliteOperator() {
	if strings.IndexByte(",().;+*/%&~", l.Text[l.pos]) >= 0 {
		l.emit(Operator, l.pos+1)
		return
	}
	for _, op := range [...]string{"==", "=", "->>", "->", "-", "<=", "<>", "<<", "<", ">=", ">>", ">", "!=", "||", "|"} {
		if l.has(op) {
			l.emit(Operator, l.pos+len(op))
			return
		}
	}
	l.stray()
}
