package member

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

func (c client) schema() *catalog.Schema {
	c.t.Helper()
	return must(c.Schema(c.t.Context()))(c.t)
}

func tableIn(t *testing.T, s *catalog.Schema, namespace, name string) *catalog.Table {
	t.Helper()
	for _, table := range s.Tables {
		if table.Namespace == namespace && table.Name == name {
			return table
		}
	}
	t.Fatalf("no table %s.%s", namespace, name)
	return nil
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// outline prints what all engines must agree on.
func outline(t *catalog.Table) string {
	var b strings.Builder
	flag := func(on bool, word string) {
		if on {
			b.WriteString(" " + word)
		}
	}
	for _, c := range t.Columns {
		b.WriteString(c.Name)
		flag(c.NotNull, "not-null")
		flag(c.AutoIncrement, "auto")
		flag(c.Computed, "computed")
		flag(c.Hidden, "hidden")
		b.WriteString("; ")
	}
	for _, i := range t.Indexes {
		if i.Unique {
			fmt.Fprintf(&b, "%q", i.Columns)
			flag(i.Primary, "primary")
			flag(i.Partial, "partial")
			b.WriteString("; ")
		}
	}
	for _, k := range t.ForeignKeys {
		fmt.Fprintf(&b, "%v -> %s%v; ", k.Columns, k.Parent, k.ParentColumns)
	}
	return strings.TrimSuffix(b.String(), "; ")
}

func TestSchema(t *testing.T) {
	spelling := map[testdb.Engine]struct{ auto, partial, trigger string }{
		testdb.Postgres: {"serial", "(note) WHERE a > 0", `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; END';
			CREATE TRIGGER g AFTER DELETE ON child FOR EACH ROW EXECUTE FUNCTION f()`},
		testdb.MySQL:  {"int AUTO_INCREMENT", "(note(3))", "CREATE TRIGGER g AFTER DELETE ON child FOR EACH ROW DELETE FROM t"},
		testdb.SQLite: {"integer", "(note COLLATE NOCASE)", "CREATE TRIGGER g AFTER DELETE ON CHILD BEGIN DELETE FROM t; END"},
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		before, spelt := c.schema(), spelling[db.Engine]
		c.script(
			"CREATE TABLE parent (a int NOT NULL, b int NOT NULL, PRIMARY KEY (b, a))",
			"CREATE TABLE child (id "+spelt.auto+` PRIMARY KEY, a int DEFAULT 5, b int, note varchar(9) NOT NULL DEFAULT 'it''s',
				twice int GENERATED ALWAYS AS (a * 2) STORED, FOREIGN KEY (b, a) REFERENCES parent (b, a))`,
			"CREATE UNIQUE INDEX u1 ON child (note, a)", "CREATE UNIQUE INDEX u2 ON child "+spelt.partial, spelt.trigger,
			"CREATE VIEW named (n, w) AS SELECT t.id, v FROM t JOIN parent p ON p.a = t.id OR p.a IS NULL UNION SELECT id, v FROM t WHERE v <> 'c'",
		)
		s := c.schema()
		equal(t, "tables before and after", []int{len(before.Tables), len(s.Tables), len(s.Rows)}, []int{1, 4, 4})
		child, view := tableIn(t, s, s.Namespace, "child"), tableIn(t, s, s.Namespace, "named")
		equal(t, "child", outline(child),
			`id not-null auto; a; b; note not-null; twice computed; ["id"] primary; ["note" "a"]; ["note"] partial; [b a] -> parent[b a]`)
		equal(t, "parent", outline(tableIn(t, s, s.Namespace, "parent")), `a not-null; b not-null; ["b" "a"] primary`)
		equal(t, "the parent's namespace", child.ForeignKeys[0].ParentNamespace, s.Namespace)
		equal(t, "no default", child.Columns[2].Default+child.Columns[4].Default, "")
		c.want("5 it's", "SELECT "+child.Columns[1].Default+", "+child.Columns[3].Default)
		if len(child.Triggers) != 1 || child.Triggers[0].Name != "g" || !strings.Contains(child.Triggers[0].Body, "DELETE FROM t") {
			t.Errorf("got triggers %v", child.Triggers)
		}
		if !view.IsView || !view.Visible || child.IsView || view.Columns[1].Name != "w" || strings.Contains(view.View, db.Name) {
			t.Errorf("got view %+v", view)
		}
		c.want("1 a|2 b", "SELECT * FROM ("+view.View+") x ORDER BY 1")

		c.exec("INSERT INTO parent VALUES (1, 1)")
		c.begin(driver.TxOptions{ReadOnly: true})
		for _, again := range []*catalog.Schema{c.schema(), connect(t, db.URL).schema()} {
			again.Rows = s.Rows
			if !reflect.DeepEqual(again, s) {
				t.Error("an unchanged catalog read differently")
			}
		}
		c.wantState(Open)
	})
}

