package plan

import (
	"slices"

	"github.com/federate/federate/internal/syntax"
)

// inKeyOrder sorts a lookup by a list of generated ids, as one database's index would. SQL does not promise that order,
// but applications count on it, and the list bounds what the sort costs.
func inKeyOrder(s *statement) (*statement, error) {
	q := s.top
	b := q.block
	if s.write != nil || b == nil || b.sel == nil || len(b.sources) != 1 || b.unclear || b.isAggregate() || b.sel.Distinct ||
		len(b.sel.DistinctOn)+len(b.windows)+len(q.orderBy)+len(q.locks) > 0 || q.limit != nil || b.sel.Having != nil || s.intoAnything() {
		return s, nil
	}
	t := b.sources[0].table
	if t == nil || t.placement != sharded {
		return s, nil
	}
	for _, c := range conjuncts(b.where) {
		in, ok := syntax.Unparen(c.expr).(*syntax.In)
		if !ok || in.Not || len(in.List) < 2 || slices.ContainsFunc(in.List, func(e syntax.Expr) bool { return !s.isConstant(e) }) {
			continue
		}
		if id, ok := s.refOf(in.X); ok && id.source.table == t && t.columns[id.column].AutoIncrement && t.isUnique(id.column) {
			r := newRewriter(s)
			last := s.src.TokensIn(s.tree.Pos())
			end := last[len(last)-1].Span
			r.replace(end, compose(r.print(end), text(" ORDER BY "+s.columnText(id))))
			return r.reparse()
		}
	}
	return s, nil
}
