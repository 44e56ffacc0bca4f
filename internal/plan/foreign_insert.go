package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/translate"
)

func (f *ForeignWrite) listRows(node *syntax.Insert) error {
	t := f.source.table
	if node.Source == nil {
		f.rows = [][]syntax.Expr{nil}
		for _, a := range node.Set {
			f.columns, f.rows[0] = append(f.columns, f.bindings[a.Columns[0]].column), append(f.rows[0], nonDefault(a.Value))
		}
		return nil
	}
	rows := rowsOfInsert(node)
	if len(node.Columns) == 0 {
		f.columns = f.positionalColumns(t)
		if n := len(rows[0].Items); n < len(f.columns) && (n == 0 || f.engine() == sqltype.Postgres) {
			f.columns = f.columns[:n]
		}
	}
	for _, name := range node.Columns {
		column := t.column(name.Name)
		if column < 0 || slices.Contains(f.columns, column) {
			return fmt.Errorf("federate: column %q is not in table %q, or is listed twice", name.Name, t)
		}
		f.columns = append(f.columns, column)
	}
	for i, row := range rows {
		if len(row.Items) != len(f.columns) {
			return fmt.Errorf("federate: row %d of the INSERT into table %q has %d values for %d columns", i+1, t, len(row.Items), len(f.columns))
		}
		values := make([]syntax.Expr, len(row.Items))
		for j, e := range row.Items {
			values[j] = nonDefault(e)
		}
		f.rows = append(f.rows, values)
	}
	return nil
}

// pending is a value of an INSERT that the home engine must evaluate.
type pending struct {
	text   template
	storer *translate.Storer
	into   *driver.Value
}

func (c *changer) insert() error {
	owners, err := c.write.Owners(c.run)
	if err != nil {
		return err
	}
	storers, err := c.storers(c.columns)
	if err != nil {
		return err
	}
	var rows [][]driver.Value
	var computed []pending
	for i, exprs := range c.rows {
		if owners != nil && owners[i] != c.member {
			continue
		}
		row := make([]driver.Value, len(exprs))
		for j, e := range exprs {
			if row[j] = (translate.Omitted{}); e == nil {
				continue
			}
			var constant bool
			if row[j], constant, err = storers[j].Constant(e); err != nil {
				return err
			} else if !constant {
				computed = append(computed, pending{c.evaluated(e, c.columns[j]), storers[j], &row[j]})
			}
		}
		rows = append(rows, row)
	}
	if err := c.evaluate(computed); err != nil || len(rows) == 0 {
		return err
	}
	c.noteIDs(rows)
	fields := c.fields(c.columns)
	if c.selected == nil {
		c.change.Statements = c.printer.Insert(c.held, fields, rows, c.returned)
		return nil
	}
	key := c.key()
	for _, row := range rows {
		where, ok := c.printer.Inserted(key, fields, row)
		if !ok {
			return c.errNoReturning()
		}
		c.change.Statements = append(c.change.Statements, c.printer.Insert(c.held, fields, [][]driver.Value{row}, nil)...)
		if err := c.selectBack(where); err != nil {
			return err
		}
	}
	return nil
}

func (c *changer) evaluate(values []pending) error {
	const mostColumns = 1000
	for batch := range slices.Chunk(values, mostColumns) {
		exprs := make([]template, len(batch))
		for i, v := range batch {
			exprs[i] = v.text
		}
		rows, err := c.atHome(compose(text("SELECT "), numbered(exprs)))
		if err != nil {
			return err
		}
		if len(rows) != 1 {
			return api.Unsupportedf("a function that returns a set, in an INSERT for member %q, whose engine is not the home member's", c.Names[c.member])
		}
		for i, v := range batch {
			if *v.into, err = v.storer.Result(rows[0][i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *changer) atHome(sql template) ([][]driver.Value, error) {
	st, err := c.run.render(sql, c.Rules.Home)
	if err != nil {
		return nil, err
	}
	return c.reads.Home(st)
}

// noteIDs leaves to the member the ids that the home engine would generate, and finds the one that it would report:
// MySQL's is the first generated, and SQLite's that of the last row.
func (c *changer) noteIDs(rows [][]driver.Value) {
	column := slices.IndexFunc(c.held.Fields, func(f translate.Field) bool { return f.AutoIncrement })
	if column < 0 || c.engine() == sqltype.Postgres {
		return
	}
	place, change := slices.Index(c.columns, column), c.change
	var highest int64
	for i, row := range rows {
		if place >= 0 && c.asksForID(row[place]) {
			row[place] = translate.Omitted{}
		}
		id, given := int64(0), false
		if place >= 0 {
			id, given = row[place].(int64)
		}
		if highest = max(highest, id); change.IDRow >= 0 && c.engine() == sqltype.MySQL {
			continue
		}
		if change.ID, change.IDRow = id, i; given {
			change.IDRow = -1
		}
	}
	change.Setup = c.printer.RaiseCounter(c.held, c.held.Fields[column], highest)
	if change.IDRow >= 0 && (change.Returns || c.printer.To.Engine() != sqltype.MySQL) {
		c.returned, change.Returns = append(c.returned, c.held.Fields[column]), true
	}
}
