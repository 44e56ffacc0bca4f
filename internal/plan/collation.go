package plan

import (
	"slices"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// losesStrength reports whether shipping a value of q could change which collation a comparison with it uses.
// A shipped column's collation is as strong as any column's. One given by COLLATE is stronger, and in MySQL that of
// text made of literals and numbers is weaker.
func (p *planner) losesStrength(q *query, e syntax.Expr, t sqltype.Type) bool {
	if q == p.top && q.block.sel.Having == nil && len(q.nested) == 0 && !p.traits().Affinities {
		return false // it is only returned
	}
	if call, ok := e.(*syntax.Call); ok && (call.Func == "count" || call.Func == "sum" || call.Func == "avg") {
		return false
	}
	explicit := p.contains(e, func(node syntax.Node) bool {
		_, ok := node.(*syntax.Collate)
		return ok
	})
	return explicit || p.traits().WeakLiterals && t.Class == sqltype.Text && !p.takesColumnCollation(e)
}

// takesColumnCollation reports whether a text column, or what may be one, gives e its collation.
func (s *statement) takesColumnCollation(e syntax.Node) bool {
	var parts []syntax.Node
	switch e := e.(type) {
	case *syntax.Column:
		t, known := s.declaredType(e)
		return !known || t.Collation.Name != ""
	case *syntax.Case:
		for _, when := range e.Whens {
			parts = append(parts, when.Result)
		}
		if e.Else != nil {
			parts = append(parts, e.Else)
		}
	default:
		syntax.Children(e, func(part syntax.Node) { parts = append(parts, part) })
		if call, ok := e.(*syntax.Call); ok && call.Func == "if" && len(parts) > 0 {
			parts = parts[1:]
		}
	}
	return slices.ContainsFunc(parts, s.takesColumnCollation)
}
