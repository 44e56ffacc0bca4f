package syntax

// typeName reads a type and returns it as Cast.Type spells it.
func (p *parser) typeName() string {
	first := p.i
	switch {
	case p.postgres:
		p.postgresType()
		p.arrayBounds()
	case p.mysql:
		p.mysqlType()
	default:
		for p.isName(p.i, reserved) && (p.key != "GENERATED" || p.peek(1) != "ALWAYS") {
			p.next()
		}
		p.typeModifiers()
	}
	return p.spelled(first)
}

// typeModifiers reads (10, 2) or ('a', 'b') if it is there. Only constants and names are allowed.
func (p *parser) typeModifiers() {
	if !p.accept("(") {
		return
	}
	for more := true; more; more = p.accept(",") {
		p.acceptAny("-", "+")
		if p.mysql && p.atIntroducer() {
			p.next()
		}
		if p.kind != Number && p.kind != String && p.kind != BitString && !p.atName() {
			p.expected("a type's size")
		}
		p.next()
	}
	p.expect(")")
}

func (p *parser) postgresType() {
	switch p.acceptAny("DOUBLE PRECISION", "NATIONAL CHARACTER", "NATIONAL CHAR", "CHARACTER", "CHAR", "NCHAR", "BIT",
		"TIMESTAMP", "TIME", "INTERVAL") {
	case "":
		if !p.atName() && p.roles[p.key]&(callable|niladic) != callable {
			p.expected("a type")
		}
		p.nameFrom(p.label())
		p.typeModifiers()
	case "TIMESTAMP", "TIME":
		p.typeModifiers()
		p.acceptAny("WITH TIME ZONE", "WITHOUT TIME ZONE")
	case "INTERVAL":
		p.typeModifiers()
		p.intervalFields()
	default:
		p.accept("VARYING")
		p.typeModifiers()
	}
}

func (p *parser) intervalFields() {
	fields := []string{"YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"}
	if p.acceptAny(fields...) == "" {
		return
	}
	if p.accept("TO") {
		p.expectAny(fields...)
	}
	p.typeModifiers()
}

func (p *parser) arrayBounds() {
	p.accept("ARRAY")
	for p.accept("[") {
		if p.kind == Number {
			p.next()
		}
		p.expect("]")
	}
}

var mysqlTypeWords = words(`UNSIGNED SIGNED ZEROFILL INTEGER INT PRECISION VARYING BINARY ASCII UNICODE BYTE ARRAY
	CHAR CHARACTER VARCHAR VARBINARY`)

// mysqlType reads a type up to its character set.
func (p *parser) mysqlType() {
	p.expectKind(Word, "a type")
	for {
		switch {
		case p.key == "(":
			p.typeModifiers()
		case mysqlTypeWords[p.key] && p.peek(1) != "SET":
			p.next()
		default:
			return
		}
	}
}

// castType reads a type, with the character set and collation that MySQL allows after it.
func (p *parser) castType() string {
	if !p.mysql {
		return p.typeName()
	}
	first := p.i
	p.mysqlType()
	for p.acceptAny("CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE") != "" {
		p.label()
		p.accept("BINARY")
	}
	return p.spelled(first)
}

// typeSequels gives, for the first word of each of PostgreSQL's longer type names, the words that may come second.
var typeSequels = map[string]wordSet{
	"DOUBLE": words("PRECISION"), "NATIONAL": words("CHARACTER CHAR"),
	"CHARACTER": words("VARYING"), "CHAR": words("VARYING"), "NCHAR": words("VARYING"), "BIT": words("VARYING"),
}

// atTypedLiteral reports whether a type and then a string start here, as in DATE '2025-01-01'.
func (p *parser) atTypedLiteral() bool {
	if !p.postgres {
		return p.mysql && p.kindAt(p.i+1) == String && (p.key == "DATE" || p.key == "TIME" || p.key == "TIMESTAMP")
	}
	i := p.i + 1
	if p.kindAt(i) == Word && typeSequels[p.key][p.keyAt(i)] {
		return true
	}
	for p.keyAt(i) == "." {
		i += 2
	}
	if p.keyAt(i) == "(" {
		for i++; p.kindAt(i) == Number || p.keyAt(i) == ","; {
			i++
		}
		if p.keyAt(i) != ")" {
			return false
		}
		i++
	}
	zoned := (p.key == "TIME" || p.key == "TIMESTAMP") && p.keyAt(i+1) == "TIME" && p.keyAt(i+2) == "ZONE" &&
		(p.keyAt(i) == "WITH" || p.keyAt(i) == "WITHOUT")
	return zoned || p.kindAt(i) == String
}

func (p *parser) typedLiteral() Expr {
	start, first, interval := p.start(), p.i, p.key == "INTERVAL"
	if p.postgres {
		p.postgresType()
	} else {
		p.next()
	}
	cast := &Cast{Type: p.spelled(first)}
	if p.kind != String {
		p.expected("a string")
	}
	cast.X = p.stringLiteral()
	if fields := p.i; interval {
		if p.intervalFields(); p.i > fields {
			cast.Type += " " + p.spelled(fields)
		}
	}
	cast.Span = p.from(start)
	return cast
}
