package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

type (
	resultRow  = []driver.Value
	resultRows = [][]driver.Value
)

// catalogView rewrites a catalog query, for one execution, so that a member sees the federation's catalog.
type catalogView struct {
	*catalogQuery
	finder *locator
	run    *Run
	via    Inquirer
}

// heldRows is rows that have been read already, as a table expression.
type heldRows struct{ *dialect.Relation }

func (s heldRows) write(w *writer) error { return w.dialect.WriteRelation(w.Builder, s.Relation) }

func (v *catalogView) render(sql template, member int) (dialect.Statement, error) {
	st, err := v.run.render(sql, member)
	st.Once = true
	return st, err
}

func (v *catalogView) statementOn(r *rewriter, member int) (dialect.Statement, error) {
	if !r.touchedBeyondParams() {
		return dialect.Statement{SQL: v.text, Args: v.run.Args}, nil
	}
	return v.render(r.print(v.tree), member)
}

func (r *rewriter) touchedBeyondParams() bool {
	return slices.ContainsFunc(r.edits, func(e edit) bool { return e.around == nil })
}

// databaseOn returns what a member's catalog calls its database.
func (v *catalogView) databaseOn(member int) (string, error) {
	sql := v.catalogDialect().database
	if sql == "" {
		return "def", nil // MySQL's one catalog
	}
	result, err := v.via.Recall(member, sql)
	if err != nil {
		return "", err
	}
	return textOf(result.Rows[0][0]), nil
}

// rewriterOn replaces the catalog relations for a member. Of anchor, it keeps only the tables that the member presents.
func (v *catalogView) rewriterOn(member int, anchor *catalogSource) (*rewriter, error) {
	r := newRewriter(v.statement)
	if home := v.Rules.Home; v.namespaceOn(member) != v.namespaceOn(home) && len(v.ordered) > 0 && !v.catalogDialect().serverWide {
		return nil, api.Unsupportedf("a query on the catalog of member %q, whose default schema is not the home member's: "+
			"use information_schema alone, or OnMember", v.Names[member])
	}
	database, err := v.databaseOn(v.Rules.Home)
	if err != nil {
		return nil, err
	}
	var keys []keptKey
	for _, use := range v.ordered {
		if v.write != nil && slices.Contains(v.write.targets, use.source) {
			continue
		}
		rv := &relationView{catalogView: v, use: use, rewriter: r, member: member, database: database}
		rv.name = text(v.src.Slice(use.node.(*syntax.TableName).Name.Span))
		sql, err := rv.build(use == anchor)
		if err != nil {
			return nil, err
		}
		if sql != nil {
			alias := template{text("AS " + v.quote(use.name))}
			if use.alias.Name.Name != "" {
				alias = r.print(use.alias.Span)
			}
			r.replace(use.node, compose(parenthesised(sql), text(" "), alias))
		}
		keys = append(keys, rv.keys...)
	}
	if v.catalogDialect().serverWide && r.touchedBeyondParams() {
		v.keepNames(r)
	}
	for _, c := range v.calls {
		node, _ := c.node.(*syntax.Call)
		switch {
		case member != v.Rules.Home && (c.name == "current_database" || c.name == "current_catalog"):
			r.replace(c.node, template{text("CAST("), bound{database}, text(" AS name)")})
		case c.name == "pg_get_constraintdef" && len(keys) > 0 && len(node.Args) > 0:
			cases := compose(text("CASE "), r.print(node.Args[0]))
			for _, key := range keys {
				cases = append(cases, text(" WHEN "+key.oid()+" THEN "), bound{key.definition()})
			}
			r.replace(node, compose(cases, text(" ELSE "), r.print(node), text(" END")))
		}
	}
	return r, nil
}

// keepNames names a catalog column as the server would if no derived table stood in for its relation:
// MariaDB as the statement spells it, and MySQL in upper case.
func (v *catalogView) keepNames(r *rewriter) {
	for _, item := range v.items {
		column, bare := item.Expr.(*syntax.Column)
		if !bare || item.Alias.Name != "" || v.uses[v.bindings[column].source] == nil {
			continue
		}
		name := column.Name.Last().Name
		if !v.src.Mode.MariaDB {
			name = strings.ToUpper(name)
		}
		r.add(edit{span: item.Span, around: func() template { return compose(r.print(column), text(" AS "+v.quote(name))) }})
	}
}

// relationView builds the query that stands in for one catalog relation on a member.
type relationView struct {
	*catalogView
	rewriter *rewriter
	use      *catalogSource
	name     text
	member   int
	database string
	// keys are the kept keys that it shows.
	keys []keptKey
}

