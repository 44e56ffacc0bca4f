package plan

import (
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// catalogQuery is a statement that reads the engine's own tables.
type catalogQuery struct {
	*statement
	text    string
	uses    map[*source]*catalogSource
	ordered []*catalogSource
	pragmas []*source
	objects []objectName
	// sites has the members that have all the rows of the user's tables in it.
	sites route.Set
	// looksUp means that it has the engine find tables by the names in its rows, which must then be that member's.
	looksUp bool
}

func (q *catalogQuery) travels(use *catalogSource) bool { return use.rel.travels() && !q.looksUp }

func readsCatalog(src *source) bool {
	subject, _ := pragmaOf(src)
	return subject != "" || (src.table != nil && src.table.placement == system)
}

func (p *Prepared) readCatalogQuery(s *statement) error {
	q := &catalogQuery{statement: s, text: p.Text, uses: map[*source]*catalogSource{}, objects: s.objectsNamed()}
	var tables []*table
	for _, src := range s.sources {
		node, isTable := src.node.(*syntax.TableName)
		switch subject, _ := pragmaOf(src); {
		case subject != "":
			q.pragmas = append(q.pragmas, src)
		case !isTable || src.table == nil:
		case src.table.placement != system:
			tables = append(tables, src.table)
		case s.catalogRelation(node.Name) != nil:
			q.uses[src] = &catalogSource{source: src, rel: s.catalogRelation(node.Name)}
			q.ordered = append(q.ordered, q.uses[src])
		}
	}
	if q.sites = s.native(); len(tables) > 0 {
		q.sites = aloneWith(s.locator, tables, p.Kind != Reads)
	}
	if q.sites.Empty() {
		return api.Unsupportedf("a statement on both the catalog and tables that span members: send one for each")
	}
	if len(q.ordered)+len(q.pragmas)+len(q.objects) == 0 {
		p.candidates = route.Only(q.sites.Prefer(s.Rules.Home))
		return nil
	}
	q.findPins()
	q.looksUp = q.looksUpNames()
	q.ordered = slices.DeleteFunc(q.ordered, func(use *catalogSource) bool { return use.rel.incidental && !use.named })
	if s.write != nil && len(s.write.targets) == 1 && q.uses[s.write.targets[0]] != nil && p.readCounterWrite(q, q.uses[s.write.targets[0]]) {
		return nil
	}
	p.inquire(s.locator, q)
	return nil
}

// routeByObjects sends a query without tables, such as setval('t_id_seq', 7), to a member that has what it names.
func (p *Prepared) routeByObjects(s *statement) {
	if len(s.tablesIn(s.tree.Pos())) > 0 || s.write != nil {
		return
	}
	objects := s.objectsNamed()
	if len(objects) == 0 || slices.ContainsFunc(s.calls, func(c *call) bool {
		return !c.on.Covers(s.native()) && !slices.Contains(s.catalogDialect().objectCalls, c.name)
	}) {
		return
	}
	s.needs.Wanted = s.all()
	// currval of a sequence that no table owns still goes where the last INSERT went.
	if names, told := namesOf(objects, nil); told && len(s.list(called(names)).tables) > 0 {
		p.Follows = 0
	}
	p.candidates, p.splits = s.native(), []targets{&objectHolders{s.Env, objects}}
	p.general = func(Args, Describer) (*Plan, error) {
		return nil, api.Unsupportedf("one query that names tables or sequences of different members in its values: send one for each")
	}
}

// concerns returns the tables whose rows matter to a source, and the names that limit them, if any do.
func (c *catalogSource) concerns(l *locator, args Args) (listing, []string) {
	names, told := namesOf(c.pin, args)
	if !told {
		return l.list(everyTable), nil
	}
	isCalled := called(names)
	return l.list(func(t *catalog.Table) bool {
		return isCalled(t) || c.rel.referenced && slices.ContainsFunc(slices.Concat(t.ForeignKeys, t.Kept), func(key catalog.ForeignKey) bool {
			return slices.Contains(names, key.Parent)
		})
	}), names
}

func (q *catalogQuery) Settled(args Args) bool {
	pins := [][]objectName{}
	for _, use := range q.ordered {
		pins = append(pins, use.pin)
	}
	for _, src := range q.pragmas {
		pins = append(pins, pragmaPin(src))
	}
	l := newLocator(q.Env)
	return !slices.ContainsFunc(pins, func(pin []objectName) bool {
		names, told := namesOf(pin, args)
		return !told || slices.ContainsFunc(names, func(name string) bool { return len(l.list(called([]string{name})).tables) == 0 })
	})
}

func pragmaPin(src *source) []objectName {
	_, argument := pragmaOf(src)
	if c, ok := constantOf(argument); ok {
		return []objectName{{constant: c}}
	}
	return nil
}

func (q *catalogQuery) Answer(args Args, via Inquirer) (Answer, error) {
	v := &catalogView{catalogQuery: q, finder: newLocator(q.Env), run: &Run{Args: args, env: q.Env}, via: via}
	sites := q.sites
	if names, told := namesOf(q.objects, args); told {
		sites = v.finder.list(called(names)).wholeOn(sites)
	}
	for _, src := range q.pragmas {
		subject, _ := pragmaOf(src)
		names, told := namesOf(pragmaPin(src), args)
		if sites = sites.Intersect(v.finder.answerers(v.finder.list(called(names)), subject)); !told || sites.Empty() {
			return q.askModel(args, via)
		}
	}
	whole := sites
	for _, use := range q.ordered {
		if !q.travels(use) {
			found, _ := use.concerns(v.finder, args)
			whole = v.withParents(use, found).wholeOn(whole)
			for _, t := range found.tables {
				if use.rel.local {
					whole = whole.Intersect(route.Only(t.defAt))
				}
			}
		}
	}
	if whole.Empty() {
		return v.answerInParts(sites)
	}
	member := whole.Prefer(q.Rules.Home)
	r, err := v.rewriterOn(member, nil)
	if err != nil {
		return Answer{}, err
	}
	st, err := v.statementOn(r, member)
	return Answer{Member: member, Statement: st}, err
}

func (q *catalogQuery) askModel(args Args, via Inquirer) (Answer, error) {
	for _, src := range q.tablesIn(q.tree.Pos()) {
		if subject, _ := pragmaOf(src); subject == "" && (q.uses[src] == nil || q.uses[src].rel != sqliteMaster) {
			return Answer{}, api.Unsupportedf("a query on both table %q and the definitions of tables on several members: send one for each", src.table)
		}
	}
	return askModel(q.Env, dialect.Statement{SQL: q.text, Args: args}, via)
}

// withParents adds the parents of kept keys, if the statement may follow a key's row to its parent's number.
func (v *catalogView) withParents(use *catalogSource, found listing) listing {
	follows := use.usesColumn(allColumns) || slices.ContainsFunc(v.columns, func(c *syntax.Column) bool {
		return slices.Contains([]string{"confrelid", "confkey"}, strings.ToLower(c.Name.Last().Name))
	})
	if use.rel.keyRows == nil || use.rel.travels() || !follows {
		return found
	}
	for _, t := range found.tables {
		for _, key := range v.finder.keptKeys(t, "") {
			if key.parent.def != nil {
				found.tables = append(found.tables, key.parent.table)
			}
		}
	}
	return found
}
