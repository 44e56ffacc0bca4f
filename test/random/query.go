package random

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/difftest"
)

// statement returns a whole read, and how to compare its results.
func (g *generator) statement() difftest.Case {
	with := g.with()
	r := g.query(shape{top: true})
	prefix := ""
	if g.postgres() && g.chance(70) {
		prefix = "$"
	} else if g.sqlite() && g.chance(20) {
		prefix = "?"
	}
	var c difftest.Case
	c.SQL, c.Args = g.placeholders(with+r.sql, prefix)
	c.Fold = slices.ContainsFunc(r.columns, func(v value) bool { return v.vague })
	return c
}

func (g *generator) view(name string) view {
	defer g.withoutArguments()()
	g.blocks, g.nesting, g.names = maxBlocks-3, 1, 100*(len(g.views)+1) // no statement reuses its names
	r := g.query(shape{named: true})
	definition := "CREATE VIEW " + name + " AS " + r.sql
	r.sql = name
	return view{r, definition}
}

// query returns a block or a set operation.
func (g *generator) query(sh shape) relation {
	defer g.enter("query")()
	// MariaDB loses track of names in a nested WITH.
	if !sh.top && !g.mariaDB && g.canNest() && g.chance(12) {
		outside := g.ctes
		with := g.with()
		r := g.block(sh)
		r.sql, g.ctes = with+r.sql, outside
		return r
	}
	if !g.canNest() || !g.chance(10) {
		return g.block(sh)
	}
	arm := sh
	arm.top, arm.named, arm.unlimited = false, true, sh.unlimited || g.sqlite()
	r := g.arm(arm)
	arm.kinds = nil
	for i, c := range r.columns {
		arm.kinds = append(arm.kinds, c.kind)
		r.columns[i].unique, r.columns[i].shard = false, false
	}
	list := selectList{columns: r.columns}
	for range 1 + g.weighted(8, 2) {
		operators := []string{"UNION ALL", "UNION", "EXCEPT", "INTERSECT", "EXCEPT ALL", "INTERSECT ALL"}
		// Under IN, MariaDB drops an operand's DISTINCT, though ALL counts the copies.
		counts := when(!g.sqlite() && (!g.mariaDB || sh.outer == nil), 1)
		operator := operators[g.weighted(8, 6, 3, 2, counts, counts)]
		next := g.arm(arm)
		r.sql, r.rows = r.sql+" "+operator+" "+next.sql, r.rows+next.rows
		for i, c := range next.columns {
			list.columns[i].vague = list.columns[i].vague || c.vague
		}
		if operator != operators[0] {
			list.blur()
		}
	}
	if limited := !sh.unlimited && g.chance(20); limited || sh.top && g.chance(50) {
		r.sql += " ORDER BY " + commas(g.order(&scope{}, &list)) + g.limit(limited, false, &r)
	}
	for i, c := range list.columns {
		if c.class == enum && g.mysql() { // a set operation makes it text
			list.columns[i].kind = g.plainText()
		}
	}
	r.columns = list.columns
	return r
}

// arm returns an operand of a set operation.
func (g *generator) arm(sh shape) relation {
	r := g.block(sh)
	if r.ordered && g.mysql() && !g.mariaDB && strings.Contains(r.sql, "GROUP BY") && sh.outer == nil {
		// In such an operand, MySQL can evaluate COUNT(*) + 1 as 1.
		r.sql = "SELECT * FROM (" + r.sql + ") " + g.fresh("a")
	} else if r.ordered {
		r.sql = "(" + r.sql + ")"
	}
	return r
}

// with returns a WITH clause, or nothing, and makes its tables available.
func (g *generator) with() string {
	defer g.enter("with")()
	var definitions []string
	keyword := "WITH "
	for range g.weighted(82, 14, 4) {
		name := g.fresh("w")
		var r relation
		var columns string
		if g.chance(25) {
			keyword = "WITH RECURSIVE "
			r = g.recursion(name)
		} else {
			g.nesting++
			r = g.query(shape{named: true})
			g.nesting--
		}
		if r.table != nil || g.chance(15) {
			var names []string
			r.columns = slices.Clone(r.columns)
			for i := range r.columns {
				if r.table == nil {
					r.columns[i].name = g.fresh("c")
				}
				names = append(names, r.columns[i].name)
			}
			columns = " (" + commas(names) + ")"
		}
		hint := []string{"", "MATERIALIZED ", "NOT MATERIALIZED "}[g.weighted(10, when(!g.mysql(), 1), when(!g.mysql(), 1))]
		definitions = append(definitions, fmt.Sprintf("%s%s AS %s(%s)", name, columns, hint, r.sql))
		g.ctes = append(g.ctes, relation{sql: name, columns: r.columns, rows: r.rows})
	}
	if definitions == nil {
		return ""
	}
	return keyword + commas(definitions) + " "
}

// recursion returns the body of a table that follows k to id, or id to k, for a few steps.
func (g *generator) recursion(name string) relation {
	defer g.enter("recursion")()
	g.blocks++
	tb := pick(g.tape, g.tables...)
	side := func(alias string) *scope {
		s := &scope{rows: len(tb.rows)}
		for _, c := range tb.relation().columns {
			c.sql = alias + "." + c.name
			s.columns = append(s.columns, c)
		}
		return s
	}
	start, next := g.fresh("a"), g.fresh("a")
	seed := g.conjuncts(side(start), 2, 8)
	if len(tb.rows) >= largeRows {
		seed = append(seed, start+".id < "+strconv.Itoa(g.span))
	}
	step := append(g.conjuncts(side(next), 7, 3), name+".n < "+strconv.Itoa(1+g.below(3)))
	sql := fmt.Sprintf("SELECT %[1]s.id, %[1]s.k, 0 FROM %[2]s %[1]s%[3]s %[4]s SELECT %[5]s.id, %[5]s.k, %[6]s.n + 1 FROM %[6]s JOIN %[2]s %[5]s ON %[7]s%[8]s",
		start, tb.name, clause("WHERE", seed), pick(g.tape, "UNION ALL", "UNION"), next, name,
		pick(g.tape, next+".id = "+name+".k", next+".k = "+name+".id"), clause("WHERE", step))
	columns := []value{{name: "id", kind: integers}, {name: "k", kind: integers}, {name: "n", kind: integers}}
	return relation{sql: sql, columns: columns, rows: 3 * smallRows, table: tb}
}
