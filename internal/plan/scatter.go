package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// hiddenColumns are what a member selects after the user's columns, for the merge alone.
type hiddenColumns struct {
	p      *planner
	exprs  []template
	prints []string
}

// key returns the column that carries e, which is also the result column at place unless that is -1.
// Hidden columns are numbered from the end, so the select list has them last to first.
func (h *hiddenColumns) key(e syntax.Expr, place int, t sqltype.Type) (Key, error) {
	if place >= 0 && !h.p.needsCarrying(t) {
		return Key{Column: place, Type: t}, nil
	}
	if h.p.isUnsure(e) || (h.p.isVolatile(e) && (place >= 0 || h.p.needsCarrying(t))) {
		return Key{}, errDeclined
	}
	print := h.p.fingerprint(e)
	if i := slices.Index(h.prints, print); i >= 0 {
		return Key{Column: ^i, Type: t}, nil
	}
	h.prints = append(h.prints, print)
	h.exprs = append(h.exprs, h.p.carry(h.p.inline(e), t))
	return Key{Column: ^(len(h.exprs) - 1), Type: t}, nil
}

func hiddenName(column int) text { return text("federate_" + strconv.Itoa(-column)) }

func (h *hiddenColumns) items() template {
	var t template
	for i, e := range slices.Backward(h.exprs) {
		t = compose(t, text(", "), e, text(" AS "), hiddenName(^i))
	}
	return t
}

// rowMerge is how the members' rows of a block become its rows.
type rowMerge struct {
	hidden   hiddenColumns
	order    []SortKey
	distinct []Key
	page     *Page
	// outputs has the carried result columns that are to be shipped, and nil for each that is a constant.
	outputs []*Key
}

// scatter has the members at a site run q, and merges their rows.
func (p *planner) scatter(q *query, at, outer *site, top bool) (Step, error) {
	if q.block == nil || (top && !at.isSplit()) {
		if err := p.completeParts(q, at); err != nil {
			return nil, err
		}
		return at.ask("scatter", p.print(q.span)), nil
	}
	b := q.block
	if b.sel.GroupOrdered || (!top && q.open && !q.existential) {
		return nil, errDeclined
	}
	if err := p.completeInputs(q, at, nil); err != nil {
		return nil, err
	}
	p.regroup(b, func(src *source) bool { return src.table != nil && !p.inPlace(src, at) })
	m, err := p.planMerge(q, at, top)
	if err != nil {
		return nil, err
	}
	step := p.mergeSteps(q, at, m)
	if top {
		if len(m.hidden.exprs) > 0 {
			step = &Project{In: step, Hidden: len(m.hidden.exprs)}
		}
		return step, nil
	}
	return nil, p.shipResult(q, step, m.outputs, outer)
}

func (p *planner) planMerge(q *query, at *site, top bool) (m *rowMerge, err error) {
	m = &rowMerge{hidden: hiddenColumns{p: p}}
	if m.page, err = p.page(q); err != nil {
		return nil, err
	}
	var exprs []syntax.Expr
	var places []int
	if at.isSplit() {
		if exprs, places, err = p.orderOf(q); err != nil {
			return nil, err
		}
	}
	sorted := len(exprs)
	distinct := at.isSplit() && p.needsDistinct(q, at)
	// A hidden key that is not a result column would keep apart rows that DISTINCT makes one.
	if (distinct && q.open) || (q.block.sel.Distinct && len(q.block.sel.DistinctOn) == 0 && slices.Contains(places, -1)) {
		return nil, errDeclined
	}
	ships := !top && !q.existential
	if distinct || ships {
		for i, o := range q.outputs {
			if !isBareConstant(o.expr) {
				exprs, places = append(exprs, o.expr), append(places, i)
			}
		}
	}
	types, err := p.typesOf(q.block, at, exprs, true)
	if err != nil {
		return nil, err
	}
	if ships {
		m.outputs = make([]*Key, len(q.outputs))
	}
	for i, e := range exprs {
		key, err := m.hidden.key(e, places[i], types[i])
		if err != nil || (p.hidesDigits(e) && (i < sorted || ships) && !p.isMaterialized(q, i < sorted)) {
			return nil, errDeclined
		}
		if i < sorted {
			m.order = append(m.order, p.sortKeyOf(q.orderBy[i], key))
			continue
		}
		if distinct {
			m.distinct = append(m.distinct, key)
		}
		if ships {
			m.outputs[places[i]] = &key
		}
	}
	if distinct && len(m.distinct) == 0 {
		return nil, errDeclined
	}
	return m, nil
}

// isMaterialized reports whether the engine itself would store q's result, and so round it, before using it.
func (p *planner) isMaterialized(q *query, forSorting bool) bool {
	return q.block.isAggregate() && (forSorting || slices.ContainsFunc(p.sources, func(src *source) bool { return src.rowsFrom() == q }))
}

