package suites

import (
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

// shopStatements returns the listed statements of one dialect. Each line ends with its dialects and its statement.
func shopStatements(t *testing.T, home testdb.Engine) (reads, writes []string) {
	t.Helper()
	dialect := map[testdb.Engine]string{testdb.Postgres: "pg", testdb.MySQL: "mysql", testdb.SQLite: "sqlite"}[home]
	for _, file := range []string{"cases/shop.tsv", "cases/reported.tsv"} {
		for line := range strings.Lines(strings.TrimSpace(readShared(t, file))) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			if len(fields) < 2 {
				t.Fatalf("%s: no tab in %q", file, line)
			}
			dialects, text := fields[len(fields)-2], fields[len(fields)-1]
			switch {
			case dialects != "any" && !slices.Contains(strings.Split(dialects, ","), dialect):
			case strings.HasPrefix(text, "SELECT") || strings.HasPrefix(text, "WITH"):
				reads = append(reads, text)
			default:
				writes = append(writes, text)
			}
		}
	}
	if len(reads) == 0 || len(writes) == 0 {
		t.Fatalf("found %d reads and %d writes for %s", len(reads), len(writes), dialect)
	}
	return reads, writes
}

func eachShop(t *testing.T, f func(t *testing.T, layout difftest.Layout, engines []testdb.Engine)) {
	t.Helper()
	eachMixture(t, func(t *testing.T, engines []testdb.Engine) {
		for _, layout := range []difftest.Layout{difftest.Sharded, difftest.Spread} {
			t.Run(string(layout), func(t *testing.T) { f(t, layout, engines) })
		}
	})
}

func TestShop_Reads(t *testing.T) {
	eachShop(t, func(t *testing.T, layout difftest.Layout, engines []testdb.Engine) {
		reads, _ := shopStatements(t, engines[0])
		p := difftest.OpenShop(t, layout, difftest.Setup{Members: engines})
		for _, text := range reads {
			c := difftest.Case{SQL: text}
			c.FloatDigits = floatDigits(engines[0])
			if engines[0] == testdb.SQLite && strings.Contains(text, "FLOOR(") {
				c.Expect = difftest.Same // go-sqlite3 has the function only under a build tag
			}
			p.Check(t, c)
		}
	})
}

func TestShop_Writes(t *testing.T) {
	eachShop(t, func(t *testing.T, layout difftest.Layout, engines []testdb.Engine) {
		_, writes := shopStatements(t, engines[0])
		var p *difftest.Pair
		for _, text := range writes {
			if p == nil {
				p = difftest.OpenShop(t, layout, difftest.Setup{Members: engines})
			}
			c := difftest.Case{SQL: text, Expect: difftest.Same}
			// A spread table has no place for a new row.
			if layout == difftest.Spread && strings.HasPrefix(text, "INSERT") {
				c.Expect = difftest.SameOrRefusal
			}
			c.FloatDigits = floatDigits(engines[0])
			if _, err := p.Compare(c); err != nil {
				t.Error(err)
				p = nil // the sides may hold different rows
			}
		}
	})
}
