package plan

import (
	"slices"

	"github.com/federate/federate/internal/syntax"
)

// equals returns r and the columns that it is linked to, directly or not: r's value in a row that
// matters is a value of each of them in a row that matters. With loose, it follows loose links too.
func (s *statement) equals(r ref, loose bool) []ref {
	found := []ref{r}
	for i := 0; i < len(found); i++ {
		at := found[i]
		var next []ref
		for _, l := range at.source.links {
			if l.column == at.column && (loose || !l.loose) {
				next = append(next, l.from)
			}
		}
		// Not for r itself: its own NULLs, which an equality would have dropped, come from nowhere.
		if at.source.table == nil && i > 0 {
			if origins, ok := s.origins(at); ok && len(origins) == 1 && origins[0].source != r.source {
				next = append(next, origins[0])
			}
		}
		for _, n := range next {
			if !slices.Contains(found, n) && s.comparesAlike(r, n) {
				found = append(found, n)
			}
		}
	}
	return found
}

// implied is a filter on another column that holds for this one too. Each column in expr stands for it.
type implied struct {
	expr syntax.Expr
	on   ref
}

// impliedFilters returns the comparisons with constants that hold for r because of what it equals.
func (s *statement) impliedFilters(r ref) []implied {
	var found []implied
	for _, other := range s.equals(r, false)[1:] {
		for _, f := range other.source.filters {
			if s.comparesWithConstants(f.expr, other) {
				found = append(found, implied{f.expr, other})
			}
		}
	}
	return found
}

// comparesWithConstants reports whether e does nothing but compare r with plain constants.
func (s *statement) comparesWithConstants(e syntax.Expr, r ref) bool {
	if logic, ok := syntax.Unparen(e).(*syntax.Logic); ok {
		return !slices.ContainsFunc(logic.Terms, func(term syntax.Expr) bool { return !s.comparesWithConstants(term, r) })
	}
	tests := s.testsOf(e)
	return len(tests) > 0 && tests[0].column == r && tests[0].op != isNull && tests[0].complete
}

// test is a comparison of a column with constants, any one of which may satisfy it.
type test struct {
	column ref
	op     string
	values []constant
	// complete means that the tests of the expression say all that it does.
	complete bool
}

const (
	isNull  = "IS NULL"
	inArray = "= ANY"
)

var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// testsOf returns tests that all hold where e does.
func (s *statement) testsOf(e syntax.Expr) []test {
	switch e := syntax.Unparen(e).(type) {
	case *syntax.Binary:
		if isComparison(e.Op) {
			return slices.Concat(s.testOf(e.Left, e.Op, e.Right), s.testOf(e.Right, mirrored[e.Op], e.Left))
		}
	case *syntax.In:
		if !e.Not && len(e.List) > 0 {
			return s.testOf(e.X, "=", e.List...)
		}
	case *syntax.Quantified:
		if e.All || e.Op != "=" || e.Array == nil {
			return nil
		}
		array := s.uncast(e.Array, e.X, "[]")
		if list, ok := array.(*syntax.Array); ok {
			return s.testOf(e.X, "=", list.Items...)
		}
		return s.testOf(e.X, inArray, array)
	case *syntax.Between:
		if e.Not || e.Symmetric {
			return nil
		}
		tests := slices.Concat(s.testOf(e.X, ">=", e.Low), s.testOf(e.X, "<=", e.High))
		if len(tests) == 1 {
			tests[0].complete = false
		}
		return tests
	case *syntax.Unary:
		if e.Op == isNull {
			return s.testOf(e.X, isNull)
		}
	}
	return nil
}

func (s *statement) testOf(column syntax.Expr, op string, operands ...syntax.Expr) []test {
	r, ok := s.refOf(column)
	if !ok {
		return nil
	}
	t := test{column: r, op: op, values: make([]constant, len(operands)), complete: true}
	for i, operand := range operands {
		if t.values[i], ok = constantOf(s.uncast(operand, column, "")); !ok {
			return nil
		}
	}
	return []test{t}
}
