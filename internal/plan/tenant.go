package plan

import (
	"slices"
	"strings"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/syntax"
)

// tenancy is what keeps a statement from pairing one member's rows of a spread table with another's by
// a key that each member numbers for itself.
type tenancy struct {
	// ties are the pairs of tables that must be joined within each member.
	ties []tie
	// keys are the unique keys that the statement takes to name one row.
	keys []keyUse
}

type tie struct{ a, b *source }

type keyUse struct {
	source *source
	key    []int
	// parent, if set, is the table whose key it is, and which source refers to.
	parent *table
	// other is the table that the key is compared with, if that is known.
	other *source
}

func (u keyUse) sameKey(other keyUse) bool {
	return u.source == other.source && u.parent == other.parent && slices.Equal(u.key, other.key)
}

func (u keyUse) uses() []use { return []use{{column: u.key[0]}} }

func (t *tenancy) need(use keyUse) {
	if use.source.table.isSplit() && !slices.ContainsFunc(t.keys, func(known keyUse) bool {
		return known.sameKey(use) && known.other == use.other
	}) {
		t.keys = append(t.keys, use)
	}
}

func (t *tenancy) tied(a, b *source) bool {
	return slices.Contains(t.ties, tie{a, b}) || slices.Contains(t.ties, tie{b, a})
}

// broken counts the ties within span that a site does not keep.
func (t *tenancy) broken(span syntax.Span, at *site) int {
	n := 0
	for _, pair := range t.ties {
		if span.Contains(pair.a.node.Pos()) && span.Contains(pair.b.node.Pos()) && (!at.local[pair.a] || !at.local[pair.b]) {
			n++
		}
	}
	return n
}

func isSpread(src *source) bool {
	return src != nil && src.table != nil && src.table.placement == spread
}

func (s *statement) colocated(a, b *source) bool {
	return isSpread(a) && isSpread(b) && s.Rules.Colocated(a.table.name) && s.Rules.Colocated(b.table.name)
}

// parentKey returns the key of a spread table that a column refers to, if it does.
func (s *statement) parentKey(r ref) (parent *table, column int) {
	for _, key := range r.source.table.def.ForeignKeys {
		if len(key.Columns) != 1 || r.source.table.column(key.Columns[0]) != r.column {
			continue
		}
		namespace := key.ParentNamespace
		if namespace == r.source.table.def.Namespace {
			namespace = r.source.table.namespace
		}
		parent := s.locate(namespace, key.Parent)
		if columns := parentColumns(parent, key); parent.placement == spread && len(columns) == 1 && columns[0] >= 0 {
			return parent, columns[0]
		}
	}
	return nil, 0
}

func parentColumns(parent *table, key catalog.ForeignKey) []int {
	if keys := parent.uniqueKeys(); len(key.ParentColumns) == 0 && len(keys) > 0 {
		return keys[0]
	}
	return parent.columnsNamed(key.ParentColumns)
}

// areSiblings reports whether two tables are joined on columns that refer to the same spread table's key.
func (s *statement) areSiblings(a, b *source, joined func(x, y ref) bool) bool {
	for i := range a.table.columns {
		parent, key := s.parentKey(ref{a, i})
		for j := 0; parent != nil && j < len(b.table.columns); j++ {
			if other, otherKey := s.parentKey(ref{b, j}); other != nil && other.def == parent.def && otherKey == key && joined(ref{a, i}, ref{b, j}) {
				return true
			}
		}
	}
	return false
}

// groupsRowsOf reports whether the block groups a spread table by a key that r is part of, and uses its other
// columns as if each group had one row. That is so only within a member.
func (s *statement) groupsRowsOf(b *block, r ref) bool {
	src, bare := r.source, false
	if !isSpread(src) || src.nullable || !slices.Contains(s.groupedKey(b, src), r.column) {
		return false
	}
	s.afterGrouping(b, func(e syntax.Expr) bool {
		own, ok := s.refOf(e)
		bare = bare || (ok && own.source == src && !s.isGrouped(b, own))
		return !slices.ContainsFunc(b.aggregates, func(call *syntax.Call) bool { return call == e }) &&
			!slices.ContainsFunc(b.groups, func(g syntax.Expr) bool { return s.fingerprint(g) == s.fingerprint(e) })
	})
	return bare
}

// followsForeignKey reports whether two spread tables are joined on all columns of a key between them, or to a third.
func (s *statement) followsForeignKey(a, b *source, joined func(x, y ref) bool) bool {
	refers := func(child, parent *source) bool {
		for _, key := range child.table.def.ForeignKeys {
			own, theirs := child.table.columnsNamed(key.Columns), parentColumns(parent.table, key)
			follows := strings.EqualFold(key.Parent, parent.table.def.Name) && len(own) == len(theirs)
			for i := 0; follows && i < len(own); i++ {
				follows = joined(ref{child, own[i]}, ref{parent, theirs[i]})
			}
			if follows {
				return true
			}
		}
		return false
	}
	return isSpread(a) && isSpread(b) && (refers(a, b) || refers(b, a) || s.areSiblings(a, b, joined))
}

// comparisons maps each pair of tables to the pairs of their columns that the statement compares.
// A value that is not a table's column has no source.
type comparisons map[tie][][2]int

