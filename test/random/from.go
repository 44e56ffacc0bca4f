package random

import (
	"fmt"
	"slices"
)

// A source is a FROM clause, or a part of one.
type source struct {
	scope
	sql     string
	where   []string // conditions of its comma joins
	aliases []string
	star    []value // what * expands to, in any order
	merged  bool    // it has USING or NATURAL
	nested  bool    // it has a join in parentheses, whose repeated column names SQLite numbers, as in id:1
}

// from returns one to four relations, joined. With small set, they are few and cheap.
func (g *generator) from(outer *scope, small bool) source {
	defer g.enter("from")()
	s := g.item(outer, nil)
	joins := g.weighted(45, 38, when(!small, 14), when(!small, 3))
	if small && (outer.repeats() > smallRows*2 || g.chance(50)) {
		joins = 0
	}
	if joins == 0 && g.chance(40) {
		for i, c := range s.columns {
			s.columns[i].sql, s.columns[i].qualified = c.name, c.sql
		}
	}
	for i := range joins {
		s = g.join(s, outer, i == joins-1)
	}
	s.outer = outer
	return s
}

// item returns one relation under an alias. A lateral one is given the columns to its left.
func (g *generator) item(outer, lateral *scope) source {
	defer g.enter("item")()
	var r relation
	switch g.weighted(when(lateral == nil, 80), when(g.canNest() || lateral != nil, 13), when(lateral == nil && len(g.views) > 0, 8),
		when(lateral == nil && len(g.ctes) > 0, 90), when(lateral == nil, 2)) {
	case 0:
		r = pick(g.tape, g.tables...).relation()
	case 1:
		r = g.query(shape{outer: lateral, correlated: lateral != nil, named: true})
		if r.sql = "(" + r.sql + ")"; lateral != nil {
			r.sql = "LATERAL " + r.sql
		}
	case 2:
		r = pick(g.tape, g.views...).relation
	case 3:
		r = g.ctes[len(g.ctes)-1-g.below(len(g.ctes))]
	default:
		r = g.constants()
	}
	alias := g.fresh("a")
	s := source{sql: r.sql + pick(g.tape, " ", " AS ") + alias, scope: scope{rows: r.rows, outer: outer}}
	if r.table != nil && !slices.Contains(g.unaliased, r.sql) && g.chance(15) {
		s.sql, alias, g.unaliased = r.sql, r.sql, append(g.unaliased, r.sql)
	}
	s.aliases = []string{alias}
	for _, c := range r.columns {
		s.columns = append(s.columns, value{sql: alias + "." + c.name, name: c.name, kind: c.kind, vague: c.vague, unique: c.unique, shard: c.shard})
	}
	if r.table != nil {
		s.key = slices.Clone(s.columns[:1])
	}
	s.star = slices.Clone(s.columns)
	if r.table != nil && r.table.keyed {
		s.columns[0].determines = s.star[1:]
	}
	return s
}

// constants returns a derived table that reads no table.
func (g *generator) constants() relation {
	one := func() string { return g.sample(integer, g.span) }
	r := relation{columns: []value{{name: "k", kind: integers}}, rows: 3}
	if r.sql = "(SELECT " + one() + " AS k UNION ALL SELECT " + one() + " UNION ALL SELECT NULL)"; !g.mysql() && g.chance(50) {
		r.sql, r.columns[0].name = "(VALUES ("+one()+"), ("+one()+"), ("+one()+"))", "column1"
	}
	return r
}

const (
	innerJoin = iota
	leftJoin
	rightJoin
	fullJoin
	crossJoin
	commaJoin
)

var joinWords = []string{" JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN ", " CROSS JOIN ", ", "}

