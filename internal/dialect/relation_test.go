package dialect_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

func TestBuilderNumbersArguments(t *testing.T) {
	for engine, want := range map[sqltype.Engine]string{
		sqltype.Postgres: "$1$2$1 2", sqltype.MySQL: "??? 3", sqltype.SQLite: "?1?2?1 2",
	} {
		b := dialect.NewBuilder(dialect.For(engine))
		b.BindArg(7, "user's")
		b.Bind("ours")
		b.BindArg(7, "user's")
		if st := b.Statement(); fmt.Sprint(st.SQL, " ", len(st.Args)) != want || st.Args[1] != (driver.NamedValue{Ordinal: 2, Value: "ours"}) {
			t.Errorf("%s: got %+v, want %s", engine, st, want)
		}
	}
}

func TestHostileColumnNames(t *testing.T) {
	names := []string{`a"b`, "a`b", "it's", "?", "$1", "*/ --", `back\`, "select", "Mixed Case", "é", "@", "%s", "c1", "filled", "federate_row"}
	eachServer(t, func(t *testing.T, s *server) {
		for _, last := range []string{"integer", "json"} {
			r := &dialect.Relation{Rows: make([][]driver.Value, 1)}
			var list []string
			for i, name := range names {
				r.Columns = append(r.Columns, dialect.Column{Name: name, Type: s.declared("integer")})
				r.Rows[0] = append(r.Rows[0], int64(i))
				list = append(list, "x."+s.Quote(name))
			}
			want := [][]driver.Value{r.Rows[0]}
			r.Columns, r.Rows[0] = append(r.Columns, dialect.Column{Name: "last", Type: s.declared(last)}), append(r.Rows[0], nil)
			for _, write := range []func(*dialect.Builder) error{s.relation(r), s.lookup(r, 0, "0")} {
				got := s.run(t, s.splice(t, "SELECT "+strings.Join(list, ", ")+" FROM # x", write))
				same(t, "values", got.rows, want)
				for i, name := range names {
					if got.types[i].Name != name {
						t.Errorf("got name %q, want %q", got.types[i].Name, name)
					}
				}
			}
		}
	})
}

func TestRelationWithoutColumns(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		for _, n := range []int64{0, 3} {
			r := &dialect.Relation{Rows: make([][]driver.Value, n)}
			same(t, "count", s.run(t, s.splice(t, "SELECT COUNT(*) FROM # x", s.relation(r))).rows, [][]driver.Value{{n}})
		}
	})
}

func TestRelationInEveryPlace(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		s.exec(t, "CREATE TABLE t (id integer, doc json, name varchar(9))", `INSERT INTO t VALUES (1, '[1]', 'a'), (2, '[2]', 'b')`)
		r := s.fetch(t, "t", s.tables(t)["t"])
		r.Indexed = []int{2}
		must(t, s.conn.Begin(t.Context(), driver.TxOptions{ReadOnly: true}))
		for _, query := range []string{
			"WITH u AS (SELECT * FROM # x) SELECT a.id, b.doc FROM u a, u b ORDER BY a.id, b.id",
			"SELECT * FROM # x ORDER BY id",
			"WITH RECURSIVE c AS (SELECT id FROM # x UNION ALL SELECT c.id + 1 FROM c JOIN # y ON y.id = c.id) SELECT id FROM c ORDER BY 1",
			"SELECT id, (SELECT doc FROM # x WHERE x.id = o.id + 1) FROM # o ORDER BY 1",
			"SELECT a.id, b.name FROM # a LEFT JOIN # b ON b.id = a.id + 1 WHERE a.id IN (SELECT id FROM # c) ORDER BY 1",
		} {
			want := s.query(t, strings.ReplaceAll(query, "#", "t"))
			same(t, query, s.run(t, s.splice(t, query, s.relation(r))).rows, want.rows)
		}
		must(t, s.conn.Rollback(t.Context()))
		s.run(t, s.splice(t, "UPDATE t SET name = (SELECT name FROM # x WHERE x.id = 3 - t.id)", s.relation(r)))
		same(t, "update", s.query(t, "SELECT id FROM t ORDER BY name").rows, [][]driver.Value{{int64(2)}, {int64(1)}})
	})
}

func TestRelationPastThePacketLimit(t *testing.T) {
	s := connect(t, testdb.New(t, testdb.MySQL).URL, "")
	s.exec(t, "CREATE TABLE t (id int, body mediumtext, flag bit(1), born year, price decimal(5,2), at timestamp NULL, size enum('s','m'))",
		"INSERT INTO t VALUES (0, REPEAT('x', 100000), 1, 1999, 1.5, '2024-01-01 10:00:00', 'm')")
	r := s.fetch(t, "t", s.tables(t)["t"])
	limit := s.query(t, "SELECT @@max_allowed_packet").rows[0][0].(int64)
	for int64(len(r.Rows)) < limit/100000+5 {
		r.Rows = append(r.Rows, r.Rows[0])
	}
	const query = "SELECT DISTINCT SHA2(body, 256), flag, born, price, at, size + 0 FROM "
	same(t, "values", s.run(t, s.splice(t, query+"# x", s.relation(r))).rows, s.query(t, query+"t").rows)
	same(t, "count", s.run(t, s.splice(t, "SELECT COUNT(*) FROM # x", s.relation(r))).rows, [][]driver.Value{{int64(len(r.Rows))}})
}

func TestMySQLRanksLongTextByAllOfIt(t *testing.T) {
	s := connect(t, testdb.New(t, testdb.MySQL).URL, "")
	s.exec(t, "CREATE TABLE t (v text)")
	long := strings.Repeat("x", 3000)
	st, err := s.RankStatement(s.tables(t)["t"][0].Type, []driver.Value{long + "b", long + "a", long + "B", long + "c"})
	must(t, err)
	same(t, "ranks", s.run(t, st).rows, [][]driver.Value{{int64(2)}, {int64(1)}, {int64(2)}, {int64(3)}})
}

func TestLossyValuesAreRefused(t *testing.T) {
	fine := time.Date(2024, 1, 1, 0, 0, 0, 123456000, time.UTC)
	for engine, cases := range map[sqltype.Engine]map[string]driver.Value{
		sqltype.Postgres: {
			"varchar(3)": "secret", "text": "secret\x00", "numeric(5,2)": []byte("1.239"), "timestamp(3)": fine,
			"record": []byte("(secret)"), "integer": 1.5,
		},
		sqltype.MySQL: {
			"tinyint": int64(128), "int unsigned": int64(-1), "bigint": []byte("9223372036854775808"), "double": math.NaN(),
			"decimal(5,2)": []byte("NaN"), "datetime(3)": fine, "year": int64(20), "vector(2)": []byte("secret"),
		},
	} {
		d := dialect.For(engine)
		for name, v := range cases {
			typ := sqltype.Declared(engine, name)
			_, rankErr := d.RankStatement(typ, []driver.Value{v})
			for _, err := range []error{
				d.WriteValue(dialect.NewBuilder(d), typ, v), d.WriteIn(dialect.NewBuilder(d), "c", typ, []driver.Value{v}), rankErr,
			} {
				if !errors.Is(err, api.ErrUnsupported) || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
					t.Errorf("%s %s: got %v", engine, name, err)
				}
			}
		}
	}
}

func BenchmarkWriteRelation(b *testing.B) {
	for _, engine := range []sqltype.Engine{sqltype.Postgres, sqltype.MySQL} {
		r := &dialect.Relation{Rows: make([][]driver.Value, 10_000)}
		for _, name := range []string{"bigint", "decimal(12,2)", "varchar(80)", "timestamp(6)", "double precision"} {
			r.Columns = append(r.Columns, dialect.Column{Name: name, Type: sqltype.Declared(engine, name)})
		}
		for i := range r.Rows {
			r.Rows[i] = []driver.Value{int64(i), fmt.Appendf(nil, "%d.25", i), fmt.Sprint("customer ", i), time.Unix(int64(i), 0), float64(i) / 7}
		}
		b.Run(engine.String(), func(b *testing.B) {
			for d := dialect.For(engine); b.Loop(); {
				must(b, d.WriteRelation(dialect.NewBuilder(d), r))
			}
			b.ReportMetric(float64(b.N*len(r.Rows)*len(r.Columns))/b.Elapsed().Seconds(), "values/s")
		})
	}
}

func TestPreparedStatementTakesNewRows(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		s.exec(t, "CREATE TABLE t (id integer, doc json)", "INSERT INTO t VALUES (1, '[1]'), (2, '[2]'), (3, '[3]')")
		all := s.fetch(t, "t", s.tables(t)["t"])
		for round := range 8 {
			r := &dialect.Relation{Columns: all.Columns, Rows: all.Rows[round%4:]}
			st := s.splice(t, "WITH u AS (SELECT * FROM # x) SELECT a.* FROM u a JOIN u b ON a.id = b.id ORDER BY 1", s.relation(r))
			same(t, fmt.Sprint("round ", round), s.run(t, st).rows, r.Rows)
		}
	})
}
