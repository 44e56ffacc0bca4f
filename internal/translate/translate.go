// Package translate lets a member of one engine serve a federation that speaks another's dialect. It does no I/O.
//
// A column has an actual type on each member and one logical type, of the home engine, in the federation.
// [Converter] turns values of one into the other, and fails on a value that the other cannot hold. [Printer] spells
// conditions for the member from an allow-list. What it promises holds for the rows whose values convert.
package translate

import (
	"database/sql/driver"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// Column is a column of a table on one member.
type Column struct {
	// SQL names the column as the member spells it.
	SQL             string
	Logical, Actual sqltype.Type
}

// Printer spells parts of a home-dialect statement for a member of another engine.
type Printer struct {
	Source *syntax.Source
	To     dialect.Dialect
	// Column resolves a reference. It reports false for a column that the member's statement cannot see.
	Column func(*syntax.Column) (Column, bool)
	// Arg returns a placeholder's argument, as the home member's driver has converted it.
	Arg func(*syntax.Param) driver.Value
	// Zone is where the MySQL driver reads the clock of a time.Time argument: the home member's loc. Nil means UTC.
	Zone *time.Location

	// uses counts the placeholders of each argument, once that is needed.
	uses map[int]int
	// aggregate resolves a call in HAVING.
	aggregate func(*syntax.Call) (Column, bool)
}

func (p *Printer) home() sqltype.Engine { return p.Source.Mode.Engine }

func (p *Printer) column(e syntax.Expr) (Column, bool) {
	switch e := syntax.Unparen(e).(type) {
	case *syntax.Column:
		return p.Column(e)
	case *syntax.Call:
		if p.aggregate != nil {
			return p.aggregate(e)
		}
	}
	return Column{}, false
}