// build returns nil if the member's own relation will do.
func (v *relationView) build(anchor bool) (template, error) {
	rel := v.use.rel
	found, names := v.use.concerns(v.finder, v.run.Args)
	hidden := slices.Clip(found.strays[v.member])
	var added []catalogRow
	var own []*table
	fetched := map[int][]*table{}
	changed := names == nil || slices.ContainsFunc(names, isOurs) || v.member != v.Rules.Home || len(v.siblings()) > 0 || anchor
	for _, t := range found.tables {
		here := t.found.Has(v.member) && (!anchor || t.defAt == v.member)
		if t.found.Has(v.member) && (!here || rel.showsKeys != "" && len(t.def.Kept) > 0) {
			hidden = append(hidden, t.copies[v.member])
		}
		switch {
		case !v.finder.isNative(t) && rel.foreignRows == nil:
			return nil, v.finder.refuseForeign(t)
		case !here && (!v.travels(v.use) || anchor && t.defAt != v.member && (v.finder.isNative(t) || v.member != v.Rules.Home)):
			continue
		case !v.finder.isNative(t):
			added = append(added, rel.foreignRows(v.finder.listed(t, v.database))...)
		case !here || rel.showsKeys != "" && len(t.def.Kept) > 0:
			fetched[t.defAt] = append(fetched[t.defAt], t)
		default:
			own, changed = append(own, t), changed || hasPartOfOurs(t.def)
		}
		if rel.keyRows != nil {
			for _, key := range v.finder.keptKeys(t, v.database) {
				added, v.keys = append(added, rel.keyRows(key)...), append(v.keys, key)
			}
		}
	}
	if !changed && len(hidden)+len(added)+len(fetched) == 0 {
		return nil, nil
	}
	conditions := v.visible()
	if anchor && v.member != v.Rules.Home {
		conditions = append(conditions, v.among(copiesOn(v.member, own)))
	} else if len(hidden) > 0 {
		conditions = append(conditions, compose(v.among(hidden), text(" IS NOT TRUE")))
	}
	if len(added)+len(fetched) == 0 && v.member == v.Rules.Home {
		return v.selection(template{text("r.*")}, conditions), nil
	}
	return v.union(conditions, fetched, added)
}

