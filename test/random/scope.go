package random

import (
	"slices"
	"strconv"
	"strings"
)

// A value is an expression.
type value struct {
	sql  string
	name string // its column's, if it is one
	kind
	vague  bool // it stands for any of several equal spellings
	bare   bool // it may not be put inside another expression, except to compare it
	local  bool // subqueries may not refer to it
	unique bool // no two rows of its relation agree on it
	shard  bool // it is a shard key

	determines []value // the other columns of the table whose primary key it is
	qualified  string  // how subqueries refer to it, if sql will not do
}

// blurred returns v after a step that keeps one of several equal values.
func (v value) blurred() value {
	v.vague = v.vague || v.loose
	return v
}

func (v value) fixed() bool { return v.vague || v.bare }

// A relation is what FROM can name.
type relation struct {
	sql     string
	columns []value
	rows    int    // a rough upper bound, to keep queries cheap
	table   *table // if it is one
	ordered bool   // it ends in ORDER BY
}

// A scope is what the expressions of a clause can refer to.
type scope struct {
	columns []value
	key     []value // orders the rows totally; nil if nothing is known to
	rows    int
	outer   *scope
	grouped bool // its columns include aggregates
}

// repeats is how often a subquery of this scope may be evaluated.
func (s *scope) repeats() int {
	if s == nil {
		return 1
	}
	return max(s.rows, 1) * s.outer.repeats()
}

// inherited returns the columns that a subquery of s can refer to.
func (s *scope) inherited() (columns []value) {
	for ; s != nil; s = s.outer {
		for _, c := range s.columns {
			if c.qualified != "" {
				c.sql = c.qualified
			}
			if !c.local {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

func filter(values []value, keep func(value) bool) []value {
	return slices.DeleteFunc(slices.Clone(values), func(v value) bool { return !keep(v) })
}

func texts(values []value) []string {
	list := make([]string, len(values))
	for i, v := range values {
		list[i] = v.sql
	}
	return list
}

func commas(items []string) string { return strings.Join(items, ", ") }

// generator makes one statement.
type generator struct {
	*tape
	*world
	ctes      []relation
	unaliased []string // tables that go by their own names
	arguments []any
	literal   int // above 0, constants must be literals
	nesting   int // of query blocks
	blocks    int // made so far
	names     int
}

const (
	maxNesting = 3
	maxBlocks  = 6
	maxWork    = 30000 // rows that a nested loop may visit
	maxRows    = 2500  // of a join
)

func newGenerator(t *tape, w *world) *generator { return &generator{tape: t, world: w} }

func (g *generator) fresh(prefix string) string {
	g.names++
	return prefix + strconv.Itoa(g.names)
}

// canNest reports whether there is room for another query block.
func (g *generator) canNest() bool { return g.nesting < maxNesting && g.blocks < maxBlocks }

// withoutArguments makes constants literal until the function that it returns is called.
func (g *generator) withoutArguments() (restore func()) {
	g.literal++
	return func() { g.literal-- }
}

// withoutSubqueries leaves no room for a block until the function that it returns is called.
func (g *generator) withoutSubqueries() (restore func()) {
	blocks := g.blocks
	g.blocks = maxBlocks
	return func() { g.blocks = blocks }
}

// mark surrounds an argument's index until the statement is complete, since text may be repeated or dropped.
const mark = "\x00"

func (g *generator) bind(v any) string {
	g.arguments = append(g.arguments, v)
	return mark + strconv.Itoa(len(g.arguments)-1) + mark
}

// placeholders replaces the marks in text with ?, or with a prefix and a number.
func (g *generator) placeholders(text, prefix string) (string, []any) {
	var args []any
	numbers := map[int]int{}
	parts := strings.Split(text, mark)
	for i := 1; i < len(parts); i += 2 {
		index, _ := strconv.Atoi(parts[i])
		if numbers[index] == 0 || prefix == "" {
			args = append(args, g.arguments[index])
			numbers[index] = len(args)
		}
		if parts[i] = "?"; prefix != "" {
			parts[i] = prefix + strconv.Itoa(numbers[index])
		}
	}
	return strings.Join(parts, ""), args
}

// column picks one of some columns, with a liking for shard keys and ids.
func (g *generator) column(columns []value) value {
	weights := make([]int, len(columns))
	for i, c := range columns {
		weights[i] = 2 + when(c.shard, 4) + when(c.name == "k" || c.unique, 1)
	}
	return columns[g.weighted(weights...)]
}
