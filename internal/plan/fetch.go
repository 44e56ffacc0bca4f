package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/translate"
)

// scan is how to read the rows of a table that matter. It is printed before the statement's text is edited.
type scan struct {
	table   template
	filters []pushedFilter
}

type pushedFilter struct {
	filter
	text template
	// column is what each column of an implied filter stands for, and -1 for a filter of the table's own.
	column int
}

func (p *planner) scanOf(src *source) *scan {
	if known := p.scans[src]; known != nil {
		return known
	}
	s := &scan{table: p.print(src.node)}
	p.scans[src] = s
	for _, f := range src.filters {
		if p.Off.Has(Filters) || (f.subquery != nil && len(src.block.sources) == 1) || !p.runsOn(f.expr, src.table.holders.Intersect(p.native())) {
			continue
		}
		if text := p.filterText(src, f); text != nil {
			s.filters = append(s.filters, pushedFilter{filter: f, text: text, column: -1})
		}
	}
	s.filters = append(s.filters, p.impliedOn(src)...)
	return s
}

// filterText prints a filter for src's holders, with the rows of its subquery shipped to them. It is nil if they cannot be.
func (p *planner) filterText(src *source, f filter) template {
	if f.subquery != nil {
		edits, cost := len(p.edits), p.cost
		defer func() { p.undo(edits); p.cost = cost }()
		if !src.unlike().Empty() || p.complete(f.subquery, siteOn(src.table.holders)) != nil {
			return nil
		}
	}
	return p.print(f.expr)
}

// impliedOn spells the filters on other tables that hold for src too.
func (p *planner) impliedOn(src *source) []pushedFilter {
	if p.Off.Has(ImpliedFilters) {
		return nil
	}
	var found []pushedFilter
	for _, column := range linkedColumns(src) {
		own := ref{src, column}
		for _, f := range p.impliedFilters(own) {
			// PostgreSQL gives an argument the column's type, which a narrower one may not hold.
			if from, _ := p.typeOf(f.on); from.Bits > src.table.columns[column].Type.Bits {
				continue
			}
			fresh := &rewriter{statement: p.statement, casts: p.casts}
			p.eachBinding(f.expr, func(node *syntax.Column, _ binding) { fresh.replace(node, template{text(p.columnText(own))}) })
			found = append(found, pushedFilter{filter: filter{expr: f.expr}, text: fresh.print(f.expr), column: column})
		}
	}
	return found
}

// fetch reads columns of one table. It is the piece that writes the whole statement.
type fetch struct {
	*statement
	source  *source
	table   template
	columns []int
	filters []pushedFilter
	// tail is ORDER BY, LIMIT or a lock, in the federation's dialect; limit, if set, suits any.
	tail  template
	limit int
	// keyColumn must have one of the values in keys, if there are any such columns.
	keyColumn int
	keys      []keyFeed
	// follows has the places in its own rows that give further keys.
	follows    []int
	converters map[int]func([]driver.Value) error
	ask        *Ask
	input      *Input
}

type keyFeed struct {
	input  *Input
	column int
	// probe means that the input was cut short if it has more than maxProbe rows.
	probe bool
}

// maxKeys is the most keys that are sent to look rows up by.
const maxKeys = 100_000

func (p *planner) newFetch(src *source, columns []int) (*fetch, error) {
	t, scan := src.table, p.scanOf(src)
	f := &fetch{statement: p.statement, source: src, table: scan.table, columns: columns, filters: scan.filters}
	what := fmt.Sprintf("fetch %s", t)
	f.ask = &Ask{what: what, Any: !t.isSplit(), holders: t.holders, targets: p.targetsOf(src), sql: template{f}, fetch: f}
	if like := t.holders.Minus(src.unlike()); f.ask.Any && !like.Empty() {
		f.ask.holders, f.ask.targets = like, exactly(like)
	}
	f.input = &Input{Step: f.ask, what: what}
	for _, column := range columns {
		f.input.columns = append(f.input.columns, dialect.Column{Name: t.columns[column].Name, Type: t.columns[column].Type})
	}
	p.fetches = append(p.fetches, f)
	return f, f.prepareConverters()
}