// isBareConstant reports whether e takes its type from where it is used, so that it must stay in the text.
func isBareConstant(e syntax.Expr) bool {
	switch syntax.Unparen(e).(type) {
	case *syntax.Literal, *syntax.Param:
		return true
	}
	return false
}

// memberSelect prints q up to its LIMIT, with more columns and one more condition.
func (p *planner) memberSelect(q *query, m *rowMerge, columns, condition template) template {
	b, sel := q.block, q.block.sel
	sql := compose(p.between(sel.Start, sel.Items[len(sel.Items)-1].End), columns, p.from(b), p.where(b, condition),
		p.between(inputSpan(b).End, sel.End))
	for i, item := range q.orderBy {
		key := p.print(item)
		// A volatile key must be evaluated once, for the sort and for the merge.
		if i < len(m.order) && m.order[i].Column < 0 && p.isVolatile(item.Expr) {
			key = compose(hiddenName(m.order[i].Column), p.between(item.Expr.Pos().End, item.End))
		}
		sql = compose(sql, []text{" ORDER BY ", ", "}[min(i, 1)], key)
	}
	return sql
}

// where prints a block's WHERE with what is implied from outside the block, and one more condition.
func (p *planner) where(b *block, condition template) template {
	var terms []template
	if b.where != nil {
		terms = append(terms, p.inline(b.where))
	}
	for _, src := range b.sources {
		if src.table == nil || src.padded || p.shipped[src] != nil {
			continue
		}
		for _, f := range p.impliedOn(src) {
			if !b.query.span.Contains(f.expr.Pos()) {
				terms = append(terms, f.text)
			}
		}
	}
	if condition != nil {
		terms = append(terms, condition)
	}
	switch len(terms) {
	case 0:
		return nil
	case 1:
		return compose(text(" WHERE "), terms[0])
	}
	return compose(text(" WHERE ("), joined(terms, ") AND ("), text(")"))
}

func (p *planner) mergeSteps(q *query, at *site, m *rowMerge) Step {
	limited := m.page != nil && m.page.count != nil
	if limited && len(q.locks) > 0 && at.isSplit() {
		if claim := p.claim(q, at, m); claim != nil {
			return claim
		}
	}
	sql := p.memberSelect(q, m, m.hidden.items(), nil)
	if limited && (!p.Off.Has(TopN) || len(q.locks) > 0) {
		sql = append(sql, text(" LIMIT "), pageEnd{m.page})
	}
	if len(q.locks) > 0 {
		sql = compose(sql, text(" "), p.locksAt(q, at))
	}
	step := m.ordered(at.ask("scatter", sql))
	if m.distinct != nil {
		step = &Distinct{In: step, Keys: m.distinct}
	}
	if m.page != nil {
		step = &Limit{In: step, Page: m.page}
	}
	return step
}

func (m *rowMerge) ordered(ask *Ask) Step {
	if m.order == nil {
		return ask
	}
	return &Ordered{Ask: ask, Keys: m.order}
}

// shipResult replaces q with a SELECT of the rows of step.
func (p *planner) shipResult(q *query, step Step, outputs []*Key, outer *site) error {
	var columns []int
	var types []sqltype.Type
	var exprs []syntax.Expr
	for i, key := range outputs {
		if key != nil {
			columns, types, exprs = append(columns, key.Column), append(types, key.Type), append(exprs, q.outputs[i].expr)
		}
	}
	for i, e := range exprs {
		if p.losesStrength(q, e, types[i]) {
			return errDeclined
		}
	}
	rows, err := p.newRows("subquery", &Project{In: step, Columns: append([]int{}, columns...)}, types, exprs, outer)
	if err != nil {
		return err
	}
	items := []template{}
	next := 0
	for i, key := range outputs {
		value := p.print(q.outputs[i].expr)
		if key != nil {
			value = rows.value(next)
			next++
		}
		items = append(items, compose(value, text(" AS "+p.quote(q.outputs[i].name))))
	}
	if len(items) == 0 {
		items = append(items, template{text("1")})
	}
	p.replace(q.span, compose(text("SELECT "), joined(items, ", "), text(" FROM "), rows.table()))
	return nil
}

// shippedRows are computed rows that stand in a block's FROM.
type shippedRows struct {
	input *Input
	alias string
	// bare marks the columns that must not convert what they are compared with, as the expression did not.
	bare []bool
}

