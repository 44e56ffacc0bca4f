package plan

import (
	"slices"

	"github.com/federate/federate/internal/syntax"
)

// bindFrom adds FROM's sources to the block. It returns the work of binding the join conditions,
// which must wait for the select list because SQLite lets them use its aliases.
func (s *statement) bindFrom(b *block, from []syntax.TableExpr, outer *scope) []func() {
	var conditions []func()
	var visit func(syntax.TableExpr)
	visit = func(node syntax.TableExpr) {
		first := len(b.sources)
		lateral := &scope{outer: outer, query: b.query, block: b, sources: b.sources}
		switch node := node.(type) {
		case *syntax.TableName:
			s.bindTableName(node, b, lateral)
			s.bindExprs(lateral, node.Exprs...)
		case *syntax.DerivedTable:
			if !node.Lateral {
				lateral = &scope{outer: outer, query: b.query}
			}
			derived := s.bindQuery(node.Query, lateral, nil)
			s.addSource(&source{node: node, alias: node.Alias, derived: derived}, b, nil)
		case *syntax.TableFunc:
			s.bindTableFunc(node, b, lateral)
		case *syntax.ParenTable:
			for _, inner := range node.Tables {
				visit(inner)
			}
			if node.Alias.Name.Name != "" {
				s.hideBehindAlias(node, b, first)
			}
		case *syntax.Join:
			visit(node.Left)
			middle := len(b.sources)
			visit(node.Right)
			left, right := b.sources[first:middle:middle], slices.Clip(b.sources[middle:])
			s.bindUsing(node, b, left, right)
			joined := slices.Clip(b.sources[first:])
			conditions = append(conditions, func() {
				if s.traits().AliasesInWhere {
					joined = b.sources
				}
				s.bindExprs(&scope{outer: outer, query: b.query, block: b, sources: joined, clause: inWhere}, node.On)
			})
		}
	}
	for _, node := range from {
		visit(node)
	}
	return conditions
}

func (s *statement) bindTableName(node *syntax.TableName, b *block, in *scope) *source {
	if c := s.findCTE(in, node.Name); c != nil {
		src := &source{node: node, alias: node.Alias, name: node.Name.Last().Name, cte: c}
		c.readers = append(c.readers, src)
		c.recursive = c.recursive || c.node.Contains(node.Span)
		for ; !slices.Contains(in.ctes, c); in = in.outer {
			if in.query != nil {
				in.query.dependent = true
			}
		}
		return s.addSource(src, b, c.node.Columns)
	}
	return s.bindTable(node, b)
}

func (s *statement) bindTable(node *syntax.TableName, b *block) *source {
	src := &source{node: node, alias: node.Alias, name: node.Name.Last().Name, table: s.locateName(node.Name)}
	return s.addSource(src, b, nil)
}

func (s *statement) bindTableFunc(node *syntax.TableFunc, b *block, in *scope) {
	src := &source{node: node, alias: node.Alias, open: true}
	for _, call := range node.Calls {
		s.bindExprs(in, call)
		src.name = call.Func
	}
	s.addSource(src, b, node.Columns)
}

// hideBehindAlias handles (a JOIN b) AS j: any of the columns may be meant by j's, so all count as used.
func (s *statement) hideBehindAlias(node *syntax.ParenTable, b *block, first int) {
	for _, src := range b.sources[first:] {
		s.use(ref{src, allColumns}, node.Span)
	}
	b.unclear = true
	s.addSource(&source{node: node, alias: node.Alias, open: true}, b, nil)
}

func (s *statement) addSource(src *source, b *block, declared []syntax.Ident) *source {
	src.block = b
	if src.alias.Name.Name != "" {
		src.name = src.alias.Name.Name
	}
	switch q := src.rowsFrom(); {
	case src.table != nil:
		src.open = src.table.def == nil
		for _, c := range src.table.columns {
			src.columns = append(src.columns, c.Name)
		}
	case q != nil && !q.open && len(q.outputs) > 0:
		src.open = src.cte != nil && len(src.cte.node.Extra) > 0
		for _, o := range q.outputs {
			src.columns = append(src.columns, o.name)
		}
	default:
		src.open = true
	}
	for _, names := range [][]syntax.Ident{declared, src.alias.Columns} {
		for i, name := range names {
			if i == len(src.columns) {
				src.columns = append(src.columns, "")
			}
			src.columns[i] = name.Name
		}
	}
	if src.table != nil && len(src.alias.Columns) > 0 {
		src.columns = src.columns[:len(src.table.columns)]
		src.needsOrder = true
		s.use(ref{src, allColumns}, src.alias.Span)
	}
	b.sources = append(b.sources, src)
	s.sources = append(s.sources, src)
	s.sourceOf[src.node] = src
	return src
}

func (s *statement) bindUsing(join *syntax.Join, b *block, left, right []*source) {
	var names []string
	for _, name := range join.Using {
		names = append(names, name.Name)
	}
	both := slices.Concat(left, right)
	anyOpen := slices.ContainsFunc(both, func(src *source) bool { return src.open })
	if join.Natural {
		for _, src := range right {
			for _, name := range src.columns {
				if len(s.columnsCalled(left, name)) > 0 {
					names = append(names, name)
				}
			}
		}
	}
	if (join.Natural && anyOpen) || join.UsingAlias.Name != "" {
		b.unclear = true
		b.merged = append(b.merged, mergedColumn{})
		for _, src := range both {
			s.use(ref{src, allColumns}, join.Span)
		}
	}
	for _, name := range names {
		for _, r := range s.columnsCalled(both, name) {
			s.use(r, join.Span)
		}
		l, leftSure := s.oneColumn(b, left, name)
		r, rightSure := s.oneColumn(b, right, name)
		merged := mergedColumn{name: name, value: l, either: join.Kind == syntax.FullJoin || !leftSure || !rightSure}
		if join.Kind == syntax.RightJoin || l.source == nil {
			merged.value = r
		}
		b.merged = append(b.merged, merged)
		if leftSure && rightSure {
			if b.equated == nil {
				b.equated = map[*syntax.Join][][2]ref{}
			}
			b.equated[join] = append(b.equated[join], [2]ref{l, r})
		}
	}
}

func (s *statement) columnsCalled(sources []*source, name string) []ref {
	var found []ref
	for _, src := range sources {
		for i, column := range src.columns {
			if s.sameName(column, name) {
				found = append(found, ref{src, i})
			}
		}
	}
	return found
}

// oneColumn finds the column that an unqualified name means among sources, and reports whether that is certain.
func (s *statement) oneColumn(b *block, sources []*source, name string) (ref, bool) {
	found := s.columnsCalled(sources, name)
	if len(found) == 0 {
		return ref{}, false
	}
	joins := 0
	var last mergedColumn
	for _, m := range b.merged {
		if s.sameName(m.name, name) && slices.Contains(found, m.value) {
			joins, last = joins+1, m
		}
	}
	if joins == 0 {
		return found[0], len(found) == 1
	}
	return last.value, !last.either && joins == len(found)-1
}
