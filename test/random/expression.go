package random

import (
	"fmt"
	"strconv"
	"strings"
)

// expression returns one that is built on a column of s, so that an aggregate of it belongs to s.
func (g *generator) expression(s *scope) value {
	defer g.enter("expression")()
	return g.grow(s, g.column(s.columns))
}

// expressionWhere is like expression, but its result passes a test. It fails if no column does.
func (g *generator) expressionWhere(s *scope, wanted func(value) bool) (value, bool) {
	defer g.enter("expression")()
	columns := filter(s.columns, wanted)
	if len(columns) == 0 {
		return value{}, false
	}
	c := g.column(columns)
	if v := g.grow(s, c); wanted(v) {
		return v, true
	}
	return c, true
}

// ofKind returns a value of a kind: an expression if possible, or else a constant.
func (g *generator) ofKind(s *scope, k kind) value {
	if v, ok := g.expressionWhere(s, func(v value) bool { return v.kind == k }); ok {
		return v
	}
	if k.class == text || k.class == enum || k.class == ratio {
		// A literal would bring a collation or type of its own.
		return value{sql: g.nothing(k), kind: k, bare: true}
	}
	return value{sql: g.typedLiteral(k.class, g.sample(k.class, g.span)), kind: k, bare: true}
}

func (g *generator) nothing(k kind) string {
	if k.collation == padded {
		return "CAST(NULL AS bpchar)"
	}
	return g.typedLiteral(k.class, null)
}

// companion returns a value that can share a CASE or COALESCE with one of a kind.
func (g *generator) companion(s *scope, k kind) string {
	if g.chance(50) {
		if v, ok := g.expressionWhere(s, func(v value) bool { return v.kind == k && !v.fixed() }); ok {
			return v.sql
		}
	}
	sample := g.sample(k.class, g.span)
	if k.class == text {
		return g.flavour.literal(text, sample)
	}
	return g.typedLiteral(k.class, sample)
}

// constant returns a literal or a placeholder to compare with a value of a class.
func (g *generator) constant(c class) string {
	sample := g.sample(c, g.span)
	switch g.weighted(60, when(g.literal == 0 && c != ratio, 35), 2, when(c == integer, 4), when(c == integer, 3)) {
	case 1:
		return g.bind(g.argument(c, sample, g.chance(50)))
	case 2:
		return null
	case 3:
		return sample + pick(g.tape, ".0", ".5")
	case 4:
		return g.flavour.literal(text, sample)
	}
	return g.flavour.literal(c, sample)
}

// computed returns the result of a function that keeps its argument's kind. In SQLite, that leaves out the collation.
func (g *generator) computed(k kind, format string, args ...any) value {
	if g.sqlite() && k.class == text {
		k = g.plainText()
	}
	return value{sql: fmt.Sprintf(format, args...), kind: k}
}

// grow returns v, or an expression of it.
func (g *generator) grow(s *scope, v value) value {
	defer g.enter("grow")()
	// MySQL's functions make text of an enum, and pick the digits of the other two by the plan.
	if v.fixed() || v.class == ratio || g.mysql() && (v.class == enum || v.class == single) || !g.chance(28) {
		return v
	}
	switch g.weighted(3, 2, 1, when(!g.sqlite(), 1), 8) {
	case 0:
		v = g.computed(v.kind, "COALESCE(%s, %s)", v.sql, g.companion(s, v.kind))
	case 1:
		v = g.computed(v.kind, "CASE WHEN %s THEN %s ELSE %s END", g.predicate(s), v.sql, g.companion(s, v.kind))
	case 2:
		v = g.computed(v.kind, "NULLIF(%s, %s)", v.sql, g.companion(s, v.kind))
	case 3:
		v = g.computed(v.kind, "%s(%s, %s)", pick(g.tape, "GREATEST", "LEAST"), v.sql, g.companion(s, v.kind)).blurred()
	default:
		v = g.apply(s, v)
	}
	return g.grow(s, v)
}

