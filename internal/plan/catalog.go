package plan

import (
	"database/sql/driver"
	"maps"
	"slices"
	"strings"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// Inquiry is a statement about the catalog, which shows each table once and none of ours.
//
// One member presents each table: the first holder of the home engine, home if it can. A statement runs on one
// member, whose catalog relations are filtered and completed with the rows of the others' tables (catalog_view.go).
// Rows that hold a member's own numbers, such as OIDs, cannot travel. A statement on those runs where the tables
// that it names are (catalog_pins.go), or on each member for the tables that it presents (catalog_parts.go).
type Inquiry interface {
	// Settled reports whether it concerns only tables that are known to exist. If not, the catalogs
	// must be read again first: another process may just have created one.
	Settled(args Args) bool
	Answer(args Args, via Inquirer) (Answer, error)
}

// Inquirer reads what an Inquiry needs from the members.
type Inquirer interface {
	Read(member int, st dialect.Statement) (Result, error)
	// Recall is Read for what never changes.
	Recall(member int, sql string) (Result, error)
	Describe(members route.Set, query func(member int) (dialect.Statement, error), width int) ([]sqltype.Type, error)
}

// Result is all of a member's answer.
type Result struct {
	Columns []string
	Rows    [][]driver.Value
}

// Answer is the statement that gives an inquiry's rows.
type Answer struct {
	Member    int
	Statement dialect.Statement
	// Edit, if set, changes the rows.
	Edit func(rows [][]driver.Value) [][]driver.Value
	// Model, if set, builds an empty SQLite database that is asked in place of Member.
	Model []string
}

// ourPrefix starts the name of everything that the driver keeps on a member.
const ourPrefix = "federate_"

func isOurs(name string) bool { return strings.HasPrefix(strings.ToLower(name), ourPrefix) }

// catalogRelation is one of the engine's tables whose rows each belong to a user's table.
type catalogRelation struct {
	// schema and table are expressions, on the alias r, for the table that a row belongs to.
	schema, table string
	// names are the columns that name that table, or an index or sequence of it.
	names []string
	// numbers are the columns that identify it, or a part of it, on one member. Rows with those cannot travel.
	numbers []string
	// local marks rows that describe one member's copy of the table, such as its counter. They cannot travel either.
	local bool
	// incidental means that most of its rows belong to no table, so that it counts only where a statement names one.
	incidental bool
	// referenced means that the rows of a foreign key name its parent.
	referenced bool
	// ours are the expressions that start with ourPrefix in a row of ours.
	ours []string
	// keyRows gives the rows that stand for a foreign key that the driver keeps.
	keyRows func(k keptKey) []catalogRow
	// showsKeys is the column with a table's definition, which kept keys are written into.
	showsKeys string
	// foreignRows gives the rows of a table on another engine.
	foreignRows func(t listedTable) []catalogRow
}

func (rel *catalogRelation) travels() bool { return len(rel.numbers) == 0 && !rel.local }

// byName is a relation whose rows name their table. objects are the columns that name a part of it.
func byName(schema, table string, objects ...string) *catalogRelation {
	rel := &catalogRelation{table: "r." + table, names: []string{table}}
	if schema != "" {
		rel.schema = "r." + schema
	}
	for _, column := range append(objects, table) {
		rel.ours = append(rel.ours, "r."+column)
	}
	return rel
}

func (rel *catalogRelation) with(change func(*catalogRelation)) *catalogRelation {
	change(rel)
	return rel
}

// catalogRow has a row's values by lower-case column name. The others are NULL.
type catalogRow map[string]piece

func (row catalogRow) and(more catalogRow) catalogRow {
	maps.Copy(more, row)
	return more
}

// catalogDialect is what differs between the engines' catalogs.
type catalogDialect struct {
	// relations is by lower-case name, with the namespace if that is information_schema.
	relations map[string]*catalogRelation
	// database asks for a member's database, where that is not its namespace.
	database string
	// objectCalls are the functions whose first argument names a table, an index or a sequence.
	objectCalls []string
	// serverWide means that the catalog covers the other databases of the server, which may be members.
	serverWide bool
}

var catalogDialects = map[sqltype.Engine]*catalogDialect{
	sqltype.Postgres: &postgresCatalog,
	sqltype.MySQL:    &mysqlCatalog,
	sqltype.SQLite:   &sqliteCatalog,
}

func (f *Federation) catalogDialect() *catalogDialect { return catalogDialects[f.engine()] }

func (f *Federation) catalogRelation(name syntax.Name) *catalogRelation {
	key := strings.ToLower(name.Last().Name)
	if strings.EqualFold(name.Qualifier(), "information_schema") {
		key = "information_schema." + key
	} else if !slices.Contains([]string{"", "pg_catalog", "main"}, strings.ToLower(name.Qualifier())) {
		return nil
	}
	return f.catalogDialect().relations[key]
}

// listedTable is a table as the catalog shows it.
type listedTable struct {
	*table
	// database and schema are the home member's names for where it is.
	database, schema string
}

// namespaceOn returns a member's name for the default namespace.
func (e *Env) namespaceOn(member int) string {
	if schema := e.Catalog.Member(member).Schema; schema != nil {
		return schema.Namespace
	}
	return ""
}

// listing is the tables that an inquiry concerns.
type listing struct {
	tables []*table
	// strays has, by member, the tables that a rule places elsewhere, so that no statement sees them.
	strays map[int][]*catalog.Table
}

// list finds the tables that pass a test on any member.
func (l *locator) list(test func(*catalog.Table) bool) listing {
	found := listing{strays: map[int][]*catalog.Table{}}
	seen := map[*catalog.Table]bool{}
	for m := range l.Catalog.Read().All() {
		for _, held := range l.Catalog.Member(m).Schema.Tables {
			if isOurs(held.Name) || !test(held) {
				continue
			}
			namespace := held.Namespace
			if namespace == l.namespaceOn(m) {
				namespace = l.namespaceOn(l.Rules.Home)
			}
			t := l.locate(namespace, held.Name)
			switch {
			case t.placement == system:
			case !t.found.Has(m):
				found.strays[m] = append(found.strays[m], held)
			case !seen[t.def]:
				seen[t.def], found.tables = true, append(found.tables, t)
			}
		}
	}
	return found
}

func everyTable(*catalog.Table) bool { return true }

// called returns a test for the tables that have one of the names, or an index, trigger or sequence that does.
func called(names []string) func(*catalog.Table) bool {
	return func(t *catalog.Table) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(t.Name, name) || owns(t, name) })
	}
}

// wholeOn returns those of members that hold all the tables.
func (found listing) wholeOn(members route.Set) route.Set {
	for _, t := range found.tables {
		members = members.Intersect(t.found)
	}
	return members
}

func (l *locator) listed(t *table, database string) listedTable {
	schema := t.namespace
	if schema == "" {
		schema = l.namespaceOn(l.Rules.Home)
	}
	return listedTable{t, database, schema}
}

func (l *locator) isNative(t *table) bool { return l.native().Has(t.defAt) }

func textOf(v driver.Value) string {
	if bytes, ok := v.([]byte); ok {
		return string(bytes)
	}
	s, _ := v.(string)
	return s
}

// inquire makes p an inquiry.
func (p *Prepared) inquire(l *locator, inquiry Inquiry) {
	l.needs.Inferred, l.needs.Wanted = true, l.all()
	p.Inquiry, p.candidates, p.splits = inquiry, route.Set{}, nil
	ask := siteOn(l.native()).ask("consult the catalog", nil)
	ask.verbatim = p.Text
	p.general = func(Args, Describer) (*Plan, error) { return &Plan{Read: ask, env: l.Env}, nil }
}
