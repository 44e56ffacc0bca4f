package syntax

import "strings"

func (p *parser) expr() Expr { return p.exprAt(levelOr) }

// exprAt reads an expression whose operators bind at least as tightly as floor.
func (p *parser) exprAt(floor level) Expr {
	outer := p.enter()
	x := p.operatorsAfter(p.prefixed(), floor)
	p.leave(outer)
	return x
}

func (p *parser) operatorsAfter(x Expr, floor level) Expr {
	for at := p.infixLevel(); at >= floor; at = p.infixLevel() {
		p.deepen()
		x = p.infixed(x, at)
	}
	return x
}

// optionalExpr reads key and an expression, if key is there.
func (p *parser) optionalExpr(key string) Expr {
	if !p.accept(key) {
		return nil
	}
	return p.expr()
}

func (p *parser) prefixed() Expr {
	start := p.start()
	var op string
	at := levelUnary
	switch key := p.key; {
	case key == "":
		return p.primary()
	case key == "NOT":
		op, at = p.take(), levelNot
	case key == "-", key == "+", key == "~" && !p.postgres, key == "BINARY" && p.mysql:
		op = p.take()
	case key == "!" && p.mysql:
		p.next()
		op = "NOT"
	case p.postgres && p.atOtherOperator():
		op, at = p.operator(), levelOther+1
	default:
		return p.primary()
	}
	x := p.exprAt(at)
	return &Unary{p.from(start), op, x}
}

// atOtherOperator reports whether one of PostgreSQL's operators without a level of its own stands here.
func (p *parser) atOtherOperator() bool {
	if p.kind != Operator {
		return p.key == "OPERATOR" && p.peek(1) == "("
	}
	return strings.IndexByte(",().;[]:", p.key[0]) < 0 && p.key != "=>" && p.infix[p.key] == levelNone
}

var negatable = words("BETWEEN IN LIKE ILIKE SIMILAR GLOB REGEXP RLIKE MATCH")

// infixLevel returns the level of the infix or postfix operator that starts here, or levelNone.
func (p *parser) infixLevel() level {
	sequel := true
	switch p.key {
	case "", ",", ")", "FROM":
		return levelNone
	case "NOT":
		if next := p.peek(1); negatable[next] {
			return p.infix[next]
		} else if next == "NULL" && p.sqlite {
			return levelEqual
		}
	case "||":
		if p.mysql && p.src.Mode.PipesAsConcat {
			return levelConcat
		}
	case "AND", "OR", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "COLLATE":
		// At the end of a select item, PostgreSQL takes even these for an alias.
		sequel = !p.postgres || p.kindAt(p.i+1) != 0 && p.peek(1) != "," && p.peek(1) != "FROM"
	case "AT":
		sequel = p.peek(1) == "TIME" || p.peek(1) == "LOCAL"
	case "OPERATOR":
		sequel = p.peek(1) == "("
	case "SIMILAR":
		sequel = p.peek(1) == "TO"
	case "SOUNDS":
		sequel = p.peek(1) == "LIKE"
	case "MEMBER":
		sequel = p.peek(1) == "OF" || p.peek(1) == "("
	}
	if !sequel {
		return levelNone
	}
	at := p.infix[p.key]
	if at == levelNone && p.postgres && p.atOtherOperator() {
		return levelOther
	}
	return at
}

// infixed reads the operator that stands here, at its level, with x on its left.
func (p *parser) infixed(x Expr, at level) Expr {
	if at == levelOr || at == levelAnd {
		return p.logic(x, at)
	}
	start := x.Pos().Start
	not := p.accept("NOT")
	switch p.key {
	case "IS":
		return p.is(x, at)
	case "ISNULL":
		p.next()
		return &Unary{p.from(start), "IS NULL", x}
	case "NOTNULL", "NULL":
		p.next()
		return &Unary{p.from(start), "IS NOT NULL", x}
	case "BETWEEN":
		return p.between(x, not, at)
	case "IN":
		return p.in(x, not)
	case "COLLATE":
		p.next()
		name := p.nameFrom(p.label())
		return &Collate{p.from(start), x, name}
	case "::":
		p.next()
		name := p.typeName()
		return &Cast{p.from(start), x, name}
	case "AT":
		if p.acceptPhrase("AT LOCAL") {
			return &Unary{p.from(start), "AT LOCAL", x}
		}
	}
	return p.binary(x, not, at)
}

func (p *parser) logic(first Expr, at level) Expr {
	chain := &Logic{Op: "AND", Terms: append(make([]Expr, 0, 2), first)}
	if at == levelOr {
		chain.Op = "OR"
	}
	for p.infixLevel() == at {
		p.next()
		chain.Terms = append(chain.Terms, p.exprAt(at+1))
	}
	chain.Span = p.from(first.Pos().Start)
	return chain
}

// operator reads an operator and returns it as Binary.Op spells it.
func (p *parser) operator() string {
	switch op := p.take(); op {
	case "!=":
		return "<>"
	case "==":
		return "="
	case "MOD":
		return "%"
	case "RLIKE":
		return "REGEXP"
	case "MEMBER":
		p.accept("OF")
		return "MEMBER OF"
	case "SIMILAR":
		return op + " " + p.expectAny("TO")
	case "SOUNDS":
		return op + " " + p.expectAny("LIKE")
	case "AT":
		return op + " " + p.expectAny("TIME ZONE")
	case "OPERATOR":
		first := p.i
		p.expect("(")
		for p.peek(1) == "." {
			p.ident()
			p.next()
		}
		p.expectKind(Operator, "an operator")
		p.expect(")")
		return op + upperASCII(strings.ReplaceAll(p.spelled(first), " ", ""))
	default:
		return op
	}
}