func (f *fetch) prepareConverters() error {
	t := f.source.table
	f.converters = map[int]func([]driver.Value) error{}
	for m := range t.found.All() {
		converters := map[int]func(driver.Value) (driver.Value, error){}
		for i, column := range f.columns {
			if !t.columns[column].converted.Has(m) {
				continue
			}
			convert, err := translate.Converter(t.columnOn(m, column).Type, t.columns[column].Type)
			if err != nil {
				return f.columnError(m, column, err)
			}
			if convert != nil {
				converters[i] = convert
			}
		}
		if len(converters) == 0 {
			continue
		}
		f.converters[m] = func(row []driver.Value) (err error) {
			for i, convert := range converters {
				if row[i], err = convert(row[i]); err != nil {
					return f.columnError(m, f.columns[i], err)
				}
			}
			return nil
		}
	}
	return nil
}

func (f *fetch) columnError(member, column int, err error) error {
	t := f.source.table
	return &api.MemberError{Member: f.Names[member], Step: fmt.Sprintf("column %q of table %q", t.columns[column].Name, t), Err: err}
}

// ship replaces a table in the text with its fetched rows.
func (p *planner) ship(src *source, at *site) error {
	node, _ := src.node.(*syntax.TableName)
	if src.table.def == nil {
		return errDeclined
	}
	if !node.Before.Empty() || node.Sampled {
		if !src.table.foreign.Empty() {
			return api.Unsupportedf("the clause after table %q cannot be sent to a member of another engine", src.table)
		}
	}
	var dropped []syntax.Span
	if src.unlike().Empty() {
		for _, f := range p.scanOf(src).filters {
			if f.sufficient {
				dropped = append(dropped, f.expr.Pos())
			}
		}
	}
	f, err := p.newFetch(src, p.columnsNeeded(src, dropped))
	if err != nil {
		return err
	}
	if lock := p.lockOf(src); lock != nil {
		if !src.unlike().Empty() {
			return api.Unsupportedf("%s on table %q, whose members differ in engine or column types", lock.Strength, src.table)
		}
		if _, err := p.page(src.block.query); err != nil && lock.Wait == "SKIP LOCKED" {
			return api.Unsupportedf("SKIP LOCKED across members with WITH TIES or a computed LIMIT, which would lock rows that are not returned: " +
				"give the limit as a number or an argument")
		}
		f.tail = template{text(strings.TrimRight(" "+lock.Strength+" "+lock.Wait, " "))}
	}
	if src == p.leader {
		p.lead(f)
	}
	p.shipped[src] = f
	for i, column := range f.columns {
		if err := p.keepType(f.input, i, ref{src, column}, at); err != nil {
			return err
		}
	}
	for _, span := range dropped {
		p.replace(span, template{text("1 = 1")})
	}
	alias := p.print(node.Name.Last().Span)
	if !node.Alias.Empty() {
		alias = p.print(node.Alias.Span)
	}
	p.replace(node, compose(p.relationOf(f, at), text(" "), alias))
	return nil
}

