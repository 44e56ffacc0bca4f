package federate_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/federate/federate/internal/testdb"
)

// BenchmarkInsert shows what each kind of key adds to an INSERT into a table that is sharded over three members.
func BenchmarkInsert(b *testing.B) {
	for _, e := range testdb.Engines {
		for _, table := range []struct{ name, columns string }{
			{"plain", "k BIGINT PRIMARY KEY, n BIGINT"},
			{"unique", "k BIGINT PRIMARY KEY, n BIGINT UNIQUE"},
			{"foreign", "k BIGINT PRIMARY KEY, n BIGINT, p BIGINT DEFAULT 1, FOREIGN KEY (p) REFERENCES parent (id)"},
			{"id", "id " + idColumn[e] + ", k BIGINT, n BIGINT"},
		} {
			for _, rows := range []int{1, 2000, 20000} {
				b.Run(fmt.Sprint(e, "/", table.name, "/", rows), func(b *testing.B) { benchmarkInsert(b, e, table.columns, rows) })
			}
		}
	}
}

func benchmarkInsert(b *testing.B, e testdb.Engine, columns string, rows int) {
	db, err := sql.Open("federate", "federate[shardKey=t:k;parent:id]:"+strings.Join(
		[]string{withKeysOn(testdb.New(b, e).URL), withKeysOn(testdb.New(b, e).URL), withKeysOn(testdb.New(b, e).URL)}, ";"))
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	exec := func(statement string, args ...any) {
		if _, err := db.ExecContext(b.Context(), statement, args...); err != nil {
			b.Fatal(err)
		}
	}
	exec("CREATE TABLE parent (id BIGINT PRIMARY KEY)")
	exec("INSERT INTO parent VALUES (1)")
	exec("CREATE TABLE t (" + columns + ")")
	head, row := "INSERT INTO t (k, n) VALUES ", "(%[1]s, %[1]s)"
	if strings.Contains(columns, "REFERENCES") {
		head, row = "INSERT INTO t (k, n, p) VALUES ", "(%[1]s, %[1]s, 1)"
	}
	one := head + fmt.Sprintf(row, "?")
	exec(one, -1, -1)
	next := 0
	for b.Loop() {
		if rows == 1 {
			next++
			exec(one, next, next)
			continue
		}
		values := make([]string, rows)
		for i := range values {
			next++
			values[i] = fmt.Sprintf(row, fmt.Sprint(next))
		}
		exec(head + strings.Join(values, ", "))
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(next), "µs/row")
}