// apply returns a function of v that suits its class.
func (g *generator) apply(s *scope, v value) value {
	switch {
	case v.class.adds():
		return g.arithmetic(s, v)
	case v.class == text:
		return g.textFunction(v)
	case v.class == blob:
		return g.computed(integers, "LENGTH(%s)", v.sql)
	case v.class != date && v.class != timestamp:
		return v
	case g.sqlite():
		return g.computed(integers, "CAST(strftime('%%m', %s) AS INTEGER)", v.sql)
	case g.mysql():
		return g.computed(integers, "EXTRACT(MONTH FROM %s)", v.sql)
	}
	return g.computed(integers, "CAST(EXTRACT(MONTH FROM %s) AS int)", v.sql)
}

func (g *generator) arithmetic(s *scope, v value) value {
	small := strconv.Itoa(2 + g.below(2))
	whole := v.class == integer
	switch g.weighted(3, 3, 1, 1, when(whole, 3), when(whole, 1), when(v.class != float && !v.loose, 1), when(whole && g.literal == 0, 1), when(!g.sqlite() && !whole || g.mysql(), 1)) {
	case 0:
		return g.computed(v.kind, "(%s %s %s)", v.sql, pick(g.tape, "+", "-"), small)
	case 1:
		return g.computed(v.kind, "(%s %s %s)", v.sql, pick(g.tape, "+", "-"), g.companion(s, pick(g.tape, v.kind, integers)))
	case 2:
		return g.computed(v.kind, "(%s * %s)", v.sql, small)
	case 3:
		return g.computed(v.kind, "ABS(%s)", v.sql)
	case 4:
		return g.computed(v.kind, "(%s %% %s)", v.sql, small)
	case 5:
		if g.mysql() {
			return g.computed(v.kind, "(%s DIV %s)", v.sql, small)
		}
		if g.postgres() { // a sum may be numeric, which divides with a fraction
			return g.computed(v.kind, "(CAST(%s AS bigint) / %s)", v.sql, small)
		}
		return g.computed(v.kind, "(%s / %s)", v.sql, small)
	case 6:
		return g.computed(v.kind, "(- %s)", v.sql) // of a float, it could be -0, which equals 0
	case 7:
		return g.computed(v.kind, "(%s + %s)", v.sql, g.bind(int64(g.below(3))))
	}
	return g.computed(ratios, "(%s / 4)", v.sql)
}

func (g *generator) textFunction(v value) value {
	k := v.kind
	if k.collation == padded {
		k = g.plainText()
	}
	switch g.below(5) {
	case 4:
		if v.collation != padded && !strings.HasPrefix(k.collation, "latin1") {
			return g.collated(v)
		}
	case 0:
		return g.computed(k, "%s(%s)", pick(g.tape, "LOWER", "UPPER", "RTRIM"), v.sql)
	case 1:
		return g.computed(k, "SUBSTR(%s, 1, 1)", v.sql)
	case 2:
		if g.mysql() {
			return g.computed(k, "CONCAT(%s, 'b')", v.sql)
		}
		return g.computed(k, "(%s || 'b')", v.sql)
	}
	return g.computed(integers, "LENGTH(%s)", v.sql)
}

// collated gives v another collation. An explicit one spreads to the expressions around it, so the result is bare.
func (g *generator) collated(v value) value {
	switch {
	case g.postgres():
		return value{sql: "(" + v.sql + ` COLLATE "C")`, kind: kind{text, "C", false}, bare: true}
	case g.mysql():
		return value{sql: "(" + v.sql + " COLLATE " + binary + ")", kind: kind{text, binary, true}, bare: true}
	}
	return value{sql: "(" + v.sql + " COLLATE NOCASE)", kind: kind{text, "NOCASE", true}, bare: true}
}

// settled returns v in a form that may leave a subquery or an aggregate, where SQLite forgets collations.
func (g *generator) settled(v value) value {
	if !g.sqlite() || v.class != text {
		return v
	}
	if normalise := map[string]string{"NOCASE": "LOWER", "RTRIM": "RTRIM"}[v.collation]; v.vague {
		return g.computed(v.kind, "%s(%s)", normalise, v.sql)
	}
	return g.computed(v.kind, "%s", v.sql)
}
