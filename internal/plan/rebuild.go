package plan

import (
	"slices"
	"strings"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// rebuildSuffix marks the copy that GORM builds of a SQLite table, to change it, and then renames.
const rebuildSuffix = "__temp"

// rebuilt returns the name of the table that name is such a copy of.
func (f *Federation) rebuilt(name string) (string, bool) {
	original, ok := strings.CutSuffix(name, rebuildSuffix)
	return original, ok && f.traits().KeepsDefinitions
}

// ruleFor finds a table's rule, which a partition and a rebuilt copy take from their table.
func (l *locator) ruleFor(namespace, name string) (route.Rule, bool) {
	if rule, ok := l.Rules.Rule(l.ruleNamespace(namespace), name); ok {
		return rule, true
	}
	if original, ok := l.rebuilt(name); ok {
		return l.Rules.Rule(l.ruleNamespace(namespace), original)
	}
	if held, _ := l.Catalog.Find(l.Rules.Home, namespace, name, false); held != nil && held.PartitionOf != "" {
		return l.Rules.Rule(held.Namespace, held.PartitionOf)
	}
	return route.Rule{}, false
}

// readRebuild has each member fill its own part of a rebuilt copy, if no row can move and no key needs a check across members.
func (p *Prepared) readRebuild(s *statement) bool {
	insert, ok := s.tree.(*syntax.Insert)
	if !ok || insert.Source == nil || len(s.sources) != 2 || len(s.calls) > 0 || s.write.returning {
		return false
	}
	to, from, q := s.sources[0].table, s.sources[1].table, s.queryOf[insert.Source]
	if to == nil || from == nil || q == nil || q.block == nil || q.block.sel == nil || q.block.sel.Distinct || q.block.isAggregate() || q.limit != nil {
		return false
	}
	if original, ok := s.rebuilt(to.name); !ok || original != from.name || !from.isSplit() || !placedAlike(from, to) || !from.foreign.Empty() {
		return false
	}
	if from.placement == sharded && !s.copiesKeys(insert, q, from, to) {
		return false
	}
	p.sendAsItIs(s.locator, from.holders, &Write{Kind: RowWrite})
	return true
}

// copiesKeys reports whether the shard key and every other key of the copy hold because the original's do.
func (s *statement) copiesKeys(insert *syntax.Insert, q *query, from, to *table) bool {
	if to.sharder == nil || from.sharder == nil || len(insert.Columns) != len(q.outputs) {
		return false
	}
	copied := func(name string) bool {
		place := slices.IndexFunc(insert.Columns, func(c syntax.Ident) bool { return strings.EqualFold(c.Name, name) })
		if place < 0 || to.column(name) < 0 {
			return false
		}
		r, ok := s.refOf(q.outputs[place].expr)
		if !ok || r.column != from.column(name) {
			return false
		}
		was, is := from.columns[r.column].Type, to.columns[to.column(name)].Type
		return was.Affinity == is.Affinity && was.Collation == is.Collation
	}
	allCopied := func(names []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !copied(name) })
	}
	for _, index := range to.def.Indexes {
		if index.Unique && !(allCopied(index.Columns) && slices.ContainsFunc(from.def.Indexes, func(old catalog.Index) bool {
			return old.Unique && !old.Partial && !index.Partial && slices.Equal(old.Columns, index.Columns)
		})) {
			return false
		}
	}
	for _, key := range to.def.Kept {
		if !allCopied(key.Columns) || !slices.ContainsFunc(from.def.Kept, func(old catalog.ForeignKey) bool {
			return old.Parent == key.Parent && slices.Equal(old.Columns, key.Columns) && slices.Equal(old.ParentColumns, key.ParentColumns)
		}) {
			return false
		}
	}
	return copied(to.rule.Column)
}