func (p *planner) columnsNeeded(src *source, dropped []syntax.Span) []int {
	var columns []int
	for i, c := range src.table.columns {
		if slices.ContainsFunc(src.uses, func(u use) bool {
			return (u.column == i || (u.column == allColumns && !c.Hidden)) && !within(dropped, u.at)
		}) || (p.Off.Has(Columns) && c.err == nil && !c.Hidden) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (p *planner) relationOf(f *fetch, at *site) *relation {
	src := f.source
	r := &relation{input: f.input, byName: !src.usesColumn(allColumns)}
	for _, l := range src.links {
		place := slices.Index(f.columns, l.column)
		if place < 0 {
			continue
		}
		if !slices.Contains(r.indexed, place) {
			r.indexed = append(r.indexed, place)
		}
		if other := l.from.source; other.block == src.block && other.table != nil && p.inPlace(other, at) &&
			other.table.isIndexed(l.from.column) && !src.nullable {
			r.drives = true
		}
		if l.outer != nil && r.outer == nil && p.comparesAlike(ref{src, l.column}, l.from) {
			r.outer, r.key = p.print(l.outer), place
		}
	}
	if column, sharder := p.dealtBy(src, at); sharder != nil && slices.Contains(f.columns, column) {
		r.deal = &deal{input: f.input, column: slices.Index(f.columns, column), sharder: sharder}
		anchor := at.anchors[0]
		if len(at.anchors) == 1 && anchor.table.sharder == sharder &&
			slices.Contains(p.equals(ref{anchor, anchor.table.key}, false), ref{src, column}) {
			at.narrow = r.deal
		}
	}
	return r
}

// dealtBy returns a column of src that must equal a local table's shard key, and that key's sharder.
func (p *planner) dealtBy(src *source, at *site) (int, *route.Sharder) {
	if at.isSplit() && !p.Off.Has(Repartition) {
		for _, column := range linkedColumns(src) {
			if sharder := p.ownerOf(ref{src, column}, at); sharder != nil {
				return column, sharder
			}
		}
	}
	return 0, nil
}

// decideLookups gives each fetch the keys that narrow it, now that it is known which tables are fetched anyway.
func (p *planner) decideLookups() error {
	// A table this small is cheaper to read than to ask for keys first.
	const small = 500
	for i := 0; i < len(p.fetches); i++ {
		f := p.fetches[i]
		z := p.sizes[f.source]
		if f.keys != nil || z.keysFrom == nil || slices.ContainsFunc(z.keysFrom, func(r ref) bool {
			if r.source == f.source {
				return !slices.Contains(f.columns, r.column) || f.limit > 0
			}
			return !p.fetchesColumn(r) && (!p.sizes[r.source].isFew() || (z.own <= small && !p.givesKeys(f.source)))
		}) {
			continue
		}
		f.keyColumn = z.column
		for _, r := range z.keysFrom {
			if r.source == f.source {
				f.follows, f.input.Step = append(f.follows, slices.Index(f.columns, r.column)), &Follow{Ask: f.ask}
				continue
			}
			feed, err := p.keysOf(r)
			if err != nil {
				return err
			}
			f.keys = append(f.keys, feed)
		}
	}
	return nil
}

// givesKeys reports whether another table is looked up by src's rows.
func (p *planner) givesKeys(src *source) bool {
	for _, z := range p.sizes {
		if slices.ContainsFunc(z.keysFrom, func(r ref) bool { return r.source == src }) {
			return true
		}
	}
	return false
}

func (p *planner) fetchesColumn(r ref) bool {
	f := p.shipped[r.source]
	return f != nil && slices.Contains(f.columns, r.column)
}

func (p *planner) keysOf(r ref) (keyFeed, error) {
	if f := p.shipped[r.source]; p.fetchesColumn(r) {
		return keyFeed{input: f.input, column: slices.Index(f.columns, r.column)}, nil
	}
	probe, err := p.newFetch(r.source, []int{r.column})
	if err != nil {
		return keyFeed{}, err
	}
	probe.limit = maxProbe + 1
	return keyFeed{input: probe.input, probe: true}, nil
}

// lookup is the keys that a fetch asks for in one execution.
type lookup struct {
	// used is false if there are too many, so that the fetch reads without them.
	used   bool
	values []driver.Value
	seen   map[string]bool
}

func (f *fetch) keyType() sqltype.Type {
	t := f.source.table.columns[f.keyColumn].Type
	// The keys are written in a type that holds them all: the column's own may be narrower than theirs.
	switch {
	case t.Engine == sqltype.SQLite:
	case len(f.keys) == 1 && f.follows == nil:
		return f.keys[0].input.columns[f.keys[0].column].Type
	case t.Class == sqltype.Int && !t.Unsigned:
		return sqltype.Declared(t.Engine, "bigint")
	}
	return t
}

// add appends the values in a column of rows that the lookup has not seen.
func (l *lookup) add(f *fetch, rows [][]driver.Value, column int) {
	appendKey := f.dialect().Order(f.keyType()).AppendKey
	var key []byte
	for _, row := range rows {
		v := row[column]
		if v == nil {
			continue
		}
		if appendKey != nil {
			key = appendKey(key[:0], v)
		} else {
			key = fmt.Appendf(key[:0], "%v", v)
		}
		if !l.seen[string(key)] {
			l.seen[string(key)], l.values = true, append(l.values, v)
		}
	}
}

func (f *fetch) lookup(run *Run) lookup {
	l, ok := run.keys[f]
	if ok || len(f.keys) == 0 {
		return l
	}
	l = lookup{used: true, seen: map[string]bool{}}
	for _, feed := range f.keys {
		rows := run.Rows[feed.input]
		if l.used = l.used && (!feed.probe || len(rows) <= maxProbe); l.used {
			l.add(f, rows, feed.column)
		}
	}
	l.used = l.used && len(l.values) <= maxKeys
	run.setKeys(f, l)
	return l
}

func (run *Run) setKeys(f *fetch, l lookup) {
	if run.keys == nil {
		run.keys = map[*fetch]lookup{}
	}
	run.keys[f] = l
}

// Advance sets the keys for the next round from the rows of the last, and reports whether there is one.
// With restart, the next round reads the table without keys and replaces all earlier ones.
func (s *Follow) Advance(run *Run, rows [][]driver.Value, round int) (more, restart bool) {
	// Each round is a round trip, so a long chain is cheaper to read at once.
	const maxRounds = 200
	f := s.Ask.fetch
	l := f.lookup(run)
	if !l.used {
		return false, false
	}
	l.values = nil
	for _, column := range f.follows {
		l.add(f, rows, column)
	}
	more = len(l.values) > 0
	l.used = round < maxRounds && len(l.seen) <= maxKeys
	run.setKeys(f, l)
	return more, more && !l.used
}

// members returns the members that can hold rows with the keys.
func (f *fetch) members(run *Run) route.Set {
	t, l := f.source.table, f.lookup(run)
	if !l.used || t.sharder == nil || t.key != f.keyColumn {
		return t.holders
	}
	var members route.Set
	for _, v := range l.values {
		members = members.Union(t.sharder.Equal(v))
	}
	return members
}

func (f *fetch) inputs() []*Input {
	t := slices.Clone(f.table)
	for _, pushed := range f.filters {
		t = append(t, pushed.text...)
	}
	inputs := t.inputs()
	for _, feed := range f.keys {
		inputs = append(inputs, feed.input)
	}
	return inputs
}

// column names a column for a member. like means that the user's own text for the table can be used there.
func (f *fetch) column(w *writer, column int, like bool) translate.Column {
	t := f.source.table
	held := t.columnOn(w.member, column)
	c := translate.Column{SQL: w.dialect.Quote(held.Name), Logical: t.columns[column].Type, Actual: held.Type}
	if like {
		c.SQL = w.dialect.Quote(f.source.columns[column])
	}
	return c
}

func (f *fetch) write(w *writer) error {
	t := f.source.table
	like := !f.source.unlike().Has(w.member)
	items := []string{}
	for _, column := range f.columns {
		c := f.column(w, column, like)
		items = append(items, w.dialect.Carry(c.SQL, c.Actual))
	}
	if len(items) == 0 {
		items = append(items, "1")
	}
	w.WriteString("SELECT " + strings.Join(items, ", ") + " FROM ")
	if !like {
		w.WriteString(t.nameOn(w))
	} else if err := f.table.write(w); err != nil {
		return err
	}
	if err := f.writeConditions(w, like); err != nil {
		return err
	}
	if f.limit > 0 {
		w.WriteString(" LIMIT " + strconv.Itoa(f.limit))
	}
	return f.tail.write(w)
}

// nameOn spells the table's name as a member has it.
func (t *table) nameOn(w *writer) string {
	held := t.copies[w.member]
	switch {
	case held == nil:
		return w.dialect.Quote(t.name)
	case held.Visible:
		return w.dialect.Quote(held.Name)
	}
	return w.dialect.Quote(held.Namespace) + "." + w.dialect.Quote(held.Name)
}

func (f *fetch) writeConditions(w *writer, like bool) error {
	keyword := " WHERE "
	for _, pushed := range f.filters {
		w.WriteString(keyword)
		keyword = " AND "
		if !like {
			f.printer(w, pushed).Filter(w.Builder, pushed.expr)
		} else if err := parenthesised(pushed.text).write(w); err != nil {
			return err
		}
	}
	if len(f.keys) == 0 || (w.run.labels == nil && !f.lookup(w.run).used) {
		return nil
	}
	w.WriteString(keyword)
	key := f.column(w, f.keyColumn, like)
	if w.run.labels != nil {
		var feeds []string
		for _, feed := range f.keys {
			feeds = append(feeds, w.run.label(feed.input)+"."+feed.input.columns[feed.column].Name)
		}
		w.WriteString(key.SQL + " IN <" + strings.Join(feeds, ", ") + ">")
		return nil
	}
	values := f.lookup(w.run).values
	if t := f.source.table; t.sharder != nil && t.key == f.keyColumn {
		values = slices.DeleteFunc(slices.Clone(values), func(v driver.Value) bool { return !t.sharder.Equal(v).Has(w.member) })
	}
	if !like {
		return translate.WriteKeys(w.Builder, w.dialect, key, values)
	}
	return w.dialect.WriteIn(w.Builder, key.SQL, f.keyType(), values)
}

func (f *fetch) printer(w *writer, pushed pushedFilter) *translate.Printer {
	return &translate.Printer{
		Source: f.src, To: w.dialect, Zone: f.Zone,
		Column: func(node *syntax.Column) (translate.Column, bool) {
			if pushed.column >= 0 {
				return f.column(w, pushed.column, false), true
			}
			r, ok := f.refOf(node)
			if !ok || r.source != f.source {
				return translate.Column{}, false
			}
			return f.column(w, r.column, false), true
		},
		Arg: func(param *syntax.Param) driver.Value {
			v, _ := w.run.Args.value(param)
			return v
		},
	}
}
