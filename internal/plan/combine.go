package plan

import (
	"slices"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// combining builds an Aggregate step for a block that only lists its groups and aggregates.
type combining struct {
	*aggregation
	step *Aggregate
}

// combineInGo returns the steps that finish the block without an engine, or nil if it needs one.
func (a *aggregation) combineInGo() Step {
	q, sel := a.block.query, a.block.sel
	page, pageErr := a.page(q)
	order, places, orderErr := a.orderOf(q)
	if pageErr != nil || orderErr != nil || sel.Having != nil || sel.GroupingSets || len(sel.DistinctOn) > 0 ||
		len(a.block.windows) > 0 || (sel.Distinct && slices.Contains(places, -1)) {
		return nil
	}
	layout := len(a.columns)
	c := &combining{aggregation: a, step: &Aggregate{}}
	step := c.build(order, page)
	if step == nil {
		a.columns = a.columns[:layout]
	}
	return step
}

func (c *combining) build(order []syntax.Expr, page *Page) Step {
	q := c.block.query
	for _, g := range c.groups {
		c.step.Groups = append(c.step.Groups, Key{Column: g.carried, Type: g.typ})
	}
	result := &Project{}
	for _, o := range q.outputs {
		if _, ok := c.output(o.expr, false); !ok {
			return nil
		}
		result.Names = append(result.Names, o.name)
	}
	var step Step = c.step
	if c.block.sel.Distinct {
		distinct := &Distinct{In: step}
		for _, o := range q.outputs {
			key, _ := c.output(o.expr, true)
			distinct.Keys = append(distinct.Keys, key)
		}
		step = distinct
	}
	if len(order) > 0 {
		sort := &Sort{In: step, Page: page}
		for i, e := range order {
			key, ok := c.output(e, true)
			if !ok || c.hidesDigits(e) {
				return nil
			}
			sort.Keys = append(sort.Keys, c.sortKeyOf(q.orderBy[i], key))
		}
		step = sort
	}
	if page != nil {
		step = &Limit{In: step, Page: page}
	}
	c.step.In = c.memberStep()
	result.In, result.Hidden = step, len(c.step.Outputs)-len(q.outputs)
	return result
}

// output adds a column for e, as the user gets it or carried. The user's columns come first, one for each.
func (c *combining) output(e syntax.Expr, carried bool) (Key, bool) {
	u, ok := c.uses[syntax.Unparen(e)]
	if !ok {
		return Key{}, false
	}
	var combine Combine
	var t sqltype.Type
	if g := u.group; g != nil {
		place := g.shown
		if carried {
			place = g.carried
		}
		combine, t = Combine{Op: First, Key: Key{Column: place}, Like: place}, g.typ
	} else if combine, t, ok = c.combinePartial(u.partial, carried); !ok {
		return Key{}, false
	}
	place := slices.IndexFunc(c.step.Outputs, func(known Combine) bool {
		return known.Op == combine.Op && known.Key == combine.Key && known.Other == combine.Other
	})
	if place < 0 || !carried {
		place, c.step.Outputs = len(c.step.Outputs), append(c.step.Outputs, combine)
	}
	return Key{Column: place, Type: t}, true
}

func (c *combining) combinePartial(part *partial, carried bool) (combine Combine, t sqltype.Type, ok bool) {
	first := part.values[0]
	t = c.columns[first].typ
	combine = Combine{Op: CombineOp(part.call.Func), Key: Key{Column: first, Type: t}, Like: part.shown}
	switch {
	case part.byValue && (combine.Op != Count || len(part.values) > 1):
		return combine, t, false
	case part.byValue:
		combine.Op, combine.Like = CountDistinct, c.typedLike(part, template{text("COUNT(*)")})
		return combine, sqltype.Declared(c.engine(), "bigint"), true
	case combine.Op == Count:
		return combine, t, true
	case combine.Op == Min || combine.Op == Max:
		if combine.Other = part.shown; carried {
			combine.Other = first
		}
		// SQLite's MIN of a NOCASE column is plain text to the ORDER BY after it.
		if c.traits().Affinities && !c.contains(part.call, func(n syntax.Node) bool { _, ok := n.(*syntax.Collate); return ok }) {
			t.Collation = sqltype.Collation{}
		}
		return combine, t, true
	case combine.Op == Avg:
		combine.Other = part.values[1]
		combine.Like = c.typedLike(part, compose(text("AVG(CASE WHEN 1 = 0 THEN "), c.inline(part.call.Args[0]), text(" END)")))
	case combine.Op != Sum:
		return combine, t, false
	}
	combine.Arithmetic, ok = c.dialect().Arithmetic(t, c.server().DivPrecision)
	return combine, t, ok
}

// typedLike has the members select a cheap expression of an aggregate's type, for the result's column types.
func (c *combining) typedLike(part *partial, cheap template) int {
	if part.shown < 0 {
		part.shown = c.addColumn(memberColumn{text: cheap})
	}
	return part.shown
}
