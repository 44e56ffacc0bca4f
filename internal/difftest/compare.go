package difftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/federate/federate/internal/plan"
)

// Expect is how a statement should end.
type Expect int

const (
	Success       Expect = iota // both sides succeed
	Failure                     // both fail with the same error type and code
	Same                        // either of those
	Refusal                     // the federation refuses and changes nothing
	SameOrRefusal               // any of the above
)

// Method is the database/sql call that runs a statement.
type Method int

const (
	ByVerb Method = iota // Query for reads and RETURNING, else Exec
	ByQuery
	ByExec
)

// Case is a statement and what to demand of it.
type Case struct {
	SQL     string
	Args    []any
	Method  Method
	Expect  Expect
	Message string // what the federation's error, if any, must hold
	Tolerance
	Types     bool               // compare the columns' database type names too
	Unchecked bool               // do not compare table contents after a write
	Off       plan.Optimisations // what the federation plans without
}

func (c Case) queries(o outline) bool {
	return c.Method == ByQuery || c.Method == ByVerb && o.returnsRows()
}

// blame puts the statement in front of a difference.
func (c Case) blame(err error) error {
	if err == nil {
		return nil
	}
	if c.Off != 0 {
		err = fmt.Errorf("with off %s\n%w", offText(c.Off), err)
	}
	if len(c.Args) > 0 {
		return fmt.Errorf("%.2000s\nwith arguments %.400s\n%w", c.SQL, join(c.Args, typed, ", "), err)
	}
	return fmt.Errorf("%.2000s\n%w", c.SQL, err)
}

// Compare runs a statement on both sides. It returns the federation's outcome, and an error that gives the statement
// and a short diff if the case does not hold. What the federation refuses is not run on the oracle.
func (p *Pair) Compare(c Case) (Outcome, error) {
	o := outlineOf(p.Oracle.Info.Driver, c.SQL)
	got := p.ask(context.Background(), c, o)
	err := c.judge(o, got, func() Outcome { return p.Oracle.Run(c) })
	p.inTx = !o.endsTx() && (p.inTx || o.beginsTx() && got.Err == nil)
	if err == nil && o.changesRows() && !c.Unchecked {
		err = p.CompareTables(Tolerance{FloatDigits: c.FloatDigits})
	}
	return got, c.blame(err)
}

// Ask runs a read on the federation alone. With [Database.Run] and [Pair.Diff], it lets one answer of the oracle serve
// several runs.
func (p *Pair) Ask(ctx context.Context, c Case) Outcome {
	return p.ask(ctx, c, outlineOf(p.Oracle.Info.Driver, c.SQL))
}

func (p *Pair) ask(ctx context.Context, c Case, o outline) Outcome {
	if c.Off != 0 {
		ctx = plan.WithOff(ctx, c.Off)
	}
	return runContext(ctx, p.Federation.Conn, c.queries(o), c.SQL, c.Args)
}

// Diff returns nil if got passes for the oracle's outcome, want.
func (p *Pair) Diff(c Case, got, want Outcome) error {
	return c.judge(outlineOf(p.Oracle.Info.Driver, c.SQL), got, func() Outcome { return want })
}

func (c Case) judge(o outline, got Outcome, oracle func() Outcome) error {
	switch {
	case got.Refused() && (c.Expect == Refusal || c.Expect == SameOrRefusal):
		return holds(got.Err, c.Message)
	case got.Refused():
		return fmt.Errorf("refused: %w", got.Err)
	case c.Expect == Refusal && got.Err != nil:
		return fmt.Errorf("want a refusal, got %s", describe(got.Err))
	}
	want := oracle()
	switch {
	case c.Expect == Refusal:
		return errors.New("want a refusal, got no error")
	case got.Err != nil || want.Err != nil:
		return c.diffErrors(got.Err, want.Err)
	case c.Expect == Failure:
		return errors.New("want an error, but both sides succeeded")
	case o.countsRows() && got.Affected != want.Affected:
		return fmt.Errorf("affected counts differ: got %d, want %d", got.Affected, want.Affected)
	case c.Types && !slices.Equal(got.Types, want.Types):
		return fmt.Errorf("column types differ:\n  got  %q\n  want %q", got.Types, want.Types)
	}
	if c.Order == AsWritten && !o.ordersRows() {
		c.Order = Unordered
	}
	return c.diffResults(got, want)
}

