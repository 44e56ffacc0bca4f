package plan

import (
	"database/sql/driver"
	"fmt"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/syntax"
)

// exists has a member look for a table that no catalog lists, before any rows move. Mostly the name is a
// mistake, and the engine's own error says so; but catalogs do not list everything that can be read.
type exists struct {
	table *table
	probe *Ask
	// unplanned means that there is no plan for the statement even if the table is there.
	unplanned bool
}

func (s *statement) existenceChecks(unplanned bool) []Check {
	var checks []Check
	for _, src := range s.tablesIn(s.tree.Pos()) {
		if t := src.table; t.def == nil && t.placement != system {
			name := template{text(s.src.Slice(src.node.(*syntax.TableName).Name.Span))}
			probe := siteOn(t.holders).ask("look for table", compose(text("SELECT 1 FROM "), name, text(" LIMIT 0")))
			checks = append(checks, &exists{table: t, probe: probe, unplanned: unplanned})
		}
	}
	return checks
}

func (e *exists) Verify(_ *Run, read func(Step) ([][]driver.Value, error)) error {
	if _, err := read(e.probe); err != nil || !e.unplanned {
		return err
	}
	return api.Unsupportedf("%q is not a table that the catalog lists, so its rows cannot be moved: read it in a statement of its own", e.table)
}

func (e *exists) steps() []Step { return []Step{e.probe} }

func (e *exists) explain(x *explainer) { x.node(fmt.Sprintf("check that %q exists", e.table)) }