func (g *generator) join(left source, outer *scope, last bool) source {
	defer g.enter("join")()
	// A comma binds more loosely than JOIN, so only the last join may be one.
	how := g.weighted(45, 27, 8, when(!g.mysql(), 7), 4, when(last, 9))
	lateral := how != rightJoin && how != fullJoin && !g.sqlite() && !g.mariaDB && g.canNest() && left.rows < smallRows*4 && g.chance(10)
	var right source
	switch {
	case lateral:
		right = g.item(outer, &scope{columns: left.columns, rows: left.rows})
	case g.chance(6):
		if right = g.join(g.item(outer, nil), outer, false); len(right.aliases) > 1 {
			right.sql, right.nested = "("+right.sql+")", true
		}
	default:
		right = g.item(outer, nil)
	}
	s := source{aliases: slices.Concat(left.aliases, right.aliases), star: slices.Concat(left.star, right.star)}
	s.merged, s.nested = left.merged || right.merged, left.nested || right.nested
	s.scope = scope{columns: slices.Concat(left.columns, right.columns), rows: max(left.rows, 1) * max(right.rows, 1)}
	if left.key != nil && right.key != nil {
		s.key = slices.Concat(left.key, right.key)
	}
	heavy := s.rows*outer.repeats() > maxRows
	if how < crossJoin && !lateral && !heavy && len(s.aliases) == 2 && g.chance(14) && g.using(&s, left, right, how, last) {
		return s.plural()
	}
	var on []string
	if heavy || how == fullJoin || how != crossJoin && g.chance(90) {
		l, ok := g.link(left.columns, right.columns, heavy || how == fullJoin && g.postgres())
		switch {
		case ok:
			on, s.rows = append(on, l.sql), l.rows(left.rows, right.rows)
			if how == crossJoin {
				how = innerJoin
			}
		case heavy:
			return left
		case how == fullJoin:
			how = leftJoin
		}
	}
	if how != crossJoin {
		// In an outer join's ON, MySQL can take a false EXISTS for true.
		if g.mysql() && !g.mariaDB && how != innerJoin && how != commaJoin {
			defer g.withoutSubqueries()()
		}
		on = append(on, g.conjuncts(&s.scope, when(on != nil, 70), 25, 5)...)
	}
	if s.sql = left.sql + joinWords[how] + right.sql; how == commaJoin {
		s.where = on
	} else {
		s.sql += clause("ON", on)
	}
	return s.plural()
}

// plural returns a join, in which the ids of its sides may repeat.
func (s source) plural() source {
	for i := range s.columns {
		s.columns[i].unique = false
	}
	return s
}

// rows estimates the size of a join.
func (l link) rows(left, right int) int {
	if l.fine || l.unique[0] || l.unique[1] {
		return max(left, right) * 3 / 2
	}
	return max(left*right/5, left, right)
}

// using joins two relations with USING or NATURAL, if they share a column.
func (g *generator) using(s *source, left, right source, how int, last bool) bool {
	var shared []value
	natural := true
	for _, l := range left.columns {
		i := slices.IndexFunc(right.columns, func(r value) bool { return r.name == l.name })
		if i >= 0 && right.columns[i].kind == l.kind && !l.vague && !right.columns[i].vague {
			shared = append(shared, l)
		} else if i >= 0 {
			natural = false
		}
	}
	if len(shared) == 0 {
		return false
	}
	if natural && g.chance(20) {
		s.sql = left.sql + " NATURAL" + joinWords[how] + right.sql
	} else {
		first := g.column(shared)
		shared = filter(shared, func(c value) bool { return c.name == first.name || g.chance(10) })
		var names []string
		for _, c := range shared {
			names = append(names, c.name)
		}
		s.sql = fmt.Sprintf("%s%s%s USING (%s)", left.sql, joinWords[how], right.sql, commas(names))
	}
	s.merged, s.rows = true, link{}.rows(left.rows, right.rows)
	for _, c := range shared {
		i := slices.IndexFunc(s.star, func(v value) bool { return v.name == c.name })
		s.star = slices.Delete(s.star, i, i+1)
		// In SQLite a full join's column is a COALESCE, which has no collation.
		if last && (!g.sqlite() || !c.loose) {
			s.columns = append(s.columns, value{sql: c.name, kind: c.kind, local: true, shard: c.shard})
		}
	}
	return true
}
