package plan

import (
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

func errNumbers() error {
	return api.Unsupportedf("a query on the catalog that relates tables of different members, each of which numbers its own: " +
		"name one table in it, use information_schema, or ask each member with OnMember")
}

// findAnchor returns a source whose table decides, for each row of its block, whose rows that cannot travel are needed.
func (q *catalogQuery) findAnchor() *catalogSource {
	for _, anchor := range q.ordered {
		b := anchor.block
		strays := func(use *catalogSource) bool {
			return use.numbered || !q.travels(use) && (!b.query.span.Contains(use.node.Pos()) || !use.follows(anchor, map[*catalogSource]bool{}))
		}
		if b.sel != nil && !b.query.dependent && (!anchor.padded || anchor.strict) && !anchor.rel.referenced && !slices.ContainsFunc(q.ordered, strays) {
			return anchor
		}
	}
	return nil
}

// answerInParts has each member run the anchor's block for the tables that it presents, and the home member the rest.
func (v *catalogView) answerInParts(sites route.Set) (Answer, error) {
	anchor := v.findAnchor()
	if anchor == nil || v.write != nil {
		return Answer{}, errNumbers()
	}
	members := v.home()
	found, _ := anchor.concerns(v.finder, v.run.Args)
	for _, t := range found.tables {
		if !v.finder.isNative(t) {
			return Answer{}, v.finder.refuseForeign(t)
		}
		members = members.With(t.defAt)
		for _, use := range v.ordered {
			if !v.withParents(use, listing{tables: []*table{t}}).wholeOn(v.native()).Has(t.defAt) {
				return Answer{}, errNumbers()
			}
		}
	}
	if !sites.Covers(members) {
		return Answer{}, errNumbers()
	}
	b := anchor.block
	if q := b.query; q == v.top && len(q.orderBy) == 0 && q.limit == nil && !b.isAggregate() && b.sel.Having == nil &&
		len(b.windows) == 0 && !b.sel.Distinct && len(b.sel.DistinctOn) == 0 {
		return appendAnswers(v.Rules.Home, members, v.via, func(m int) (dialect.Statement, error) {
			r, err := v.rewriterOn(m, anchor)
			if err != nil {
				return dialect.Statement{}, err
			}
			return v.statementOn(r, m)
		})
	}
	return v.finishParts(anchor, members)
}

// appendAnswers gives the rows of first, and then those of the other members.
func appendAnswers(first int, members route.Set, via Inquirer, statement func(member int) (dialect.Statement, error)) (Answer, error) {
	var more resultRows
	for m := range members.Minus(route.Only(first)).All() {
		st, err := statement(m)
		if err != nil {
			return Answer{}, err
		}
		result, err := via.Read(m, st)
		if err != nil {
			return Answer{}, err
		}
		more = append(more, result.Rows...)
	}
	st, err := statement(first)
	return Answer{Member: first, Statement: st, Edit: func(rows resultRows) resultRows { return append(rows, more...) }}, err
}

// rowValues finds the largest expressions of a block that have a value for each row of its FROM.
type rowValues struct {
	*statement
	block *block
	exprs []syntax.Expr
	// ungrouped has those that stand outside any aggregate.
	ungrouped []syntax.Expr
	failed    bool
}

func (rv *rowValues) combines(node syntax.Node) bool {
	call, ok := node.(*syntax.Call)
	return ok && (slices.Contains(rv.block.aggregates, call) || slices.Contains(rv.block.windows, call.Over))
}

func (rv *rowValues) collect(root syntax.Node, inAggregate bool) {
	syntax.Walk(root, func(node syntax.Node) bool {
		e, isExpr := node.(syntax.Expr)
		column, _ := node.(*syntax.Column)
		_, isStar := node.(*syntax.Star)
		switch {
		case isStar:
			rv.failed = true
		case !isExpr:
			return true
		case column != nil && rv.bindings[column].output != nil: // an alias
		case rv.combines(node):
			syntax.Children(node, func(child syntax.Node) { rv.collect(child, inAggregate || node.(*syntax.Call).Over == nil) })
		case rv.contains(e, rv.combines):
			_, nested := node.(*syntax.Subquery)
			rv.failed = rv.failed || nested
			return true
		case !rv.isConstant(e):
			if rv.exprs = append(rv.exprs, e); !inAggregate {
				rv.ungrouped = append(rv.ungrouped, e)
			}
		}
		return false
	})
}

func (s *statement) rowValuesOf(b *block) *rowValues {
	rv := &rowValues{statement: s, block: b, failed: b.sel.GroupingSets}
	for _, item := range b.sel.Items {
		rv.collect(item.Expr, false)
	}
	for _, e := range slices.Concat(b.sel.DistinctOn, b.sel.GroupBy) {
		rv.collect(e, false)
	}
	if b.sel.Having != nil {
		rv.collect(b.sel.Having, false)
	}
	for _, w := range b.sel.Windows {
		rv.collect(w, false)
	}
	for _, item := range b.query.orderBy {
		rv.collect(item.Expr, false)
	}
	return rv
}

// finishParts fetches the block's values for each row, and lets the home member group, sort and go on from there.
func (v *catalogView) finishParts(anchor *catalogSource, members route.Set) (Answer, error) {
	b, home := anchor.block, v.Rules.Home
	rv := v.rowValuesOf(b)
	if rv.failed {
		return Answer{}, api.Unsupportedf("sorting or grouping whole rows of the catalog that come from several members: name the columns")
	}
	var distinct []syntax.Expr
	place := map[string]int{}
	for _, e := range rv.exprs {
		if _, seen := place[v.src.Slice(e.Pos())]; !seen {
			place[v.src.Slice(e.Pos())], distinct = len(distinct), append(distinct, e)
		}
	}
	from := syntax.Span{Start: b.from[0].Pos().Start, End: b.from[len(b.from)-1].Pos().End}
	if b.where != nil {
		from.End = b.where.Pos().End
	}
	shipped, err := v.fetchParts(anchor, members, distinct, from)
	if err != nil {
		return Answer{}, err
	}
	r, err := v.rewriterOn(home, nil)
	if err != nil {
		return Answer{}, err
	}
	columnOf := func(e syntax.Expr) template {
		return template{text(ourPrefix + "part." + columnName(place[v.src.Slice(e.Pos())]))}
	}
	for _, e := range rv.exprs {
		r.replace(e, columnOf(e))
	}
	r.replace(from, compose(heldRows{shipped}, text(" AS "+ourPrefix+"part")))
	if groups := b.sel.GroupBy; len(groups) > 0 {
		// What is selected depends on what is grouped by, which the engine can no longer tell.
		last := groups[len(groups)-1]
		keys := []template{r.print(last)}
		for _, e := range rv.ungrouped {
			keys = append(keys, columnOf(e))
		}
		r.replace(last, joined(keys, ", "))
	}
	st, err := v.statementOn(r, home)
	return Answer{Member: home, Statement: st}, err
}

func (v *catalogView) fetchParts(anchor *catalogSource, members route.Set, exprs []syntax.Expr, from syntax.Span) (*dialect.Relation, error) {
	shipped := &dialect.Relation{}
	for m := range members.All() {
		r, err := v.rewriterOn(m, anchor)
		if err != nil {
			return nil, err
		}
		items := []template{}
		for _, e := range exprs {
			items = append(items, r.print(e))
		}
		items = append(items, template{text("1")})
		rest := compose(text(" FROM "), r.print(from))
		types, err := v.describe(m, compose(text("SELECT "), numbered(items), rest), len(items))
		if err != nil {
			return nil, err
		}
		for i, t := range types {
			// A table's name is not valid as a regclass on a member that lacks the table.
			if t.Name == "regclass" {
				items[i] = compose(parenthesised(items[i]), text("::text"))
			}
		}
		if types, err = v.describe(m, compose(text("SELECT "), numbered(items), rest), len(items)); err != nil {
			return nil, err
		}
		rows, err := v.read(m, compose(text("SELECT "), v.carried(items, types), rest))
		if err != nil {
			return nil, err
		}
		shipped.Columns, shipped.Rows = numberedColumns(types), append(shipped.Rows, rows...)
	}
	return shipped, nil
}
