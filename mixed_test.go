package federate_test

import (
	"database/sql"
	"testing"

	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

func TestMixed_LastInsertIDFollowsTheHomeDialect(t *testing.T) {
	for home, key := range map[testdb.Engine]string{testdb.MySQL: "INT AUTO_INCREMENT", testdb.SQLite: "INTEGER"} {
		t.Run(string(home), func(t *testing.T) {
			p := difftest.Open(t, difftest.Setup{Members: difftest.Mixed(home, 3), Options: "tableRouting=a:1;b:2"})
			run := func(conn *sql.Conn, statement string) (id int64) {
				t.Helper()
				result, err := conn.ExecContext(t.Context(), statement)
				if err == nil {
					id, err = result.LastInsertId()
				}
				if err != nil {
					t.Fatalf("%s: %v", statement, err)
				}
				return id
			}
			for _, table := range []string{"a", "b"} {
				create := "CREATE TABLE " + table + " (id " + key + " PRIMARY KEY, n INT)"
				for _, conn := range []*sql.Conn{p.Federation.Conn, p.Oracle.Conn} {
					if _, err := conn.ExecContext(t.Context(), create); err != nil {
						t.Fatal(err)
					}
				}
				for _, rows := range []string{"(n) VALUES (1)", "(n) VALUES (2), (3), (4)", "VALUES (20, 5), (10, 6)", "VALUES (NULL, 7)"} {
					insert := "INSERT INTO " + table + " " + rows
					if got, want := run(p.Federation.Conn, insert), run(p.Oracle.Conn, insert); got != want {
						t.Errorf("%s: got id %d, want %d", insert, got, want)
					}
				}
			}
		})
	}
}