func (v *relationView) union(conditions []template, fetched map[int][]*table, added []catalogRow) (template, error) {
	probe, err := v.via.Recall(v.member, "SELECT * FROM "+string(v.name)+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	items, err := v.itemsOn(v.member, probe.Columns)
	if err != nil {
		return nil, err
	}
	for i, column := range probe.Columns {
		items[i] = compose(items[i], text(" AS "+v.quote(column)))
	}
	arms := []template{v.selection(joined(items, ", "), conditions)}
	if len(fetched) > 0 {
		rows, err := v.fetch(probe.Columns, fetched)
		if err != nil {
			return nil, err
		}
		arms = append(arms, rows)
	}
	for _, row := range added {
		values := make([]template, len(probe.Columns))
		for i, column := range probe.Columns {
			if values[i] = (template{text("NULL")}); row[strings.ToLower(column)] != nil {
				values[i] = compose(row[strings.ToLower(column)])
			}
		}
		arms = append(arms, compose(text("SELECT "), joined(values, ", ")))
	}
	return joined(arms, " UNION ALL "), nil
}

func (v *relationView) selection(items template, conditions []template) template {
	return compose(text("SELECT "), items, text(" FROM "), v.name, text(" r WHERE "), joined(append(conditions, template{text("1 = 1")}), " AND "))
}

func (v *relationView) notOurs() []template {
	var conditions []template
	for _, name := range v.use.rel.ours {
		conditions = append(conditions, template{text("(" + name + " LIKE 'federate!_%' ESCAPE '!') IS NOT TRUE")})
	}
	return conditions
}

// visible returns the conditions that the member's own rows must pass.
func (v *relationView) visible() []template {
	conditions := v.notOurs()
	if siblings := v.siblings(); len(siblings) > 0 {
		conditions = append(conditions, compose(text(v.use.rel.schema+" NOT IN "), parenthesised(joined(siblings, ", "))))
	}
	if v.catalogDialect().serverWide && v.member == v.Rules.Home {
		for _, lookup := range v.use.lookups {
			conditions = append(conditions, compose(text("r."+lookup.column+" = "), v.rewriter.print(lookup.value)))
		}
	}
	return conditions
}

// siblings returns the other members' databases, if the relation may show them and the statement does not pick one.
func (v *relationView) siblings() []template {
	if !v.catalogDialect().serverWide ||
		slices.ContainsFunc(v.use.lookups, func(c lookupCondition) bool { return keyColumn{v.use, c.column}.isSchema() }) {
		return nil
	}
	var names []template
	for m := range v.native().All() {
		if name := v.namespaceOn(m); name != v.namespaceOn(v.member) {
			names = append(names, template{bound{name}})
		}
	}
	return names
}

func copiesOn(member int, tables []*table) []*catalog.Table {
	copies := make([]*catalog.Table, len(tables))
	for i, t := range tables {
		copies[i] = t.copies[member]
	}
	return copies
}

// among returns the condition that a row belongs to one of the tables.
func (v *relationView) among(tables []*catalog.Table) template {
	rel := v.use.rel
	var namespaces []string
	names := map[string][]template{}
	for _, t := range tables {
		if names[t.Namespace] == nil {
			namespaces = append(namespaces, t.Namespace)
		}
		names[t.Namespace] = append(names[t.Namespace], template{bound{t.Name}})
	}
	var terms []template
	for _, namespace := range namespaces {
		term := compose(text(rel.table+" IN "), parenthesised(joined(names[namespace], ", ")))
		if rel.schema != "" {
			term = compose(text(rel.schema+" = "), bound{namespace}, text(" AND "), term)
		}
		terms = append(terms, term)
	}
	if len(terms) == 0 {
		return template{text("1 = 0")}
	}
	return parenthesised(joined(terms, " OR "))
}

// itemsOn selects the columns, with the member's database and default schema under the home member's names.
func (v *relationView) itemsOn(member int, columns []string) ([]template, error) {
	database, err := v.databaseOn(member)
	items := make([]template, len(columns))
	for i, column := range columns {
		var own, shown string
		switch name := strings.ToLower(column); {
		case strings.HasSuffix(name, "_catalog"):
			own, shown = database, v.database
		case strings.HasSuffix(name, "_schema") || name == "schemaname":
			own, shown = v.namespaceOn(member), v.namespaceOn(v.Rules.Home)
		}
		if items[i] = (template{text("r." + v.quote(column))}); own != shown {
			items[i] = compose(text("CASE WHEN "), items[i], text(" = "), bound{own}, text(" THEN "), bound{shown}, text(" ELSE "), items[i], text(" END"))
		}
	}
	return items, err
}

// fetch reads the rows of tables from the members that present them, and returns a query for those rows.
func (v *relationView) fetch(columns []string, tables map[int][]*table) (template, error) {
	plain := make([]template, len(columns))
	for i, column := range columns {
		plain[i] = template{text("r." + v.quote(column))}
	}
	types, err := v.describe(v.member, v.selection(numbered(plain), append(v.visible(), template{text("1 = 0")})), len(columns))
	if err != nil {
		return nil, err
	}
	shipped := &dialect.Relation{Columns: numberedColumns(types)}
	for m := range v.native().All() {
		if tables[m] == nil {
			continue
		}
		items, err := v.itemsOn(m, columns)
		if err != nil {
			return nil, err
		}
		rows, err := v.read(m, v.selection(v.carried(items, types), append(v.notOurs(), v.among(copiesOn(m, tables[m])))))
		if err != nil {
			return nil, err
		}
		v.showKeys(columns, rows, tables[m])
		shipped.Rows = append(shipped.Rows, rows...)
	}
	return compose(text("SELECT "+columnList(len(columns))+" FROM "), heldRows{shipped}, text(" AS r")), nil
}

func columnList(width int) string {
	names := make([]string, width)
	for i := range names {
		names[i] = columnName(i)
	}
	return strings.Join(names, ", ")
}

// showKeys writes kept keys into the definitions among rows.
func (v *relationView) showKeys(columns []string, rows resultRows, tables []*table) {
	definition, name := slices.Index(columns, v.use.rel.showsKeys), slices.Index(columns, "name")
	for _, row := range rows {
		for _, t := range tables {
			if definition >= 0 && textOf(row[name]) == t.def.Name && textOf(row[0]) == "table" {
				row[definition] = v.finder.keyedDefinition(t, textOf(row[definition]))
			}
		}
	}
}

func (v *catalogView) describe(member int, sql template, width int) ([]sqltype.Type, error) {
	return v.via.Describe(route.Only(member), func(int) (dialect.Statement, error) { return v.render(sql, member) }, width)
}

func (v *catalogView) carried(items []template, types []sqltype.Type) template {
	carried := make([]template, len(items))
	for i, item := range items {
		carried[i] = wrapped(carrier(v.dialect(), types[i]), parenthesised(item))
	}
	return numbered(carried)
}

func (v *catalogView) read(member int, sql template) (resultRows, error) {
	st, err := v.render(sql, member)
	if err != nil {
		return nil, err
	}
	result, err := v.via.Read(member, st)
	return result.Rows, err
}