func TestRowEstimatesNeedNoAnalyze(t *testing.T) {
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		c.script("CREATE TABLE big (v text)", "INSERT INTO big SELECT t0.v"+product(8))
		if rows := c.schema().Rows; rows[0] < 2000 || rows[0] > 20000 || rows[1] > 500 {
			t.Errorf("got %v for 6561 and 3 rows", rows)
		}
	})
}

func TestBuiltInFunctions(t *testing.T) {
	pure, aggregate := catalog.Function{}, catalog.Function{Aggregate: true}
	volatile, session := catalog.Function{Stability: catalog.Volatile}, catalog.Function{Stability: catalog.Session}
	stateful := catalog.Function{Stability: catalog.Stateful}
	own := map[testdb.Engine]map[string]catalog.Function{
		testdb.Postgres: {
			"greatest": pure, "extract": pure, "to_char": pure, "date_trunc": pure, "concat": pure, "json_build_object": pure, "now": session,
			"current_setting": session, "version": session, "random": volatile, "gen_random_uuid": volatile, "nextval": stateful,
			"pg_advisory_lock": stateful, "set_config": stateful, "unnest": {SetReturning: true}, "string_agg": aggregate,
		},
		testdb.MySQL:  {"greatest": pure, "extract": pure, "now": session, "rand": volatile, "last_insert_id": stateful, "group_concat": aggregate},
		testdb.SQLite: {"json_extract": pure, "strftime": pure, "like": pure, "random": volatile, "changes": stateful, "total": aggregate},
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		functions := c.schema().Functions
		common := map[string]catalog.Function{
			"coalesce": pure, "nullif": pure, "trim": pure, "lower": pure, "abs": pure, "current_timestamp": session,
			"count": aggregate, "max": aggregate, "row_number": aggregate,
		}
		for _, wanted := range []map[string]catalog.Function{common, own[db.Engine]} {
			for name, want := range wanted {
				if got, ok := functions[name]; !ok || got != want {
					t.Errorf("%s: got %+v, %v; want %+v", name, got, ok, want)
				}
			}
		}
	})
}

func TestDescribeAgreesWithTheCatalog(t *testing.T) {
	definitions := map[testdb.Engine][]string{
		testdb.Postgres: {"smallint", "numeric(8,2)", "numeric", "real", `varchar(7) COLLATE "C"`, "char(3)", "text", "bytea", "timestamptz(3)",
			"uuid", "jsonb", "text[]", "interval", "mood", "short"},
		testdb.MySQL: {"bigint unsigned", "decimal(8,2)", "float", "double", "varchar(7) COLLATE utf8mb4_bin", "char(3) CHARACTER SET latin1",
			"varbinary(4)", "date", "datetime(3)", "timestamp NULL", "time"},
		testdb.SQLite: {"integer", "decimal(8,2)", "varchar(7) COLLATE nocase", "text COLLATE RTRIM", "text", "blob", "datetime", ""},
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		if db.Engine == testdb.Postgres {
			c.script("CREATE TYPE mood AS ENUM ('sad', 'ok')", "CREATE DOMAIN short AS varchar(4) NOT NULL")
		}
		var columns []string
		for i, definition := range definitions[db.Engine] {
			columns = append(columns, fmt.Sprintf("c%d %s", i+1, definition))
		}
		c.exec("CREATE TABLE k (" + strings.Join(columns, ", ") + ")")
		s := c.schema()
		got := must(c.Describe(t.Context(), c.st("SELECT * FROM k WHERE c1 > ? ORDER BY 1 LIMIT 5 -- note", int64(0)), len(columns)))(t)
		for i, column := range tableIn(t, s, s.Namespace, "k").Columns {
			column.Type.Name = strings.Replace(column.Type.Name, "bigint(20)", "bigint", 1)
			equal(t, columns[i], got[i], column.Type)
		}
	})
}