func (s *statement) findTenancy() *tenancy {
	t := &tenancy{}
	if !slices.ContainsFunc(s.sources, isSpread) {
		return t
	}
	compared := s.findComparisons()
	for _, a := range s.sources {
		for _, b := range append(slices.Clone(s.sources), nil) {
			pairs := compared[tie{a, b}]
			if !isSpread(a) || a == b {
				continue
			}
			joined := func(x, y ref) bool {
				return slices.Contains(compared[tie{x.source, y.source}], [2]int{x.column, y.column})
			}
			related := pairs != nil || slices.Contains(a.partners, b)
			if related && (s.colocated(a, b) || s.followsForeignKey(a, b, joined)) && !t.tied(a, b) {
				t.ties = append(t.ties, tie{a, b})
			}
			for _, pair := range pairs {
				if parent, column := s.parentKey(ref{a, pair[0]}); parent != nil && (b == nil || b.table.def != parent.def) {
					t.need(keyUse{source: a, key: []int{column}, parent: parent, other: b})
				}
			}
			for _, key := range a.table.uniqueKeys() {
				if !slices.ContainsFunc(key, func(column int) bool {
					return !slices.ContainsFunc(pairs, func(pair [2]int) bool { return pair[0] == column })
				}) {
					t.need(keyUse{source: a, key: key, other: b})
					break
				}
			}
		}
	}
	return t
}

func (s *statement) findComparisons() comparisons {
	compared := comparisons{}
	resolve := func(refs []ref) (columns []ref) {
		for _, r := range refs {
			origins, ok := []ref(nil), false
			if r.source != nil && r.column != allColumns {
				origins, ok = s.origins(r)
			}
			if columns = append(columns, origins...); !ok {
				columns = append(columns, ref{})
			}
		}
		return columns
	}
	note := func(left, right []ref) {
		for _, a := range resolve(left) {
			for _, b := range resolve(right) {
				compared[tie{a.source, b.source}] = append(compared[tie{a.source, b.source}], [2]int{a.column, b.column})
				compared[tie{b.source, a.source}] = append(compared[tie{b.source, a.source}], [2]int{b.column, a.column})
			}
		}
	}
	syntax.Walk(s.tree, func(node syntax.Node) bool {
		if x, q, _ := s.membership(node); q != nil {
			note(s.valuesOf(x), s.resultsOf(q))
		}
		switch node := node.(type) {
		case *syntax.Binary:
			if isComparison(node.Op) || node.Op == "<>" || node.Op == "<=>" || strings.HasSuffix(node.Op, "DISTINCT FROM") {
				note(s.valuesOf(node.Left), s.valuesOf(node.Right))
			}
		case *syntax.Between:
			note(s.valuesOf(node.X), slices.Concat(s.valuesOf(node.Low), s.valuesOf(node.High)))
		case *syntax.Quantified:
			if node.Array != nil {
				note(s.valuesOf(node.X), s.valuesOf(node.Array))
			} else {
				note(s.valuesOf(node.X), s.resultsOf(s.queryOf[node.Query]))
			}
		case *syntax.In:
			for _, item := range node.List {
				note(s.valuesOf(node.X), s.valuesOf(item))
			}
		}
		return true
	})
	for _, q := range s.queries {
		if q.block == nil {
			continue
		}
		for _, pairs := range q.block.equated {
			for _, pair := range pairs {
				note(pair[:1], pair[1:])
			}
		}
	}
	return compared
}

// valuesOf returns the columns whose values e may have or be made from.
func (s *statement) valuesOf(e syntax.Expr) []ref {
	var refs []ref
	syntax.Walk(e, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Query:
			refs = append(refs, s.resultsOf(s.queryOf[node])...)
			return false
		case *syntax.Call:
			return node.Func != "count" && node.Func != "sum" && node.Func != "avg"
		case *syntax.Column:
			// Lists of constants and table functions have no member to be mixed up with.
			if b := s.bindings[node]; b.output != nil {
				refs = append(refs, s.valuesOf(b.output.expr)...)
			} else if b.source != nil && (b.source.table != nil || len(s.tablesIn(b.source.node.Pos())) > 0 || b.source.cte != nil) {
				refs = append(refs, b.ref)
			}
		}
		return true
	})
	return refs
}

func (s *statement) resultsOf(q *query) []ref {
	var refs []ref
	for _, arm := range q.arms {
		refs = append(refs, s.resultsOf(arm)...)
	}
	for _, o := range q.outputs {
		if o.expr != nil {
			refs = append(refs, s.valuesOf(o.expr)...)
		}
	}
	return refs
}

// belongsWith reports whether src's rows matter only to rows of other that are on the same member.
func (p *planner) belongsWith(src, other *source) bool {
	if !p.tenancy.tied(src, other) {
		return false
	}
	linked := func(x, y ref) bool {
		if y.source == src {
			x, y = y, x
		}
		return slices.Contains(p.equals(x, true), y)
	}
	if !p.colocated(src, other) {
		return p.followsForeignKey(src, other, linked)
	}
	return slices.Contains(src.partners, other) || slices.ContainsFunc(src.links, func(l link) bool {
		return slices.ContainsFunc(p.equals(ref{src, l.column}, true), func(r ref) bool { return r.source == other })
	})
}

// tableName is a table's name as each member has it.
type tableName struct{ table *table }

func (n tableName) write(w *writer) error {
	w.WriteString(n.table.nameOn(w))
	return nil
}
