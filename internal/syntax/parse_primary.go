package syntax

import (
	"slices"
	"strings"
)

// primary reads an operand.
func (p *parser) primary() Expr {
	switch p.kind {
	case Number:
		return p.numberLiteral()
	case String:
		if p.sqlite && p.peek(1) == "." {
			return p.named()
		}
		return p.stringLiteral()
	case BitString:
		return p.bitLiteral()
	case Placeholder:
		i, _ := slices.BinarySearchFunc(p.src.Params, p.start(), func(param *Param, start int) int { return param.Start - start })
		p.next()
		return p.indirection(p.src.Params[i])
	case VariableName:
		return p.variableOrAssignment()
	case Word:
		if x := p.keywordExpr(); x != nil {
			return x
		}
		return p.named()
	case QuotedName:
		return p.named()
	default:
		if p.key == "{" {
			return p.odbcEscape()
		}
		if p.key != "(" {
			p.expected("an expression")
		}
		return p.indirection(p.parenthesized())
	}
}

func (p *parser) literal(kind LiteralKind, value string) *Literal {
	p.next()
	return &Literal{p.tokens[p.i-1].Span, kind, value}
}

func (p *parser) numberLiteral() Expr {
	text := p.src.text(p.tokens[p.i].Span)
	if len(text) > 2 && text[0] == '0' && strings.IndexByte("xob", text[1]|0x20) >= 0 {
		return p.literal(OtherLiteral, text)
	}
	return p.literal(NumberLiteral, strings.ReplaceAll(text, "_", ""))
}

func (p *parser) stringLiteral() *Literal {
	start := p.start()
	value := p.stringValue()
	if p.mysql && p.kind == String {
		pieces := []string{value}
		for p.kind == String {
			pieces = append(pieces, p.stringValue())
		}
		value = strings.Join(pieces, "")
	}
	if p.upper[start] == 'N' {
		return p.otherLiteral(start)
	}
	return &Literal{p.from(start), StringLiteral, value}
}

func (p *parser) stringValue() string {
	t := p.expectKind(String, "a string")
	value, ok := p.src.decodeString(t)
	if !ok {
		p.src.fail(t.Start, "invalid escape in a string")
	}
	return value
}

func (p *parser) otherLiteral(start int) *Literal {
	return &Literal{p.from(start), OtherLiteral, p.src.Slice(p.from(start))}
}

func (p *parser) bitLiteral() Expr {
	text := p.src.text(p.tokens[p.i].Span)
	if p.postgres || text[0]|0x20 != 'x' && text[1] != 'x' {
		return p.literal(OtherLiteral, text)
	}
	value, ok := decodeHex(text)
	if !ok {
		p.src.fail(p.start(), "malformed hex string")
	}
	return p.literal(BytesLiteral, value)
}

func (p *parser) atIntroducer() bool {
	next := p.kindAt(p.i + 1)
	return (next == String || next == BitString) && strings.HasPrefix(p.key, "_") && mysqlCharsets[p.key[1:]]
}

// keywordExpr reads an operand that a keyword starts, or returns nil.
func (p *parser) keywordExpr() Expr {
	start := p.start()
	switch p.key {
	case "NULL":
		return p.literal(NullLiteral, "")
	case "TRUE", "FALSE":
		if !p.sqlite || p.peek(1) != "." && p.peek(1) != "(" {
			return p.literal(BoolLiteral, lowerASCII(p.key))
		}
	case "DEFAULT":
		if !p.sqlite && p.peek(1) != "(" {
			p.next()
			return &Default{p.from(start)}
		}
	case "CASE":
		return p.caseExpr()
	case "CAST":
		if p.peek(1) == "(" {
			return p.cast()
		}
	case "EXISTS":
		if p.peek(1) == "(" {
			p.next()
			query := p.subquery()
			return &Subquery{p.from(start), ExistsSubquery, query}
		}
	case "ROW":
		if !p.sqlite && p.peek(1) == "(" {
			return p.row()
		}
	}
	switch {
	case p.postgres:
		return p.postgresKeywordExpr()
	case p.mysql:
		return p.mysqlKeywordExpr()
	}
	return nil
}

func (p *parser) postgresKeywordExpr() Expr {
	start := p.start()
	switch {
	case p.accept("ARRAY"):
		if p.key == "[" {
			return p.array(start)
		}
		query := p.subquery()
		return &Subquery{p.from(start), ArraySubquery, query}
	case p.acceptPhrase("COLLATION FOR"):
		call := p.keywordCall(start, "pg_collation_for")
		call.Args = []Expr{p.parenExpr()}
		call.End = p.end
		return call
	}
	return nil
}