// Run sends a case to the bare driver, which for PostgreSQL knows no ? placeholders.
func (d *Database) Run(c Case) Outcome {
	o := outlineOf(d.Info.Driver, c.SQL)
	if d.Info.Driver == "postgres" && len(c.Args) > 0 {
		c.SQL = o.number(c.SQL)
	}
	return run(d.Conn, c.queries(o), c.SQL, c.Args)
}

func (c Case) diffErrors(got, want error) error {
	switch {
	case got == nil || want == nil || engineCode(got) != engineCode(want):
		return fmt.Errorf("errors differ:\n  got  %s\n  want %s", describe(got), describe(want))
	case c.Expect == Success:
		return fmt.Errorf("both sides failed, which the case does not expect: %s", describe(want))
	}
	return holds(got, c.Message)
}

func holds(err error, message string) error {
	if !strings.Contains(err.Error(), message) {
		return fmt.Errorf("the error lacks %q: %w", message, err)
	}
	return nil
}

func (t Tolerance) diffResults(got, want Outcome) error {
	if !slices.Equal(got.Columns, want.Columns) {
		return fmt.Errorf("column names differ:\n  got  %q\n  want %q", got.Columns, want.Columns)
	}
	for _, column := range slices.Concat(t.Sorted, t.Ignore) {
		if column < 1 || column > len(want.Columns) {
			return fmt.Errorf("the case names column %d of %d", column, len(want.Columns))
		}
	}
	return t.diffRows(got.Rows, want.Rows)
}

// tableLists gives, for each bare driver, a query for the name and the quoted name of each table.
var tableLists = map[string]string{
	"postgres": "SELECT relname::text, oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition " +
		"AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema') ORDER BY 2",
	"mysql": "SELECT table_name, CONCAT('`', REPLACE(table_name, '`', '``'), '`') FROM information_schema.tables " +
		"WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' ORDER BY 2",
	"sqlite3": `SELECT name, printf('"%w"', name) FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY 2`,
}

// CompareTables compares every table of the oracle with the federation's, and outside a transaction with each copy
// of a replicated table that is on the oracle's engine.
func (p *Pair) CompareTables(t Tolerance) error {
	t.Order = Unordered
	tables := p.Oracle.Run(Case{SQL: tableLists[p.Oracle.Info.Driver]})
	if tables.Err != nil {
		if p.inTx && strings.Contains(engineCode(tables.Err), "25P02") {
			return nil // an aborted transaction can read nothing; the tables are compared when it ends
		}
		return fmt.Errorf("list the oracle's tables: %w", tables.Err)
	}
	for _, table := range tables.Rows {
		name, scan := plain(table[0]), Case{SQL: "SELECT * FROM " + plain(table[1])}
		want := p.Oracle.Run(scan)
		if err := t.diffScans(run(p.Federation.Conn, true, scan.SQL, nil), want); err != nil {
			return fmt.Errorf("contents of %s: %w", name, err)
		}
		if p.inTx || !slices.Contains(p.replicated, strings.ToLower(name)) {
			continue
		}
		for i, m := range p.Members {
			if m.Info.Driver != p.Oracle.Info.Driver {
				continue
			}
			if err := t.diffScans(m.Run(scan), want); err != nil {
				return fmt.Errorf("copy of %s on member %d: %w", name, i, err)
			}
		}
	}
	return nil
}

func (t Tolerance) diffScans(got, want Outcome) error {
	if err := errors.Join(got.Err, want.Err); err != nil {
		return err
	}
	return t.diffResults(got, want)
}
