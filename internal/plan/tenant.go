package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/sqltype"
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
	// other is the table that the key is compared with, if that is known.
	other *source
}

func (t *tenancy) need(use keyUse) {
	if use.source.table.isSplit() && !slices.ContainsFunc(t.keys, func(known keyUse) bool {
		return known.source == use.source && known.other == use.other && slices.Equal(known.key, use.key)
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

// followsForeignKey reports whether two spread tables are joined on all columns of a key between them.
func followsForeignKey(a, b *source, joined func(x, y ref) bool) bool {
	refers := func(child, parent *source) bool {
		for _, key := range child.table.def.ForeignKeys {
			own, theirs := child.table.columnsNamed(key.Columns), parent.table.columnsNamed(key.ParentColumns)
			if keys := parent.table.uniqueKeys(); len(theirs) == 0 && len(keys) > 0 {
				theirs = keys[0]
			}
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
	return isSpread(a) && isSpread(b) && (refers(a, b) || refers(b, a))
}

// comparisons maps each pair of tables to the pairs of their columns that the statement tests for equality.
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
			if related && (s.colocated(a, b) || followsForeignKey(a, b, joined)) && !t.tied(a, b) {
				t.ties = append(t.ties, tie{a, b})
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
			if node.Op == "=" || node.Op == "<=>" || node.Op == "IS NOT DISTINCT FROM" {
				note(s.valuesOf(node.Left), s.valuesOf(node.Right))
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
		return followsForeignKey(src, other, linked)
	}
	return slices.Contains(src.partners, other) || slices.ContainsFunc(src.links, func(l link) bool {
		return slices.ContainsFunc(p.equals(ref{src, l.column}, true), func(r ref) bool { return r.source == other })
	})
}

// tenantChecks covers what the plan does not join within each member: there, keys must not repeat.
func (p *planner) tenantChecks() ([]Check, error) {
	together := func(a, b *source) bool {
		return slices.ContainsFunc(p.sites, func(at *site) bool { return at.local[a] && at.local[b] })
	}
	for _, pair := range p.tenancy.ties {
		if !together(pair.a, pair.b) && !slices.ContainsFunc(p.tenancy.keys, func(use keyUse) bool {
			return tie{use.source, use.other} == pair || tie{use.other, use.source} == pair
		}) {
			return nil, api.Unsupportedf("tables %q and %q are colocated, but this statement cannot join them within each member: "+
				"join them directly, or ask each member with OnMember", pair.a.table, pair.b.table)
		}
	}
	var checks []Check
	var done []keyUse
	for _, use := range p.tenancy.keys {
		other := use.other
		use.other = nil
		if together(use.source, other) || slices.ContainsFunc(done, func(d keyUse) bool {
			return d.source == use.source && slices.Equal(d.key, use.key)
		}) {
			continue
		}
		check, err := p.disjointCheck(use)
		if err != nil {
			return nil, err
		}
		done, checks = append(done, use), append(checks, check)
	}
	return checks, nil
}

// disjoint checks that no value of a spread table's unique key is on two members.
type disjoint struct {
	table *table
	key   []int
	// ranges, if set, gives each member's least and greatest value of the key's first column.
	ranges *Ask
	// keys gives the values that could matter, and once each of them.
	keys, once Step
}

func (p *planner) disjointCheck(use keyUse) (Check, error) {
	src, t := use.source, use.source.table
	f, err := p.newFetch(src, use.key)
	if err != nil {
		return nil, err
	}
	// A row that fails a filter still shows that its key repeats. So only keys narrow this fetch.
	f.filters, f.keys = nil, []keyFeed{}
	if z := p.sizes[src]; z.isFew() && z.rows < float64(t.rows)/2 && z.keysFrom == nil && t.isIndexed(use.key[0]) {
		feed, err := p.keysOf(ref{src, use.key[0]})
		if err != nil {
			return nil, err
		}
		f.keyColumn, f.keys = use.key[0], []keyFeed{feed}
	} else if z.keysFrom != nil && slices.Contains(use.key, z.column) {
		f.keys = nil
	}
	once := &Distinct{In: &Stored{Input: f.input}}
	for i, column := range use.key {
		once.Keys = append(once.Keys, Key{Column: i, Type: t.columns[column].Type})
	}
	check := &disjoint{table: t, key: use.key, keys: once.In, once: once}
	if first := t.columns[use.key[0]]; first.Type.Class == sqltype.Int && src.unlike().Empty() {
		name := p.quote(first.Name)
		bound := func(fn string) template {
			return template{text("(SELECT " + fn + "(" + name + ") FROM "), tableName{t}, text(")")}
		}
		check.ranges = siteOn(t.holders).ask("key range", compose(text("SELECT "), bound("MIN"), text(", "), bound("MAX")))
	}
	return check, nil
}

// tableName is a table's name as each member has it.
type tableName struct{ table *table }

func (n tableName) write(w *writer) error {
	w.WriteString(n.table.nameOn(w))
	return nil
}

func (d *disjoint) Verify(_ *Run, read func(Step) ([][]driver.Value, error)) error {
	if d.ranges != nil {
		ranges, err := read(d.ranges)
		if err != nil || areApart(ranges) {
			return err
		}
	}
	// NULL equals nothing, so it may repeat.
	count := func(step Step) (int, error) {
		rows, err := read(step)
		return len(slices.DeleteFunc(rows, func(row []driver.Value) bool {
			return slices.ContainsFunc(row, func(v driver.Value) bool { return v == nil })
		})), err
	}
	all, err := count(d.keys)
	if err != nil {
		return err
	}
	if different, err := count(d.once); err != nil || different == all {
		return err
	}
	return api.Unsupportedf("the statement matches rows of %s, but its values repeat between members, so rows of different members "+
		"would be paired: declare the tables colocated (or a foreign key) if their rows relate only within a member, "+
		"or replicated if each member has a copy", d)
}

func (d *disjoint) String() string {
	var names []string
	for _, column := range d.key {
		names = append(names, d.table.columns[column].Name)
	}
	return fmt.Sprintf("table %q by its key (%s)", d.table, strings.Join(names, ", "))
}

func areApart(ranges [][]driver.Value) bool {
	var spans [][2]int64
	for _, row := range ranges {
		low, lowOK := row[0].(int64)
		high, highOK := row[1].(int64)
		switch {
		case row[0] == nil:
		case !lowOK || !highOK || slices.ContainsFunc(spans, func(s [2]int64) bool { return low <= s[1] && s[0] <= high }):
			return false
		default:
			spans = append(spans, [2]int64{low, high})
		}
	}
	return true
}