func (p *parser) mysqlKeywordExpr() Expr {
	start := p.start()
	switch {
	case p.key == "INTERVAL":
		return p.leadingInterval()
	case p.key == "MATCH":
		return p.matchAgainst()
	case p.key == "CONVERT":
		return p.convert()
	case p.acceptPhrase("NEXT VALUE FOR"):
		return p.sequenceValue(start, "nextval")
	case p.acceptPhrase("PREVIOUS VALUE FOR"):
		return p.sequenceValue(start, "lastval")
	case p.atIntroducer():
		p.next()
		p.primary()
		return p.otherLiteral(start)
	}
	return nil
}

// named reads a column, t.*, a call or a typed literal.
func (p *parser) named() Expr {
	role := p.roles[p.key]
	if role&reserved != 0 && role&niladic == 0 && (role&callable == 0 || p.peek(1) != "(") {
		p.expected("an expression")
	}
	if role&reserved == 0 && p.atTypedLiteral() {
		return p.typedLiteral()
	}
	name := p.nameFrom(p.label())
	switch {
	case p.key == "(":
		return p.call(name)
	case role&niladic != 0 && len(name.Parts) == 1:
		return newCall(name)
	case p.acceptPhrase(". *"):
		return &Star{p.from(name.Start), name}
	}
	return p.indirection(&Column{name.Span, name})
}

// indirection reads PostgreSQL's subscripts and fields after x.
func (p *parser) indirection(x Expr) Expr {
	for p.atSelector() {
		p.deepen()
		selector := p.selector()
		selector.Start = x.Pos().Start
		selector.Children = append([]Expr{x}, selector.Children...)
		x = selector
	}
	return x
}

func (p *parser) atSelector() bool { return p.postgres && (p.key == "[" || p.key == ".") }

// selector reads [i], [i:j], .field or .*.
func (p *parser) selector() *Other {
	start := p.start()
	selector := &Other{What: "SUBSCRIPT"}
	switch {
	case p.acceptPhrase(". *"):
		selector.What = "ROW EXPANSION"
	case p.accept("."):
		selector.What = "FIELD SELECTION"
		p.label()
	default:
		p.expect("[")
		if p.key != ":" {
			selector.Children = append(selector.Children, p.expr())
		}
		if p.accept(":") && p.key != "]" {
			selector.Children = append(selector.Children, p.expr())
		}
		p.expect("]")
	}
	selector.Span = p.from(start)
	return selector
}

// parenthesized reads (query), (x) or (x, y).
func (p *parser) parenthesized() Expr {
	start := p.start()
	if p.opensQuery(p.i) {
		query := p.subquery()
		return &Subquery{p.from(start), ScalarSubquery, query}
	}
	items := parenList(p, p.expr)
	if len(items) == 1 {
		return &Paren{p.from(start), items[0]}
	}
	return &Row{p.from(start), items}
}

// row reads [ROW] (x, …), which may be empty.
func (p *parser) row() *Row {
	start := p.start()
	p.accept("ROW")
	if p.acceptPhrase("( )") {
		return &Row{Span: p.from(start)}
	}
	items := parenList(p, p.expr)
	return &Row{p.from(start), items}
}

// array reads the brackets of ARRAY[…]. Those of inner arrays need no keyword.
func (p *parser) array(start int) Expr {
	defer p.leave(p.enter())
	p.expect("[")
	var items []Expr
	if p.key != "]" {
		items = list(p, func() Expr {
			if p.key == "[" {
				return p.array(p.start())
			}
			return p.expr()
		})
	}
	p.expect("]")
	return &Array{p.from(start), items}
}

func (p *parser) caseExpr() Expr {
	start := p.start()
	p.next()
	c := &Case{}
	if p.key != "WHEN" {
		c.Operand = p.expr()
	}
	p.expect("WHEN")
	for more := true; more; more = p.accept("WHEN") {
		cond := p.expr()
		p.expect("THEN")
		c.Whens = append(c.Whens, When{cond, p.expr()})
	}
	c.Else = p.optionalExpr("ELSE")
	p.expect("END")
	c.Span = p.from(start)
	return c
}

func (p *parser) cast() Expr {
	start := p.start()
	p.seek(p.i + 2)
	x := p.expr()
	if p.mysql && p.acceptPhrase("AT TIME ZONE") {
		p.accept("INTERVAL")
		zone := p.stringLiteral()
		x = &Binary{Span: p.from(x.Pos().Start), Op: "AT TIME ZONE", Left: x, Right: zone}
	}
	p.expect("AS")
	name := p.castType()
	p.expect(")")
	return &Cast{p.from(start), x, name}
}
