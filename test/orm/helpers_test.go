package orm_test

import (
	"database/sql"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	_ "github.com/federate/federate"
	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

// cluster is a federation of three members of one engine.
type cluster struct {
	*difftest.Pair
	engine testdb.Engine
	db     *sql.DB
}

// eachEngine runs a test on a fresh federation of each engine.
func eachEngine(t *testing.T, options string, test func(*testing.T, cluster)) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		pair := difftest.Open(t, difftest.Setup{
			Members: difftest.Uniform(e, 3), Options: options,
			// The libraries ask for these of any MySQL or SQLite database.
			Params: map[testdb.Engine]string{testdb.MySQL: "parseTime=true&multiStatements=true", testdb.SQLite: "_foreign_keys=on"},
		})
		test(t, cluster{pair, e, pair.Federation.DB})
	})
}

// expectSharded checks, on the members themselves, that a table has so many rows and that no member has them all.
func (c cluster) expectSharded(t *testing.T, table string, want int) {
	t.Helper()
	var counts []int
	total, most := 0, 0
	for _, m := range c.Members {
		n := c.count(t, m.DB, table)
		counts, total, most = append(counts, n), total+n, max(most, n)
	}
	if total != want || most == total {
		t.Fatalf("the members have %v rows of %s, want %d spread over them", counts, table, want)
	}
}

func (cluster) count(t *testing.T, db *sql.DB, from string) (n int) {
	t.Helper()
	must(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+from).Scan(&n))
	return n
}

// holders counts the members that have a table.
func (c cluster) holders(t *testing.T, table string) (n int) {
	for _, m := range c.Members {
		if _, err := m.DB.ExecContext(t.Context(), "SELECT 1 FROM "+table); err == nil {
			n++
		}
	}
	return n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// TestDocs holds the snippets of the manual to the code that the other tests run.
func TestDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/libraries.md")
	must(t, err)
	code, err := os.ReadFile("snippets_test.go")
	must(t, err)
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	snippets := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	equal(t, "snippets", len(snippets), 6)
	for _, snippet := range snippets {
		if !strings.Contains(squeeze(string(code)), squeeze(snippet[1])) {
			t.Errorf("snippets_test.go lacks:\n%s", snippet[1])
		}
	}
}
