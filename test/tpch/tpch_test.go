package tpch_test

import (
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/federate/federate"
	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/test/tpch"
)

// seed is one under which every query finds rows, even at scale 0.01.
const seed = 4

var (
	scaleFlag = flag.Float64("scale", 0, "the scale of TestQueries; the default is 0.01, or 0.1 in long runs")
	plansFlag = flag.Bool("plans", false, "log each query's plan")
)

func scale() float64 {
	switch {
	case *scaleFlag > 0:
		return *scaleFlag
	case testdb.Long():
		return 0.1
	default:
		return 0.01
	}
}

func TestQueries(t *testing.T) {
	p := openPair(t, tpch.Generate(scale(), seed))
	queries := tpch.Queries(scale())
	if len(queries) != 22 {
		t.Fatalf("got %d queries", len(queries))
	}
	var federationTotal, oracleTotal time.Duration
	for i, query := range queries {
		t.Run(fmt.Sprintf("Q%02d", i+1), func(t *testing.T) {
			if *plansFlag {
				t.Log("\n" + planOf(t, p, query))
			}
			got, err := p.Compare(difftest.Case{SQL: query, Types: true})
			if err != nil {
				t.Fatal(err)
			}
			if len(got.Rows) == 0 || slices.Contains(got.Rows[0], nil) {
				t.Errorf("both sides found nothing, which proves little: %v", got.Rows)
			}
			federation, oracle := timeOf(t, p.Federation.Conn, query), timeOf(t, p.Oracle.Conn, query)
			federationTotal += federation
			oracleTotal += oracle
			t.Logf("%s, %d rows", times(federation, oracle), len(got.Rows))
		})
	}
	t.Logf("total at scale %g: %s", scale(), times(federationTotal, oracleTotal))
}

// openPair loads four members and their oracle directly.
func openPair(t *testing.T, tables []tpch.Table) *difftest.Pair {
	t.Helper()
	p := difftest.Open(t, difftest.Setup{
		Members: difftest.Uniform(testdb.Postgres, 4),
		Options: tpch.Placement(tables),
		Params:  map[testdb.Engine]string{testdb.Postgres: "jit=off&max_parallel_workers_per_gather=0"},
	})
	for _, table := range tables {
		rows := slices.Collect(table.Rows) // generated once for five databases
		table.Rows = slices.Values(rows)
		if err := table.Load(t.Context(), p.Oracle.DB); err != nil {
			t.Fatal(err)
		}
		for i, m := range p.Members {
			if err := table.Share(i, len(p.Members)).Load(t.Context(), m.DB); err != nil {
				t.Fatalf("member %d: %v", i, err)
			}
		}
	}
	p.Reopen(t)
	return p
}

func eachRow(t *testing.T, conn *sql.Conn, query string, visit func(*sql.Rows)) {
	t.Helper()
	rows, err := conn.QueryContext(t.Context(), query)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		visit(rows)
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
}

func planOf(t *testing.T, p *difftest.Pair, query string) string {
	t.Helper()
	var lines []string
	eachRow(t, p.Federation.Conn, "EXPLAIN FEDERATE "+query, func(rows *sql.Rows) {
		var line string
		if err := rows.Scan(&line); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	})
	return strings.Join(lines, "\n")
}

func timeOf(t *testing.T, conn *sql.Conn, query string) time.Duration {
	t.Helper()
	start := time.Now()
	eachRow(t, conn, query, func(*sql.Rows) {})
	return time.Since(start)
}

func times(federation, oracle time.Duration) string {
	return fmt.Sprintf("federation %.1f ms, one database %.1f ms", federation.Seconds()*1000, oracle.Seconds()*1000)
}