func TestDescribeExpressionsWithoutRunningThem(t *testing.T) {
	type kind struct {
		class      sqltype.Class
		comparison sqltype.Comparison
	}
	tests := map[testdb.Engine]struct {
		collation string
		want      []kind
	}{
		testdb.Postgres: {`"C"`, []kind{{sqltype.Int, 0}, {sqltype.Text, sqltype.Linguistic}, {sqltype.Text, sqltype.Bytewise}}},
		testdb.MySQL:    {"utf8mb4_bin", []kind{{sqltype.Decimal, 0}, {sqltype.Text, sqltype.Folding}, {sqltype.Text, sqltype.Bytewise}}},
		testdb.SQLite:   {"NOCASE", []kind{{sqltype.Any, 0}, {sqltype.Any, sqltype.Bytewise}, {sqltype.Any, sqltype.ASCIIFold}}},
	}
	each(t, testdb.Engines, func(t *testing.T, db *testdb.DB, c client) {
		test := tests[db.Engine]
		query := "SELECT /*+ NO_BNL() */ sum(t0.id + t23.id) AS c1, max(lower(t1.v)) AS c2, min(t2.v) COLLATE " + test.collation + " AS c3" + product(24)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var got []kind
		for _, described := range must(c.Describe(ctx, c.st(query), 3))(t) {
			got = append(got, kind{described.Class, described.Collation.Comparison})
		}
		equal(t, "kinds", got, test.want)
	})
}

func TestPostgresSchema(t *testing.T) {
	directAndPooled(t, func(t *testing.T, _ *testdb.DB, c client) {
		c.begin(driver.TxOptions{})
		c.script(`CREATE SCHEMA other; CREATE EXTENSION citext; CREATE EXTENSION pgcrypto;
			CREATE TYPE mood AS ENUM ('sad', 'ok'); ALTER TYPE mood ADD VALUE 'low' BEFORE 'ok';
			CREATE DOMAIN cents AS numeric(9,2) DEFAULT 1; CREATE DOMAIN price AS cents;
			CREATE COLLATION other.blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
			CREATE TABLE other.k (id bigint GENERATED ALWAYS AS IDENTITY, gone int, m mood, p price, e citext, b text COLLATE other.blind, x text COLLATE "POSIX");
			ALTER TABLE other.k DROP gone; CREATE UNIQUE INDEX ON other.k (lower(x), id) INCLUDE (m);
			CREATE TABLE parts (id int) PARTITION BY HASH (id); CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
			CREATE MATERIALIZED VIEW frozen AS SELECT 1; CREATE TEMP TABLE t (own int);
			CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
			CREATE FUNCTION twice(text) RETURNS SETOF int LANGUAGE sql BEGIN ATOMIC SELECT id FROM parts; END`)
		defer func() { check(t, c.Rollback(t.Context())) }()
		s := c.schema()
		var names []string
		for _, table := range s.Tables {
			names = append(names, fmt.Sprint(table.Namespace, ".", table.Name, " ", table.Visible, table.Temporary, table.IsView))
		}
		equal(t, "tables", names, []string{"other.k false false false", "pg_temp.t true true false", "public.frozen true false false",
			"public.part0 true false false", "public.parts true false false", "public.t false false false"})
		k := s.Tables[0]
		equal(t, "k", outline(k), `id not-null auto; m; p; e; b; x; ["" "id"]`)
		equal(t, "enum", k.Columns[1].Type, sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Enum, Name: "mood", Labels: "sad\x00low\x00ok\x00"})
		equal(t, "domain", k.Columns[2], catalog.Column{Name: "p", Type: sqltype.Declared(sqltype.Postgres, "numeric(9,2)"), Default: "1"})
		var collations []string
		for _, column := range k.Columns[3:] {
			collations = append(collations, fmt.Sprint(column.Type.Class == sqltype.Text, column.Type.Collation))
		}
		equal(t, "collations", collations, []string{"true { i:en-US  3 false}", "true {other.blind i:und-u-ks-level2  3 false}", `true {"POSIX" c:POSIX  0 false}`})

		twice := s.Functions["twice"]
		if !twice.UserDefined || !twice.SetReturning || twice.Stability != catalog.Stateful || !strings.Contains(twice.Body, "$1 * 2") || !strings.Contains(twice.Body, "parts") {
			t.Errorf("got %+v", twice)
		}
		equal(t, "max beside citext", s.Functions["max"], catalog.Function{Aggregate: true})
		equal(t, "digest", s.Functions["digest"], catalog.Function{UserDefined: true})
		equal(t, "gen_salt", s.Functions["gen_salt"], catalog.Function{UserDefined: true, Stability: catalog.Volatile})
	})
}

