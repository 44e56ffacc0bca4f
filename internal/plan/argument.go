package plan

import (
	"regexp"

	"github.com/federate/federate/internal/syntax"
)

var typeModifier = regexp.MustCompile(`\([^)]*\)`)

// argumentTypes returns, by index, the types of the arguments that are used more than once. The engine gives
// such an argument one type, from the first use that tells it, and that use may end up in another statement.
func (s *statement) argumentTypes() map[int]string {
	uses := map[int]int{}
	for _, p := range s.src.Params {
		uses[p.Index]++
	}
	if !s.traits().InfersArguments || len(uses) == len(s.src.Params) {
		return nil
	}
	types := map[int]string{}
	note := func(e syntax.Expr, name string) {
		p, ok := syntax.Unparen(e).(*syntax.Param)
		if !ok || uses[p.Index] < 2 || types[p.Index] != "" {
			return
		}
		// Without a length these two would mean a length of one.
		switch name = typeModifier.ReplaceAllString(name, ""); name {
		case "character", "char":
			name = "bpchar"
		case "bit":
			name = "varbit"
		}
		types[p.Index] = name
	}
	like := func(column syntax.Expr, suffix string, operands ...syntax.Expr) {
		if t, ok := s.declaredType(column); ok {
			for _, operand := range operands {
				note(operand, t.Name+suffix)
			}
		}
	}
	syntax.Walk(s.tree, func(node syntax.Node) bool {
		switch e := node.(type) {
		case *syntax.Cast:
			note(e.X, e.Type)
		case *syntax.Binary:
			if isComparison(e.Op) || e.Op == "<>" {
				like(e.Left, "", e.Right)
				like(e.Right, "", e.Left)
			} else if e.Op == "LIKE" || e.Op == "ILIKE" {
				note(e.Right, "text")
			}
		case *syntax.Between:
			like(e.X, "", e.Low, e.High)
		case *syntax.In:
			like(e.X, "", e.List...)
		case *syntax.Quantified:
			if e.Array != nil {
				like(e.X, "[]", e.Array)
			}
		}
		return true
	})
	return types
}
