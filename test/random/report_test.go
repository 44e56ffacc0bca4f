package random

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/federate/federate/internal/difftest"
)

// report spells a query as a section of a case file, with the tables that it reads and its plan.
func (a *arena) report(c difftest.Case) string {
	text := c.SQL
	uses := func(name string) bool { return regexp.MustCompile(`\b` + name + `\b`).MatchString(text) }
	var views []view
	for _, v := range slices.Backward(a.views) {
		if uses(v.sql) {
			views, text = slices.Insert(views, 0, v), text+" "+v.definition
		}
	}
	tables := slices.DeleteFunc(slices.Clone(a.tables), func(tb *table) bool { return !uses(tb.name) })
	engine := string(a.engine)
	if a.mixed() {
		engine = "mixed-" + engine
	}
	blocks := []string{fmt.Sprintf("federation %d %s\nengines %s", len(a.members), options(tables), engine)}
	for _, s := range a.setup(tables, views) {
		lines := s.statements
		if s.on != "" {
			lines = append([]string{"on " + s.on}, lines...)
		}
		blocks = append(blocks, strings.Join(lines, "\n"))
	}
	blocks = append(blocks, "reopen\n"+c.Block(), "# EXPLAIN FEDERATE:")
	c.SQL = "EXPLAIN FEDERATE " + c.SQL
	explained := a.Ask(context.Background(), c)
	report := strings.Join(blocks, "\n\n")
	for _, row := range explained.Rows {
		report += fmt.Sprintf("\n#   %s", row[0])
	}
	if explained.Err != nil {
		report += fmt.Sprintf("\n#   %v", explained.Err)
	}
	return report
}
