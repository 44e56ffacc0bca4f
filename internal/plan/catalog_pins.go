package plan

import (
	"slices"
	"strings"

	"github.com/lib/pq"

	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// catalogSource is a use of a catalog relation, with what limits the tables whose rows matter to it.
type catalogSource struct {
	*source
	rel *catalogRelation
	// pin, if set, names those tables.
	pin []objectName
	// leaders are the sources that each such row shares its table with a row of.
	leaders []*catalogSource
	// lookups are the conditions that give its schema or table one value, by which MySQL opens only that table.
	lookups []lookupCondition
	// named means that pin is its own, and not a leader's.
	named bool
	// numbered means that a condition compares one of its numbers with a constant.
	numbered bool
	// strict means that WHERE drops the rows that an outer join pads for it.
	strict bool
}

type lookupCondition struct {
	column string
	value  syntax.Expr
}

// objectName is a constant that names a table or a part of one.
type objectName struct {
	constant
	// spelled means that it is written as in SQL, and listed that it is an array of names.
	spelled, listed bool
}

// namesOf returns the names that constants stand for, and whether all could be told.
func namesOf(objects []objectName, args Args) (names []string, told bool) {
	for _, object := range objects {
		v, ok := object.value(args)
		name := textOf(v)
		switch {
		case !ok || (name == "" && v != "" && v != nil):
			return nil, false
		case object.listed:
			var list pq.StringArray
			if list.Scan(name) != nil {
				return nil, false
			}
			names = append(names, list...)
		case object.spelled:
			names = append(names, strings.Trim(name[strings.LastIndex(name, ".")+1:], `"`))
		default:
			names = append(names, name)
		}
	}
	return names, len(objects) > 0
}

// objectNamed reads a constant that the engine looks a table up by: 't'::regclass, or the argument of one of objectCalls.
func (s *statement) objectNamed(node syntax.Node) (objectName, bool) {
	c, ok := constantOf(s.objectOperand(node))
	return objectName{constant: c, spelled: true}, ok
}

// looksUpNames reports whether the engine looks a table up by a name that is not a constant.
func (q *catalogQuery) looksUpNames() bool {
	return q.contains(q.tree, func(node syntax.Node) bool {
		operand := q.objectOperand(node)
		column, _ := operand.(*syntax.Column)
		return operand != nil && !q.isConstant(operand) && (column == nil || !strings.HasSuffix(column.Name.Last().Name, "id"))
	})
}

func (s *statement) objectOperand(node syntax.Node) syntax.Expr {
	var operand syntax.Expr
	switch node := node.(type) {
	case *syntax.Cast:
		if strings.TrimPrefix(node.Type, "pg_catalog.") == "regclass" {
			operand = node.X
		}
	case *syntax.Call:
		if len(node.Args) > 0 && slices.Contains(s.catalogDialect().objectCalls, node.Func) {
			operand = node.Args[0]
		}
		if len(node.Args) > 1 && (node.Func == "has_table_privilege" || node.Func == "has_sequence_privilege") {
			operand = node.Args[len(node.Args)-2]
		}
	}
	return withoutTextCasts(operand)
}

func withoutTextCasts(e syntax.Expr) syntax.Expr {
	for {
		cast, ok := syntax.Unparen(e).(*syntax.Cast)
		if !ok || !slices.Contains([]string{"text", "name", "varchar", "oid", "text[]", "name[]"}, cast.Type) {
			return syntax.Unparen(e)
		}
		e = cast.X
	}
}

// objectsNamed returns all such constants of the statement.
func (s *statement) objectsNamed() []objectName {
	var objects []objectName
	if len(s.catalogDialect().objectCalls) > 0 {
		syntax.Walk(s.tree, func(node syntax.Node) bool {
			if object, ok := s.objectNamed(node); ok {
				objects = append(objects, object)
			}
			return true
		})
	}
	return objects
}

// objectHolders is a member that has the tables that some constants name.
type objectHolders struct {
	env     *Env
	objects []objectName
}

func (o *objectHolders) members(args Args) route.Set {
	names, _ := namesOf(o.objects, args)
	members := newLocator(o.env).list(called(names)).wholeOn(o.env.native())
	if members.Empty() {
		return o.env.all()
	}
	return route.Only(members.Prefer(o.env.Rules.Home))
}

// keyColumn is a column that tells which table a row belongs to.
type keyColumn struct {
	of   *catalogSource
	name string
}

func (k keyColumn) isName() bool   { return k.of != nil && slices.Contains(k.of.rel.names, k.name) }
func (k keyColumn) isNumber() bool { return k.of != nil && slices.Contains(k.of.rel.numbers, k.name) }
func (k keyColumn) isSchema() bool { return k.of != nil && k.of.rel.schema == "r."+k.name }

// isParent reports a foreign key's parent, which is on the same member though it is another table.
func (k keyColumn) isParent() bool {
	return k.of != nil && k.name == "confrelid" && slices.Contains(k.of.rel.numbers, "conrelid")
}

func (q *catalogQuery) keyAmong(sources []*source, name string) keyColumn {
	for _, src := range sources {
		key := keyColumn{q.uses[src], strings.ToLower(name)}
		if len(src.alias.Columns) == 0 && (key.isName() || key.isNumber() || key.isSchema() || key.isParent()) {
			return key
		}
	}
	return keyColumn{}
}

// keyOf returns the key column that e is, or whose values a subquery gives.
func (q *catalogQuery) keyOf(b *block, e syntax.Expr) keyColumn {
	switch e := withoutTextCasts(e).(type) {
	case *syntax.Column:
		if e.Name.Qualifier() == "" {
			return q.keyAmong(b.sources, e.Name.Last().Name)
		}
		if src := q.bindings[e].source; src != nil {
			return q.keyAmong([]*source{src}, e.Name.Last().Name)
		}
	case *syntax.Subquery:
		if e.Kind == syntax.ScalarSubquery {
			return q.keyGivenBy(e.Query)
		}
	}
	return keyColumn{}
}

func (q *catalogQuery) keyGivenBy(node *syntax.Query) keyColumn {
	if inner := q.queryOf[node]; inner != nil && inner.block != nil && len(inner.outputs) == 1 {
		return q.keyOf(inner.block, inner.outputs[0].expr)
	}
	return keyColumn{}
}

// findPins works out which tables matter to each source.
func (q *catalogQuery) findPins() {
	for _, inner := range q.queries {
		b := inner.block
		if b == nil {
			continue
		}
		for _, c := range conjuncts(b.where) {
			q.noteCondition(b, c.expr, inner.span)
		}
		for _, src := range b.sources {
			if use := q.uses[src]; use != nil {
				use.strict = use.pin != nil
			}
		}
		for _, from := range b.from {
			q.noteJoins(b, from)
		}
	}
	for changed := true; changed; {
		changed = false
		for _, use := range q.ordered {
			for _, leader := range use.leaders {
				if use.pin == nil && leader.pin != nil {
					use.pin, changed = leader.pin, true
				}
			}
		}
	}
}

func (q *catalogQuery) noteJoins(b *block, from syntax.TableExpr) {
	switch node := from.(type) {
	case *syntax.ParenTable:
		for _, inner := range node.Tables {
			q.noteJoins(b, inner)
		}
	case *syntax.Join:
		q.noteJoins(b, node.Left)
		q.noteJoins(b, node.Right)
		limited := map[syntax.JoinKind]syntax.Span{syntax.InnerJoin: node.Span, syntax.LeftJoin: node.Right.Pos(), syntax.RightJoin: node.Left.Pos()}[node.Kind]
		if right := q.uses[q.sourceOf[node.Right]]; node.Kind == syntax.LeftJoin && right != nil && right.strict {
			limited = node.Span
		}
		for _, c := range conjuncts(node.On) {
			q.noteCondition(b, c.expr, limited)
		}
		for _, name := range node.Using {
			left, right := q.keyAmong(q.tablesIn(node.Left.Pos()), name.Name), q.keyAmong(q.tablesIn(node.Right.Pos()), name.Name)
			left.follow(right, b, limited)
			right.follow(left, b, limited)
		}
	}
}

// isIn reports whether k is a column of one of the block's sources within limited.
func (k keyColumn) isIn(b *block, limited syntax.Span) bool {
	return k.of != nil && k.of.block == b && limited.Contains(k.of.node.Pos())
}

func (k keyColumn) follow(leader keyColumn, b *block, limited syntax.Span) {
	if k.isIn(b, limited) && (k.isName() && leader.isName() || k.isNumber() && (leader.isNumber() || leader.isParent())) {
		k.of.leaders = append(k.of.leaders, leader.of)
	}
}

// noteCondition reads a condition that the rows of the sources within limited must pass.
func (q *catalogQuery) noteCondition(b *block, e syntax.Expr, limited syntax.Span) {
	switch e := syntax.Unparen(e).(type) {
	case *syntax.Binary:
		if e.Op != "=" {
			return
		}
		for _, sides := range [][2]syntax.Expr{{e.Left, e.Right}, {e.Right, e.Left}} {
			key := q.keyOf(b, sides[0])
			key.follow(q.keyOf(b, sides[1]), b, limited)
			q.notePin(key, b, limited, sides[1:], false)
			if _, bare := sides[0].(*syntax.Column); bare && key.isIn(b, limited) && q.isConstant(sides[1]) && !q.isVolatile(sides[1]) {
				key.of.lookups = append(key.of.lookups, lookupCondition{key.name, sides[1]})
			}
		}
	case *syntax.In:
		if key := q.keyOf(b, e.X); !e.Not && e.Query != nil {
			key.follow(q.keyGivenBy(e.Query), b, limited)
		} else if !e.Not {
			q.notePin(key, b, limited, e.List, false)
		}
	case *syntax.Quantified:
		if array, spelled := withoutTextCasts(e.Array).(*syntax.Array); e.Op == "=" && !e.All && spelled {
			q.notePin(q.keyOf(b, e.X), b, limited, array.Items, false)
		} else if e.Op == "=" && !e.All && e.Array != nil {
			q.notePin(q.keyOf(b, e.X), b, limited, []syntax.Expr{e.Array}, true)
		}
	}
}

func (q *catalogQuery) notePin(key keyColumn, b *block, limited syntax.Span, values []syntax.Expr, listed bool) {
	if !key.isIn(b, limited) {
		return
	}
	var pin []objectName
	for _, e := range values {
		c, isConstant := constantOf(withoutTextCasts(e))
		object, isObject := q.objectNamed(withoutTextCasts(e))
		switch {
		case key.isName() && isConstant:
			pin = append(pin, objectName{constant: c, listed: listed})
		case key.isNumber() && isObject:
			pin = append(pin, object)
		default:
			key.of.numbered = key.of.numbered || (key.isNumber() && isConstant)
			return
		}
	}
	if key.of.pin == nil {
		key.of.pin, key.of.named = pin, true
	}
}

// follows reports whether each row of the source that matters shares its table with a row of anchor.
func (c *catalogSource) follows(anchor *catalogSource, seen map[*catalogSource]bool) bool {
	if seen[c] {
		return false
	}
	seen[c] = true
	return c == anchor || slices.ContainsFunc(c.leaders, func(leader *catalogSource) bool { return leader.follows(anchor, seen) })
}