func (p *parser) binary(left Expr, not bool, at level) Expr {
	matching := negatable[p.key]
	op := p.operator()
	if not {
		op = "NOT " + op
	}
	if p.atQuantifier() {
		return p.quantified(left, op)
	}
	b := &Binary{Op: op, Left: left}
	if p.mysql && at == levelAdd && p.key == "INTERVAL" {
		b.Right = p.operatorsAfter(p.interval(), at+1)
	} else {
		b.Right = p.exprAt(at + 1)
	}
	// MariaDB reads a LIKE b NOT IN (c) as a LIKE (b NOT IN (c)).
	for matching && p.src.Mode.MariaDB && p.key == "NOT" && p.infixLevel() != levelNone {
		outer := p.enter()
		b.Right = p.infixed(b.Right, p.infixLevel())
		p.leave(outer)
		p.deepen()
	}
	if matching && p.accept("ESCAPE") {
		b.Escape = p.exprAt(at + 1)
	}
	b.Span = p.from(left.Pos().Start)
	return b
}

func (p *parser) atQuantifier() bool {
	if p.key != "ANY" && p.key != "SOME" && p.key != "ALL" {
		return false
	}
	return p.postgres || p.mysql && p.opensQuery(p.i+1)
}

func (p *parser) quantified(x Expr, op string) Expr {
	q := &Quantified{Op: op, All: p.take() == "ALL", X: x}
	if p.opensQuery(p.i) {
		q.Query = p.subquery()
	} else {
		q.Array = p.parenExpr()
	}
	q.Span = p.from(x.Pos().Start)
	return q
}

// parenExpr reads an expression in parentheses that belong to the construct around it.
func (p *parser) parenExpr() Expr {
	p.expect("(")
	x := p.expr()
	p.expect(")")
	return x
}

func (p *parser) is(x Expr, at level) Expr {
	start := x.Pos().Start
	p.next()
	not := p.accept("NOT")
	distinct := !p.mysql && p.acceptPhrase("DISTINCT FROM")
	if !distinct && !p.sqlite {
		test := p.isTest()
		return &Unary{p.from(start), isOp(not, test), x}
	}
	right := p.exprAt(at + 1)
	if !distinct {
		// To SQLite, IS NULL and IS TRUE are IS with a constant on its right.
		if l, ok := Unparen(right).(*Literal); ok && l.Kind == NullLiteral {
			return &Unary{p.from(start), isOp(not, "NULL"), x}
		} else if ok && l.Kind == BoolLiteral {
			return &Unary{p.from(start), isOp(not, upperASCII(l.Value)), x}
		}
		not = !not
	}
	return &Binary{Span: p.from(start), Op: isOp(not, "DISTINCT FROM"), Left: x, Right: right}
}

func isOp(not bool, test string) string {
	if not {
		return "IS NOT " + test
	}
	return "IS " + test
}

// isTest reads what follows IS [NOT].
func (p *parser) isTest() string {
	if p.postgres && p.key != "NULL" {
		first := p.i
		if p.accept("JSON") {
			p.acceptAny("VALUE", "ARRAY", "OBJECT", "SCALAR")
			p.acceptAny("WITH UNIQUE KEYS", "WITH UNIQUE", "WITHOUT UNIQUE KEYS", "WITHOUT UNIQUE")
			return upperASCII(p.spelled(first))
		}
		if test := p.acceptAny("DOCUMENT", "NORMALIZED", "NFC NORMALIZED", "NFD NORMALIZED", "NFKC NORMALIZED", "NFKD NORMALIZED"); test != "" {
			return test
		}
	}
	return p.expectAny("NULL", "TRUE", "FALSE", "UNKNOWN")
}

func (p *parser) between(x Expr, not bool, at level) Expr {
	p.next()
	b := &Between{Not: not, X: x}
	b.Symmetric = p.postgres && p.acceptAny("SYMMETRIC", "ASYMMETRIC") == "SYMMETRIC"
	b.Low = p.exprAt(levelNot)
	p.expect("AND")
	if !p.mysql { // MySQL's BETWEEN nests to the right
		at++
	}
	b.High = p.exprAt(at)
	b.Span = p.from(x.Pos().Start)
	return b
}

func (p *parser) in(x Expr, not bool) Expr {
	p.next()
	in := &In{Not: not, X: x}
	switch {
	case p.opensQuery(p.i):
		in.Query = p.subquery()
	case p.sqlite && p.acceptPhrase("( )"):
	case p.sqlite && p.key != "(":
		name := p.name()
		if p.key == "(" {
			call := p.call(name)
			in.Table = &TableFunc{Span: call.Span, Calls: []*Call{call}}
		} else {
			in.Table = &TableName{Span: name.Span, Name: name}
		}
	default:
		in.List = parenList(p, p.expr)
	}
	in.Span = p.from(x.Pos().Start)
	return in
}
