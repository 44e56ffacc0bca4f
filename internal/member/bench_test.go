package member

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/federate/federate/internal/testdb"
)

// bareQuery does what database/sql does for QueryContext.
func bareQuery(ctx context.Context, c driverConn, sql string, args []driver.NamedValue, read func(driver.Rows)) error {
	r, err := c.QueryContext(ctx, sql, args)
	if errors.Is(err, driver.ErrSkip) {
		var stmt driver.Stmt
		if stmt, err = c.PrepareContext(ctx, sql); err != nil {
			return err
		}
		defer stmt.Close()
		r, err = stmt.(driverStmt).QueryContext(ctx, args)
	}
	if err == nil {
		read(r)
	}
	return err
}

func BenchmarkQuery(b *testing.B) {
	for _, e := range testdb.Engines {
		db := testdb.New(b, e)
		c := connect(b, db.URL)
		c.script("CREATE TABLE t (id int PRIMARY KEY, v varchar(40))", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		bare := must(db.Open(b).Driver().Open(db.DSN))(b).(driverConn)
		row := make([]driver.Value, 1)
		read := func(r driver.Rows) {
			for r.Columns(); r.Next(row) == nil; {
			}
			_ = r.Close()
		}
		for _, work := range []struct{ name, sql string }{
			{"point", "SELECT v FROM t WHERE id = ?"}, {"scan", "SELECT t0.v" + product(8) + " WHERE t0.id >= ?"},
		} {
			st := c.st(work.sql, int64(1))
			for _, deadline := range []bool{false, true} {
				measure := func(name string, query func(context.Context) error) {
					b.Run(fmt.Sprintf("%s/%s/deadline=%v/%s", e, work.name, deadline, name), func(b *testing.B) {
						b.ReportAllocs()
						for b.Loop() {
							ctx, cancel := context.Background(), func() {}
							if deadline {
								ctx, cancel = context.WithTimeout(ctx, time.Minute)
							}
							err := query(ctx)
							cancel()
							if err != nil {
								b.Fatal(err)
							}
						}
					})
				}
				measure("bare", func(ctx context.Context) error { return bareQuery(ctx, bare, st.SQL, st.Args, read) })
				measure("member", func(ctx context.Context) error {
					r, err := c.Query(ctx, st)
					if err == nil {
						read(r)
					}
					return err
				})
			}
		}
		check(b, bare.Close())
	}
}

func BenchmarkSchemaOf50Tables(b *testing.B) {
	for _, e := range testdb.Engines {
		c := connect(b, testdb.New(b, e).URL)
		for i := range 50 {
			c.exec(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, a int, b varchar(9) UNIQUE, c text, d date, FOREIGN KEY (a) REFERENCES t0 (id))", i))
		}
		c.schema()
		b.Run(string(e), func(b *testing.B) {
			for b.Loop() {
				c.schema()
			}
		})
	}
}
