package syntax

import "strings"

// This file holds the operands that only MySQL has.

func (p *parser) variable() *Variable {
	t := p.expectKind(VariableName, "a variable")
	name, system := strings.CutPrefix(p.src.text(t.Span)[1:], "@")
	if quote := strings.IndexAny(name, "`'\""); quote >= 0 {
		name = name[:quote] + unquote(name[quote:])
	}
	return &Variable{t.Span, name, system}
}

// variableOrAssignment reads @x, or @x := value, whose value takes in all that follows.
func (p *parser) variableOrAssignment() Expr {
	v := p.variable()
	if !p.accept(":=") {
		return v
	}
	value := p.expr()
	return &Binary{Span: p.from(v.Start), Op: ":=", Left: v, Right: value}
}

// interval reads INTERVAL x unit, or the function INTERVAL(x, y, …).
func (p *parser) interval() Expr {
	defer p.leave(p.enter())
	keyword := p.label()
	x := p.prefixed()
	if row, ok := x.(*Row); ok {
		call := newCall(Name{keyword.Span, []Ident{keyword}})
		call.Args, call.End = row.Items, p.end
		return call
	}
	x = p.operatorsAfter(x, levelOr)
	if !mysqlIntervalUnits[p.key] {
		p.expected("a unit of time")
	}
	p.next()
	return &Other{p.from(keyword.Start), "INTERVAL", []Expr{x}}
}

// leadingInterval reads an interval that does not follow + or -. In INTERVAL 1 DAY + x, the server takes
// all up to the next AND or OR for x, comparisons too.
func (p *parser) leadingInterval() Expr {
	interval := p.interval()
	if _, ok := interval.(*Other); !ok || !p.accept("+") {
		return interval
	}
	x := p.exprAt(levelNot)
	return &Binary{Span: p.from(interval.Pos().Start), Op: "+", Left: interval, Right: x}
}

func (p *parser) matchAgainst() Expr {
	start := p.start()
	p.next()
	var operands []Expr
	if p.key == "(" {
		operands = parenList(p, p.column)
	} else {
		operands = list(p, p.column)
	}
	p.expectAny("AGAINST (")
	operands = append(operands, p.exprAt(levelOther))
	p.acceptAny("IN NATURAL LANGUAGE MODE", "IN BOOLEAN MODE")
	p.acceptPhrase("WITH QUERY EXPANSION")
	p.expect(")")
	return &Other{p.from(start), "MATCH AGAINST", operands}
}

func (p *parser) column() Expr {
	name := p.name()
	return &Column{name.Span, name}
}

// convert reads CONVERT(x, type) or CONVERT(x USING charset).
func (p *parser) convert() Expr {
	name := p.nameFrom(p.label())
	p.expect("(")
	x := p.expr()
	if p.expectAny(",", "USING") == "," {
		target := p.castType()
		p.expect(")")
		return &Cast{p.from(name.Start), x, target}
	}
	p.label()
	p.expect(")")
	call := newCall(name)
	call.Args, call.Keywords, call.End = []Expr{x}, true, p.end
	return call
}

func (p *parser) sequenceValue(start int, function string) Expr {
	call := p.keywordCall(start, function)
	sequence := p.name()
	call.Sequence, call.End = &sequence, p.end
	return call
}

// odbcEscape reads {d '2025-01-01'} or {fn f(x)}.
func (p *parser) odbcEscape() Expr {
	start := p.start()
	p.next()
	p.ident()
	x := p.expr()
	p.expect("}")
	return &Other{p.from(start), "ODBC ESCAPE", []Expr{x}}
}
