package plan

import (
	"database/sql"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// targets gives the members that may hold the rows that matter, once the arguments are known.
type targets interface {
	members(args Args) route.Set
}

type fixed route.Set

func (f *fixed) members(Args) route.Set { return route.Set(*f) }

func exactly(members route.Set) targets { return (*fixed)(&members) }

type allOf []targets

func (a allOf) members(args Args) route.Set {
	members := a[0].members(args)
	for _, t := range a[1:] {
		members = members.Intersect(t.members(args))
	}
	return members
}

type anyOf []targets

func (a anyOf) members(args Args) route.Set {
	var members route.Set
	for _, t := range a {
		members = members.Union(t.members(args))
	}
	return members
}

// keyTest is a test of a shard key.
type keyTest struct {
	sharder *route.Sharder
	op      string
	values  []constant
	all     route.Set
}

// stored is the op of a key that an INSERT gives its row.
const stored = "STORED"

func (k *keyTest) members(args Args) route.Set {
	if k.op == isNull {
		return k.sharder.Null()
	}
	var members route.Set
	for _, c := range k.values {
		v, ok := c.value(args)
		if !ok {
			return k.all
		}
		switch k.op {
		case "=":
			members = members.Union(k.sharder.Equal(v))
		case stored:
			owner, err := k.sharder.Owner(v)
			if err != nil {
				return k.all
			}
			members = members.With(owner)
		case inArray:
			var elements []sql.NullString
			if (pq.GenericArray{A: &elements}).Scan(v) != nil {
				return k.all
			}
			for _, element := range elements {
				if element.Valid {
					members = members.Union(k.sharder.Equal(element.String))
				}
			}
		default:
			members = members.Union(k.sharder.Compare(k.op, v))
		}
		if members == k.all {
			break
		}
	}
	return members
}

// targetsOf returns the members that may hold rows of a table that matter.
func (s *statement) targetsOf(src *source) targets {
	t := src.table
	if t.sharder == nil || s.Off.Has(Pruning) {
		return exactly(t.holders)
	}
	key := ref{src, t.key}
	var tests allOf
	for _, f := range src.filters {
		tests = s.prune(tests, f.expr, key, t)
	}
	if !s.Off.Has(ImpliedFilters) {
		for _, f := range s.impliedFilters(key) {
			tests = s.prune(tests, f.expr, f.on, t)
		}
	}
	if len(tests) == 0 {
		return exactly(t.holders)
	}
	if len(tests) == 1 {
		return tests[0]
	}
	return tests
}

// prune appends what e says about key, whose values are those of t's shard key.
func (s *statement) prune(tests allOf, e syntax.Expr, key ref, t *table) allOf {
	logic, ok := syntax.Unparen(e).(*syntax.Logic)
	if !ok {
		for _, test := range s.testsOf(e) {
			if test.column == key {
				tests = append(tests, &keyTest{sharder: t.sharder, op: test.op, values: test.values, all: t.holders})
			}
		}
		return tests
	}
	var alternatives anyOf
	for _, term := range logic.Terms {
		if logic.Op == "AND" {
			tests = s.prune(tests, term, key, t)
			continue
		}
		alternative := s.prune(nil, term, key, t)
		if len(alternative) == 0 {
			return tests
		}
		alternatives = append(alternatives, alternative)
	}
	if alternatives != nil {
		tests = append(tests, alternatives)
	}
	return tests
}
