package plan

import (
	"cmp"
	"slices"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// planRead plans a query that no one member can answer as it is.
func planRead(s *statement, args Args, describe Describer) (*Plan, error) {
	p, err := newPlanner(s, args, describe, nil)
	if err != nil {
		return nil, err
	}
	step, err := p.read()
	if err != nil {
		return nil, err
	}
	if step, err = p.widen(step); err != nil {
		return nil, err
	}
	plan := &Plan{Read: step}
	plan.Effects = slices.ContainsFunc(s.queries, func(q *query) bool { return len(q.locks) > 0 }) ||
		slices.ContainsFunc(s.calls, func(c *call) bool { return c.stateful || c.writes })
	return plan, p.conclude(plan)
}

// conclude settles what depends on the whole plan.
func (p *planner) conclude(plan *Plan) (err error) {
	plan.env = p.Env
	checks, err := p.tenantChecks()
	plan.Checks = append(plan.Checks, checks...)
	if err != nil {
		return err
	}
	return p.decideLookups()
}

func (p *planner) read() (Step, error) {
	q, home := p.top, siteOn(p.finisher())
	if p.leader == nil {
		if step, err := p.pushDown(q, home, q.with == nil); step != nil || err != nil {
			return step, err
		}
	} else if err := p.completeParts(q, home); err != nil {
		return nil, err
	}
	if err := p.refuseCalls(q.whole, home.members); err != nil {
		return nil, err
	}
	ask := home.ask("finish", p.print(q.whole))
	// Another member that the statement reads can stand in, so that a home member that is down stops nothing.
	var readers route.Set
	for _, src := range p.tablesIn(q.whole) {
		readers = readers.Union(src.table.holders)
	}
	for m := range readers.Intersect(p.native()).All() {
		other := siteOn(route.Only(m))
		if p.runsOn(q.whole, other.members) && !p.intoAnything() && !slices.ContainsFunc(p.tablesIn(q.whole), func(src *source) bool {
			return p.inPlace(src, home) && !p.inPlace(src, other)
		}) && !slices.ContainsFunc(ask.sql.inputs(), func(in *Input) bool { return len(in.models) > 0 }) {
			ask.holders = ask.holders.With(m)
		}
	}
	ask.Any, ask.targets = true, exactly(ask.holders)
	ask.Computes = !slices.ContainsFunc(p.calls, func(c *call) bool { return c.reads != nil }) &&
		!slices.ContainsFunc(p.tablesIn(q.whole), func(src *source) bool { return p.isSpelled(src.node, q.whole) })
	return ask, nil
}

// finisher returns the home member or, if it cannot evaluate the query's functions, one that can.
func (p *planner) finisher() route.Set {
	able := p.native()
	for _, c := range p.calls {
		if !c.once {
			able = able.Intersect(c.on)
		}
	}
	if able.Empty() || p.intoAnything() {
		return p.home()
	}
	return route.Only(able.Prefer(p.Rules.Home))
}

func (s *statement) intoAnything() bool {
	return slices.ContainsFunc(s.queries, func(q *query) bool { return q.block != nil && staysHome(q.block) })
}

// staysHome reports whether a block leaves something behind in the session.
func staysHome(b *block) bool {
	return b.sel != nil && (!b.sel.Into.Empty() || slices.Contains(b.sel.Modifiers, "SQL_CALC_FOUND_ROWS"))
}

// complete rewrites q so that it gives all its rows on each member of a site, or those that go with
// the member's own where it uses local tables.
func (p *planner) complete(q *query, at *site) error {
	_, err := p.pushDown(q, at, false)
	return err
}

// completeParts leaves q's own work at the site, and brings it what it reads.
func (p *planner) completeParts(q *query, at *site) error {
	for _, arm := range q.arms {
		if err := p.complete(arm, at); err != nil {
			return err
		}
	}
	if err := p.completeInputs(q, at, nil); err != nil {
		return err
	}
	if b := q.block; b != nil && b.sel != nil {
		p.regroup(b, func(src *source) bool { return src.table != nil && !p.inPlace(src, at) })
	}
	if len(q.locks) > 0 {
		p.replace(locksSpan(q), p.locksAt(q, at))
	}
	return nil
}

// completeInputs completes a query's sources at a site, and its subqueries within onSite, or all if that is nil.
func (p *planner) completeInputs(q *query, at *site, onSite []syntax.Span) error {
	if q.block != nil {
		for _, src := range q.block.sources {
			var err error
			if src.derived != nil {
				err = p.complete(src.derived, at)
			} else if src.table != nil && !p.inPlace(src, at) {
				err = p.ship(src, at)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, nested := range q.nested {
		if onSite != nil && !within(onSite, nested.whole) {
			continue
		}
		if err := p.complete(nested, at); err != nil {
			return err
		}
	}
	return nil
}

func within(spans []syntax.Span, span syntax.Span) bool {
	return slices.ContainsFunc(spans, func(outer syntax.Span) bool { return outer.Contains(span) })
}

// method is how a query is evaluated at a site other than the one that wants its rows.
type method uint8

const (
	// byRows has the members run the query, and merges their rows.
	byRows method = iota
	// byPartials has them aggregate their own rows, and combines the results.
	byPartials
	// byColumns has them run only FROM and WHERE.
	byColumns
	// inSitu leaves the query where it is wanted.
	inSitu
)

type option struct {
	method method
	at     *site
	// onSite has the parts that the members evaluate, if that is not all.
	onSite []syntax.Span
	cost   float64
}

// pushDown makes q's rows available at outer in the cheapest way that applies. For the top query it may
// return a step that yields them; otherwise it rewrites q's text.
func (p *planner) pushDown(q *query, outer *site, top bool) (Step, error) {
	for _, c := range q.ctes {
		if err := p.complete(c.query, outer); err != nil {
			return nil, err
		}
	}
	for _, o := range p.options(q, outer, top) {
		var step Step
		done, err := p.attempt(func() (err error) {
			p.sites = append(p.sites, o.at)
			switch o.method {
			case byRows:
				step, err = p.scatter(q, o.at, outer, top)
			case byPartials:
				step, err = p.aggregate(q, o, outer, top)
			case byColumns:
				err = p.gather(q, o, outer)
			default:
				err = p.completeParts(q, outer)
			}
			return err
		})
		if done || err != nil {
			p.cost += o.cost
			return step, err
		}
	}
	return nil, errDeclined
}

// options lists the ways to evaluate q, cheapest first.
func (p *planner) options(q *query, outer *site, top bool) []option {
	options := []option{{method: inSitu, at: outer}}
	tables := p.tablesIn(q.span)
	if q.dependent || (p.Off.Has(Scatter) && len(p.tenancy.ties) == 0) ||
		slices.ContainsFunc(tables, func(src *source) bool { return outer.local[src] }) ||
		!slices.ContainsFunc(tables, func(src *source) bool { return !p.inPlace(src, outer) }) {
		return options
	}
	b := q.block
	if b != nil && (b.sel == nil || len(b.from) == 0 || len(b.sel.Items) == 0 || staysHome(b)) {
		return options
	}
	if b == nil && !top {
		return options
	}
	var tried route.Set
	for _, src := range tables {
		if m := src.table.whole().Minus(src.unlike()); src.table.placement == routed && !tried.Covers(m) && m != outer.members {
			tried = tried.Union(m)
			options = append(options, option{method: byRows, at: siteOn(m)})
		}
	}
	if b == nil {
		if at := (&site{local: map[*source]bool{}}); len(q.orderBy) == 0 && p.divide(at, q) {
			p.finishSite(at, q.span)
			options = append(options, option{method: byRows, at: at})
		}
	} else {
		for _, src := range p.largestFirst(b.sources) {
			options = append(options, p.splitOptions(b, src)...)
		}
	}
	options = slices.DeleteFunc(options, func(o option) bool { return !p.allowed(q, o, outer) })
	for i := range options {
		options[i].cost = p.costOf(q, options[i], top)
	}
	slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(a.cost, b.cost) })
	return options
}

func (p *planner) splitOptions(b *block, anchor *source) []option {
	at := p.splitBy(b, anchor)
	if at == nil {
		return nil
	}
	var options []option
	if p.distributes(b, at) {
		options = append(options, option{method: byRows, at: at})
	}
	if len(b.query.locks) > 0 {
		return options
	}
	partly := func(m method, onSite []syntax.Span) {
		at := p.splitBy(b, anchor)
		for src := range at.local {
			if !within(onSite, src.node.Pos()) {
				delete(at.local, src)
			}
		}
		options = append(options, option{method: m, at: at, onSite: onSite})
	}
	if b.isAggregate() && !b.unclear && !p.Off.Has(PartialAggregates) {
		onSite := []syntax.Span{inputSpan(b)}
		for _, e := range b.groups {
			onSite = append(onSite, e.Pos())
		}
		for _, call := range b.aggregates {
			onSite = append(onSite, call.Span)
		}
		partly(byPartials, onSite)
	}
	partly(byColumns, append(p.rowSubqueries(b, at), inputSpan(b)))
	return options
}

// allowed reports whether each call in q would be evaluated on a member that can.
func (p *planner) allowed(q *query, o option, outer *site) bool {
	if o.method == inSitu {
		return true
	}
	if p.Off.Has(Broadcast) && len(p.tenancy.ties) == 0 &&
		slices.ContainsFunc(p.tablesIn(q.span), func(src *source) bool { return !p.inPlace(src, o.at) }) {
		return false
	}
	return !slices.ContainsFunc(p.callsIn(q.span), func(c *call) bool {
		at := o.at
		if o.onSite != nil && !within(o.onSite, c.node.Pos()) {
			at = outer
		}
		// A volatile value in something that each member evaluates for itself would differ between them.
		repeated := at.isSplit() && c.volatile && slices.ContainsFunc(p.queries, func(inner *query) bool {
			return inner != q && q.span.Contains(inner.span) && inner.span.Contains(c.node.Pos()) && !inner.dependent
		})
		return repeated || (!c.once && !c.on.Covers(at.members))
	})
}

func (p *planner) costOf(q *query, o option, top bool) float64 {
	cost := p.shippingCost(q, o.at) + 1e9*float64(p.tenancy.broken(q.span, o.at))
	if o.method == inSitu {
		return cost
	}
	rows := 0.0
	for _, src := range p.tablesIn(q.span) {
		if o.at.local[src] || (!o.at.isSplit() && p.inPlace(src, o.at)) {
			z := p.sizes[src]
			rows = max(rows, z.rows)
			// Keys from outside q narrow only a fetch.
			if slices.ContainsFunc(z.keysFrom, func(r ref) bool { return !q.span.Contains(r.source.node.Pos()) }) {
				rows = max(rows, z.own)
			}
		}
	}
	shipped := stepCost + 1 + 2*rows
	switch {
	case o.method == byColumns:
		return cost + shipped + 1
	case o.method == byRows && top:
		return cost
	case o.method == byRows:
		return cost + stepCost + (shipped-stepCost)*reduction(q)
	}
	return cost + stepCost/2 + (shipped-stepCost)*reduction(q)*1.01
}

// regroup keeps a GROUP BY of a table's key valid once the table is only rows without a key:
// the table's other columns that the block uses are grouped by too.
func (p *planner) regroup(b *block, keyless func(*source) bool) {
	p.alignRepeats(b)
	if len(b.sel.GroupBy) == 0 || b.sel.GroupingSets {
		return
	}
	var added []template
	var seen []ref
	p.afterGrouping(b, func(e syntax.Expr) bool {
		r, ok := p.refOf(e)
		if !ok || r.source.block != b || !keyless(r.source) || p.isGrouped(b, r) || !p.groupsByKeyOf(b, r.source) {
			return !slices.ContainsFunc(b.aggregates, func(call *syntax.Call) bool { return call == e })
		}
		if !p.traits().GroupsByKey {
			return false
		}
		if anyValue := p.traits().AnyValue; anyValue.Before != "" && !isComparable(r.source.table.columns[r.column].Type) {
			p.replace(e, wrapped(anyValue, p.print(e)))
		} else if !slices.Contains(seen, r) {
			seen, added = append(seen, r), append(added, p.print(e))
		}
		return false
	})
	p.groupAlsoBy(b, added)
}

// alignRepeats gives each copy of a key of GROUP BY or DISTINCT the key's own shipped rows, since the engine
// accepts the block only if it sees one expression in them.
func (p *planner) alignRepeats(b *block) {
	keys := slices.Concat(b.groups, b.sel.DistinctOn)
	for _, o := range b.query.outputs {
		if b.sel.Distinct {
			keys = append(keys, o.expr)
		}
	}
	first := map[string]syntax.Expr{}
	for _, key := range slices.Backward(keys) {
		if _, isName := syntax.Unparen(key).(*syntax.Column); !isName && p.contains(key, isSubquery) {
			first[p.fingerprint(key)] = syntax.Unparen(key)
		}
	}
	if len(first) == 0 {
		return
	}
	p.afterGrouping(b, func(e syntax.Expr) bool {
		key := first[p.fingerprint(e)]
		if key != nil && key != e {
			p.replace(e, p.print(key))
		}
		return key == nil || key == e
	})
}

func (p *planner) groupAlsoBy(b *block, columns []template) {
	if len(columns) > 0 {
		p.replace(b.sel.GroupSpan, compose(p.print(b.sel.GroupSpan), text(", "), joined(columns, ", ")))
	}
}

func (s *statement) isGrouped(b *block, r ref) bool {
	return slices.ContainsFunc(b.groups, func(e syntax.Expr) bool {
		g, ok := s.refOf(e)
		return ok && g == r
	})
}

// groupedKey returns a key of src's table that the block groups by, and that no NULL makes ambiguous.
func (s *statement) groupedKey(b *block, src *source) []int {
	if src.table == nil {
		return nil
	}
	for i, key := range src.table.uniqueKeys() {
		// SQLite lets a primary key be NULL. Tenants must be kept apart by it all the same.
		tenants := i == 0 && isSpread(src) && slices.ContainsFunc(src.table.def.Indexes, func(index catalog.Index) bool { return index.Primary })
		if !slices.ContainsFunc(key, func(column int) bool {
			c := src.table.columns[column]
			return (!c.NotNull && !c.AutoIncrement && !tenants) || !s.isGrouped(b, ref{src, column})
		}) {
			return key
		}
	}
	return nil
}

// groupsByKeyOf reports whether each group has one row of src. For a spread table that remains to be checked.
func (p *planner) groupsByKeyOf(b *block, src *source) bool {
	key := p.groupedKey(b, src)
	if key != nil && src.table.placement == spread {
		p.tenancy.need(keyUse{source: src, key: key})
	}
	return key != nil
}

// afterGrouping walks the expressions that are evaluated after FROM and WHERE, less the keys that only name
// a result column. visit returns whether to go on into an expression's parts.
func (s *statement) afterGrouping(b *block, visit func(syntax.Expr) bool) {
	q := b.query
	var roots []syntax.Node
	for _, item := range b.sel.Items {
		if columns, ok := s.stars[item]; ok {
			for _, o := range columns {
				roots = append(roots, o.expr)
			}
		} else {
			roots = append(roots, item.Expr)
		}
	}
	for _, e := range slices.Concat(b.sel.GroupBy, b.sel.DistinctOn) {
		roots = append(roots, e)
	}
	if b.sel.Having != nil {
		roots = append(roots, b.sel.Having)
	}
	for _, w := range b.sel.Windows {
		roots = append(roots, w)
	}
	for _, item := range q.orderBy {
		roots = append(roots, item.Expr)
	}
	for _, root := range roots {
		syntax.Walk(root, func(node syntax.Node) bool {
			switch e := node.(type) {
			case *syntax.Literal, *syntax.Param:
				return false
			case *syntax.Paren:
				return true
			case *syntax.Column:
				return s.bindings[e].output == nil && visit(e)
			case syntax.Expr:
				return visit(e)
			}
			return true
		})
	}
}
