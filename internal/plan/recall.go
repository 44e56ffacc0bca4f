package plan

import (
	"slices"
	"strconv"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/syntax"
)

// Recall is a statement's use of the session's last generated id, which only the member that generated it knows.
type Recall struct {
	// Query asks for the id.
	Query string
	calls []*syntax.Call
	src   *syntax.Source
	// items are the select items that take their names from those calls.
	items []*syntax.SelectItem
	quote func(string) string
	// shifts means that the statement's own rows change the id as it runs.
	shifts bool
}

// findRecall returns nil for a statement that does not use the id, or only asks for it.
func findRecall(f *Federation, src *syntax.Source, tree syntax.Statement) *Recall {
	r := &Recall{src: src, quote: f.quote}
	_, onlyAsks := tree.(*syntax.Query)
	sets := false
	syntax.Walk(tree, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Definition:
			return false
		case *syntax.TableName:
			onlyAsks = false
		case *syntax.Select:
			onlyAsks = onlyAsks && node.Into.Empty()
		case *syntax.SelectItem:
			if node.Alias.Name == "" {
				r.items = append(r.items, node)
			}
		case *syntax.Insert:
			r.shifts = f.traits().RepeatsIDs && len(rowsOfInsert(node)) != 1
		case *syntax.Call:
			sets = sets || setsLastID(node)
			if len(node.Args) == 0 && (node.Func == "last_insert_id" || node.Func == "last_insert_rowid") {
				r.Query, r.calls = "SELECT "+node.Func+"()", append(r.calls, node)
			}
		}
		return true
	})
	if r.calls == nil || onlyAsks || sets {
		return nil
	}
	return r
}

// With returns the statement with the id written in place of each call.
func (r *Recall) With(id int64) (string, error) {
	if r.shifts {
		return "", api.Unsupportedf("%s() in an INSERT of several rows across members, each of which changes it: select it first and pass it as an argument",
			r.calls[0].Func)
	}
	edited := &rewriter{statement: &statement{src: r.src}}
	for _, call := range r.calls {
		edited.replace(call, template{text("(" + strconv.FormatInt(id, 10) + " + 0)")}) // a bare number could be a position
	}
	for _, item := range r.items {
		if slices.ContainsFunc(r.calls, func(call *syntax.Call) bool { return item.Contains(call.Span) }) {
			edited.replace(item, compose(edited.print(item), text(" AS "+r.quote(r.src.Slice(item.Span)))))
		}
	}
	sql, _ := edited.between(0, len(r.src.Text)).plain(func(p *syntax.Param) string { return r.src.Slice(p.Span) })
	return sql, nil
}

// GeneratesID reports whether, with these arguments, the statement is a LastInsert for those after it.
func (p *Prepared) GeneratesID(args Args) bool {
	return p.Inserts && (p.givenIDs == nil || !p.givenIDs.members(args).Empty())
}

// noteGivenIDs records an INSERT that leaves the session's last id alone unless an argument asks for a new one.
func (p *Prepared) noteGivenIDs(s *statement) {
	node, inserts := s.tree.(*syntax.Insert)
	if !inserts || s.traits().RepeatsIDs || len(s.write.targets) != 1 || s.write.targets[0].table.def == nil ||
		slices.ContainsFunc(s.calls, func(c *call) bool { return c.stateful }) {
		return
	}
	t := s.write.targets[0].table
	for i, c := range t.columns {
		if c.AutoIncrement && s.leavesToDefault(node, t, i) {
			return
		}
	}
	p.givenIDs = s.givenIDs(node, t)
}
