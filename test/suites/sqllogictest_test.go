package suites

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

// logicStride thins the queries out of a run that is not long.
const logicStride = 10

var logicOrder = regexp.MustCompile(`ORDER BY ([\d,]+)$`)

// logicRecords returns a file's statements and queries. Its recorded results are SQLite's, so the oracle stands in for them.
func logicRecords(t *testing.T, name string) (statements []string, queries []difftest.Case) {
	t.Helper()
	for record := range strings.SplitSeq(readShared(t, "data/sqllogictest/"+name+".test"), "\n\n") {
		head, body, _ := strings.Cut(strings.TrimSpace(record), "\n")
		switch {
		case head == "statement ok":
			statements = append(statements, body)
		case strings.HasPrefix(head, "query "):
			text, _, _ := strings.Cut(body, "\n----")
			c := difftest.Case{SQL: text}
			if m := logicOrder.FindStringSubmatch(text); m != nil {
				for ordinal := range strings.SplitSeq(m[1], ",") {
					column, _ := strconv.Atoi(ordinal)
					c.Sorted = append(c.Sorted, column)
				}
			}
			queries = append(queries, c)
		case head != "" && !strings.HasPrefix(head, "hash-threshold"):
			t.Fatalf("%s: unknown record %q", name, head)
		}
	}
	if len(statements) == 0 || len(queries) == 0 {
		t.Fatalf("%s: found %d statements and %d queries", name, len(statements), len(queries))
	}
	return statements, queries
}

// deal creates tables on every member and sends each INSERT to the next member in turn.
func deal(t *testing.T, p *difftest.Pair, statements []string) {
	t.Helper()
	for i, text := range statements {
		holders := p.Members
		if strings.HasPrefix(text, "INSERT") {
			holders = p.Members[i%len(p.Members):][:1]
		}
		for _, d := range append([]*difftest.Database{p.Oracle}, holders...) {
			if _, err := d.Conn.ExecContext(t.Context(), text); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
		}
	}
	p.Reopen(t)
}

func TestSQLLogic(t *testing.T) {
	for _, name := range []string{"select1", "select2"} {
		t.Run(name, func(t *testing.T) {
			statements, queries := logicRecords(t, name)
			eachMixture(t, func(t *testing.T, engines []testdb.Engine) {
				p := difftest.Open(t, difftest.Setup{Members: engines})
				deal(t, p, statements)
				// The sample varies with the mixture, but not between runs.
				offset, failures := len(t.Name())%logicStride, 0
				for i, c := range queries {
					if !testdb.Long() && i%logicStride != offset {
						continue
					}
					if !p.Check(t, c) {
						failures++
					}
					if failures == 10 {
						t.Fatalf("stopped at query %d of %d", i+1, len(queries))
					}
				}
			})
		})
	}
}
