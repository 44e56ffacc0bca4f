package syntax

import "strings"

// isName reports whether token i can be a name, given the roles that rule a word out.
func (p *parser) isName(i int, barred role) bool {
	switch p.kindAt(i) {
	case Word:
		return p.roles[p.keyAt(i)]&barred == 0
	case String:
		return p.sqlite
	default:
		return p.kindAt(i) == QuotedName
	}
}

func (p *parser) atName() bool { return p.isName(p.i, reserved) }

func (p *parser) ident() Ident {
	if !p.atName() {
		p.expected("a name")
	}
	return p.label()
}

// label reads a name in a place where a reserved word or a string can be nothing else.
func (p *parser) label() Ident {
	if p.kind != Word && p.kind != QuotedName && p.kind != String {
		p.expected("a name")
	}
	t := p.tokens[p.i]
	name, ok := p.src.decodeName(t)
	if !ok {
		p.src.fail(t.Start, "invalid escape in a name")
	}
	p.next()
	return Ident{t.Span, name, t.Kind != Word}
}

func (p *parser) name() Name { return p.nameFrom(p.ident()) }

// nameFrom reads the rest of a dotted name. It stops before .*.
func (p *parser) nameFrom(first Ident) Name {
	if cap(p.idents)-len(p.idents) < 2 {
		p.idents = make([]Ident, 0, min(2*cap(p.idents)+6, 256))
	}
	parts := append(p.idents[len(p.idents):], first)
	for p.key == "." && p.peek(1) != "*" {
		p.next()
		parts = append(parts, p.label())
	}
	p.idents = p.idents[:min(len(p.idents)+len(parts), cap(p.idents))]
	return Name{p.from(first.Start), parts[:len(parts):len(parts)]}
}

// optionalIdents reads (a, b) if it is there.
func (p *parser) optionalIdents() []Ident {
	if p.key != "(" {
		return nil
	}
	return parenList(p, p.ident)
}

// atBareAlias reports whether an alias without AS stands here.
func (p *parser) atBareAlias(barred role) bool {
	return p.isName(p.i, barred) && (p.key != "WINDOW" || p.peek(2) != "AS")
}

// aliasName reads [AS] name if it is there.
func (p *parser) aliasName() Alias {
	start := p.start()
	if !p.accept("AS") && !p.atBareAlias(noTableAlias) {
		return Alias{}
	}
	name := p.ident()
	return Alias{Span: p.from(start), Name: name}
}

// alias reads [AS] name [(columns)] if it is there.
func (p *parser) alias() Alias {
	alias := p.aliasName()
	if !alias.Empty() && !p.sqlite {
		alias.Columns = p.optionalIdents()
		alias.End = p.end
	}
	return alias
}

// spelled returns the tokens read since token i, with words in lower case and each gap as one space.
func (p *parser) spelled(i int) string {
	spell := func(t Token) string {
		if t.Kind == Word {
			return lowerASCII(p.src.text(t.Span))
		}
		return p.src.text(t.Span)
	}
	if p.i == i+1 {
		return spell(p.tokens[i])
	}
	var b strings.Builder
	for j := i; j < p.i; j++ {
		if j > i && p.tokens[j-1].End < p.tokens[j].Start {
			b.WriteByte(' ')
		}
		b.WriteString(spell(p.tokens[j]))
	}
	return b.String()
}