// newRows makes an input of a step whose columns have the values of exprs, where those are not nil.
func (p *planner) newRows(what string, step Step, types []sqltype.Type, exprs []syntax.Expr, outer *site) (*shippedRows, error) {
	rows := &shippedRows{input: &Input{Step: step, what: what}, bare: make([]bool, len(types))}
	for i, t := range types {
		// The name must be none of the user's: in GROUP BY, a column hides an alias.
		rows.input.columns = append(rows.input.columns, dialect.Column{Name: "federate_" + columnName(i), Type: t})
	}
	p.aliases++
	rows.alias = "federate_rows" + strconv.Itoa(p.aliases)
	for i, e := range exprs {
		if e == nil {
			continue
		}
		r, isColumn := p.refOf(e)
		_, declared := p.declaredType(e)
		if isColumn && declared {
			if err := p.keepType(rows.input, i, r, outer); err != nil {
				return nil, err
			}
		} else if types[i].Class == sqltype.Text && slices.ContainsFunc(p.callsIn(e), func(c *call) bool { return strings.HasPrefix(c.name, "json") }) {
			return nil, errDeclined // MariaDB's JSON is text that only remembers being JSON where it is made
		} else if p.traits().Affinities {
			if p.mayHaveAffinity(e) {
				return nil, errDeclined // the engine does not tell which
			}
			rows.bare[i] = true
		}
	}
	return rows, nil
}

func (s *statement) mayHaveAffinity(e syntax.Expr) bool {
	switch e := syntax.Unparen(e).(type) {
	case *syntax.Column, *syntax.Cast, *syntax.Collate:
		return true
	case *syntax.Subquery:
		q := s.queryOf[e.Query]
		return e.Kind == syntax.ScalarSubquery && (q.block == nil || q.open || s.mayHaveAffinity(q.outputs[0].expr))
	}
	return false
}

func (r *shippedRows) column(i int) template {
	return template{text(r.alias + "." + r.input.columns[i].Name)}
}

// value is column for use in place of the expression that it came from.
func (r *shippedRows) value(i int) template {
	if r.bare[i] {
		return compose(text("(+"), r.column(i), text(")"))
	}
	return r.column(i)
}

func (r *shippedRows) table() template {
	return template{&relation{input: r.input}, text(" " + r.alias)}
}

// rowSubqueries returns the subqueries outside FROM and WHERE that are evaluated for each row and use local tables.
func (p *planner) rowSubqueries(b *block, at *site) []syntax.Span {
	var spans []syntax.Span
	p.afterGrouping(b, func(e syntax.Expr) bool {
		sub, ok := e.(*syntax.Subquery)
		if !ok {
			return true
		}
		perRow := !b.isAggregate() || slices.ContainsFunc(b.aggregates, func(call *syntax.Call) bool { return call.Contains(sub.Span) })
		if perRow && !b.unclear && slices.ContainsFunc(p.tablesIn(sub.Span), func(src *source) bool { return at.local[src] }) {
			spans = append(spans, sub.Span)
		}
		return false
	})
	return spans
}

// gather has the members run a block's FROM and WHERE, and leaves the rest of it to run over their rows.
func (p *planner) gather(q *query, o option, outer *site) error {
	b := q.block
	if q.open || b.unclear {
		return errDeclined
	}
	var exprs []syntax.Expr
	uses := map[syntax.Expr]int{}
	places := map[string]int{}
	clear := true
	p.afterGrouping(b, func(e syntax.Expr) bool {
		if column, ok := e.(*syntax.Column); ok {
			bound := p.bindings[column]
			clear = clear && !bound.unsure && (bound.block != b || bound.column != allColumns || bound.source.table == nil)
			if bound.block != b {
				return false
			}
		} else if !slices.Contains(o.onSite, e.Pos()) {
			return true
		}
		print := p.fingerprint(e)
		if _, seen := places[print]; !seen {
			places[print], exprs = len(exprs), append(exprs, e)
		}
		uses[e] = places[print]
		return false
	})
	if !clear {
		return errDeclined
	}
	if err := p.completeInputs(q, o.at, o.onSite); err != nil {
		return err
	}
	return p.gatherColumns(q, o, outer, exprs, uses)
}

func (p *planner) gatherColumns(q *query, o option, outer *site, exprs []syntax.Expr, uses map[syntax.Expr]int) error {
	b := q.block
	types, err := p.typesOf(b, o.at, exprs, false)
	if err != nil {
		return err
	}
	carried := []template{}
	for i, e := range exprs {
		if p.hidesDigits(e) {
			return errDeclined
		}
		carried = append(carried, p.carry(p.inline(e), types[i]))
	}
	if len(carried) == 0 {
		carried = append(carried, template{text("1")})
	}
	ask := o.at.ask("scatter", compose(text("SELECT "), numbered(carried), p.from(b), p.where(b, nil)))
	rows, err := p.newRows("joined rows", ask, types, exprs, outer)
	if err != nil {
		return err
	}
	for e, place := range uses {
		p.replace(e, rows.value(place))
	}
	if err := p.finishOver(q, o, outer, rows); err != nil {
		return err
	}
	p.regroup(b, func(src *source) bool { return src.table != nil })
	return nil
}

// finishOver makes rows a block's only input, and completes the subqueries that are still in its text.
func (p *planner) finishOver(q *query, o option, outer *site, rows *shippedRows) error {
	p.replace(inputSpan(q.block), rows.table())
	for _, nested := range q.nested {
		if !within(o.onSite, nested.whole) {
			if err := p.complete(nested, outer); err != nil {
				return err
			}
		}
	}
	return nil
}