func TestMySQLSchema(t *testing.T) {
	each(t, mySQL, func(t *testing.T, db *testdb.DB, c client) {
		c.script(`CREATE TABLE k (e enum('a''b', 'c,d') COLLATE utf8mb4_bin, at timestamp(3) NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
			h int INVISIBLE, j json, l text COLLATE latin1_bin, s varchar(9) DEFAULT (concat('x', 'y')))`,
			"CREATE FUNCTION counted() RETURNS int READS SQL DATA RETURN (SELECT count(*) FROM t)",
			"CREATE VIEW aliased AS SELECT counted() AS n, "+db.Name+".id, '`"+db.Name+"`.`t`.`v`' AS s FROM t AS "+db.Name,
			"CREATE TABLE doomed (id int)", "CREATE VIEW broken AS SELECT * FROM doomed", "DROP TABLE doomed")
		s := c.schema()
		k := tableIn(t, s, db.Name, "k")
		equal(t, "k", outline(k), "e; at; h hidden; j; l; s")
		equal(t, "labels", k.Columns[0].Type.Labels, "a'b\x00c,d\x00")
		equal(t, "enum's collation", k.Columns[0].Type.Collation, sqltype.Collation{Name: "utf8mb4_bin", Charset: "utf8mb4", PadSpace: true})
		equal(t, "on update", strings.ToLower(k.Columns[1].Default+k.Columns[1].OnUpdate), "current_timestamp(3)current_timestamp(3)")
		equal(t, "json", k.Columns[3].Type.Class, sqltype.JSON)
		equal(t, "latin1_bin", k.Columns[4].Type.Collation.Comparison, sqltype.Linguistic)
		c.want("xy", "SELECT "+k.Columns[5].Default)
		c.want(c.get("SELECT * FROM aliased"), tableIn(t, s, db.Name, "aliased").View)
		if f := s.Functions["counted"]; !f.UserDefined || f.Stability != catalog.Stateful || !strings.Contains(f.Body, "FROM t") {
			t.Errorf("got %+v", f)
		}

		query, want := "SELECT e AS c1, CAST(h AS CHAR) AS c2, l AS c3 FROM k", []sqltype.Class{sqltype.Other, sqltype.Text, sqltype.Text}
		if c.Info().Mode.MariaDB {
			query, want = strings.Replace(query, " FROM", ", CAST(s AS UUID) AS c4 FROM", 1), append(want, sqltype.Other)
		}
		for i, got := range must(c.Describe(t.Context(), c.st(query), len(want)))(t) {
			equal(t, got.Name, got.Class, want[i])
		}
	})
}

func TestSQLiteSchema(t *testing.T) {
	each(t, sqlite, func(t *testing.T, _ *testdb.DB, c client) {
		c.script("CREATE TABLE doomed (id int)", "CREATE VIEW broken AS SELECT * FROM doomed", "DROP TABLE doomed",
			"CREATE TEMP TABLE T (own int)", "CREATE TABLE keyed (id integer PRIMARY KEY, x any, r int REFERENCES T) STRICT, WITHOUT ROWID",
			`CREATE VIEW "as" /* as */ ([as]) AS SELECT v COLLATE NOCASE FROM t`, "CREATE VIRTUAL TABLE words USING fts3 (w)")
		s := c.schema()
		equal(t, "broken", tableIn(t, s, "main", "broken").Columns, nil)
		equal(t, "visible", []bool{tableIn(t, s, "main", "t").Visible, tableIn(t, s, "temp", "T").Visible}, []bool{false, true})
		keyed := tableIn(t, s, "main", "keyed")
		equal(t, "keyed", outline(keyed), `id not-null; x; r; ["id"] primary; [r] -> t[id]`)
		equal(t, "strict ANY", keyed.Columns[1].Type.Affinity, sqltype.NoAffinity)
		view := tableIn(t, s, "main", "as")
		equal(t, "view", view.View+" "+view.Columns[0].Type.Collation.Name, "SELECT v COLLATE NOCASE FROM t NOCASE")
		equal(t, "hidden", tableIn(t, s, "main", "words").Columns[1].Hidden, true)
	})
}
