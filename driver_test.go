package federate_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

func TestOpen_PJDBCExamples(t *testing.T) {
	ctx := t.Context()
	t.Run("broadcast", func(t *testing.T) {
		db := openDSN(t, "jdbc:federate:jdbc:sqlite::memory:;jdbc:sqlite::memory:")
		execute(t, db, "CREATE TABLE users (id INT)", "INSERT INTO users VALUES (1)")
		_, err := db.ExecContext(federate.OnMember(ctx, "1"), "INSERT INTO users VALUES (2)")
		must(t, err)
		expect(ctx, t, db, "1|2", "SELECT id FROM users")
	})
	t.Run("routing", func(t *testing.T) {
		dir := t.TempDir()
		db := openDSN(t, "jdbc:federate[tableRouting=users:0;orders:1]:jdbc:sqlite:"+filepath.Join(dir, "db1")+";jdbc:sqlite:"+filepath.Join(dir, "db2"))
		execute(t, db, "CREATE TABLE users (id INT); CREATE TABLE orders (user_id INT)", "INSERT INTO users VALUES (1)", "INSERT INTO orders VALUES (1), (1)")
		expect(federate.OnMember(ctx, "1"), t, db, "orders", "SELECT name FROM sqlite_master WHERE name IN ('users', 'orders')")
		expect(ctx, t, db, "1 2", "SELECT id, COUNT(*) FROM users JOIN orders ON user_id = id GROUP BY id")
	})
	t.Run("first non-empty", func(t *testing.T) {
		sales, inventory := newCluster(t, testdb.Postgres, 1).numbered(), newCluster(t, testdb.MySQL, 2).numbered()
		db := openDSN(t, "jdbc:federate[mergeStrategy=first_non_empty]:jdbc:"+strings.Replace(sales.urls[0], "postgres:", "postgresql:", 1)+";jdbc:"+inventory.urls[1])
		expect(ctx, t, db, "0", "SELECT id FROM t")
		expect(ctx, t, db, "1", "SELECT id FROM t WHERE v = ?", 10)
		expect(ctx, t, db, "1", "SELECT id FROM t WHERE v = $1", 10)
		expect(ctx, t, db, "", "SELECT id FROM t WHERE v = 5")
	})
}

func TestOpen_BadDSNNamesTheCauseAndNoPassword(t *testing.T) {
	for dsn, cause := range map[string]string{
		"federate[timeuot=1]:postgres://u:hunter2@h/a": "timeout",
		"oracle://u:hunter2@h/a":                       "postgres",
		"federate[home=2]:mysql://u:hunter2@h/a":       "unknown member",
	} {
		_, err := sql.Open("federate", dsn)
		expectError(t, err, nil, cause)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error shows the password: %v", err)
		}
	}
}

func TestOpen_MistypedFileIsNotAnEmptyMember(t *testing.T) {
	c := newCluster(t, testdb.SQLite, 1).numbered()
	db := openDSN(t, c.urls[0]+";sqlite:"+filepath.Join(t.TempDir(), "typo.db"))
	_, err := spell(t.Context(), db, "SELECT COUNT(*) FROM t")
	expectError(t, err, nil, `member "1"`, "does not exist", "mode=rwc")
}

func TestNewConnector_EditedConfig(t *testing.T) {
	config, err := federate.ParseDSN("a=sqlite::memory:;b=sqlite::memory:")
	must(t, err)
	config.MergeStrategy = federate.MergeConcat
	connector, err := federate.NewConnector(config)
	must(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	expect(t.Context(), t, db, "7|7", "SELECT 7")

	conn, err := db.Driver().Open("sqlite::memory:")
	must(t, err)
	must(t, conn.(driver.Pinger).Ping(t.Context()))
	must(t, conn.Close())
}

func TestMemory_IsOneDatabaseForAllConnections(t *testing.T) {
	const dsn = "federate[shardKey=t:id]:sqlite::memory:;sqlite::memory:"
	db := openDSN(t, dsn)
	db.SetMaxIdleConns(0)
	execute(t, db, "CREATE TABLE t (id INT PRIMARY KEY)")
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 10 {
				if _, err := db.Exec("INSERT INTO t VALUES (?), (?)", 100*client+i, 100*client+50+i); err != nil {
					t.Error(err)
				}
				expect(t.Context(), t, db, "0", "SELECT COUNT(*) % 2 FROM t")
			}
		})
	}
	clients.Wait()
	expect(t.Context(), t, db, "160", "SELECT COUNT(*) FROM t")
	_, err := spell(t.Context(), openDSN(t, dsn), "SELECT * FROM t")
	expectError(t, err, nil, "no such table")
}

func TestMergeStrategy_SendsStatementsAsTheyAre(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		ctx, c := t.Context(), newCluster(t, e, 3).numbered()
		for _, options := range []string{"concat", "union_all", "concat,parallelExecution=true"} {
			db := c.open("mergeStrategy=" + options)
			expect(ctx, t, db, "0|1|2", "SELECT id FROM t ORDER BY id DESC")
			expect(ctx, t, db, "0|1|1", "SELECT COUNT(*) FROM t WHERE v > ?", 5)
		}
		for _, parallel := range []string{"true", "false"} {
			expect(ctx, t, c.open("mergeStrategy=first_non_empty,parallelExecution="+parallel), "1", "SELECT id FROM t WHERE v > 5")
		}
		db := c.open("mergeStrategy=concat,tableRouting=lone:1")
		result, err := db.Exec("INSERT INTO t VALUES (7, 7)")
		must(t, err)
		if n, _ := result.RowsAffected(); n != 3 {
			t.Errorf("affected %d rows, want one on each member", n)
		}
		execute(t, db, "CREATE TABLE lone (id INT)", "CREATE INDEX by_id ON lone (id)", "INSERT INTO lone VALUES (1)")
		expect(ctx, t, db, "1", "SELECT COUNT(*) FROM lone")

		// The row is on member 2 only, so the statement fails there and must leave nothing on the others.
		_, err = db.Exec("INSERT INTO t VALUES (2, 2)")
		expectError(t, err, nil)
		expect(ctx, t, db, "20", "SELECT v FROM t WHERE id = 2")

		c.members[2].Exec(t, "ALTER TABLE t ADD COLUMN extra INT")
		_, err = spell(ctx, c.open("mergeStrategy=concat"), "SELECT * FROM t")
		expectError(t, err, nil, `member "2"`, "columns differ", "extra")
	})
}

func TestAuto_PlainScanIsInMemberOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		c := newCluster(t, e, 3).numbered()
		for _, options := range []string{"", "parallelExecution=false"} {
			expect(t.Context(), t, c.open(options), "0|1|2", "SELECT id FROM t")
		}
	})
}

func TestWithMeta_NamesTheMembersUsed(t *testing.T) {
	c := newCluster(t, testdb.SQLite, 3).numbered()
	c.urls[1] = "eu=" + c.urls[1]
	db := c.open("shardKey=t:id:mod")
	var meta federate.Meta
	ctx := federate.WithMeta(t.Context(), &meta)
	for query, want := range map[string]federate.Meta{
		"SELECT id FROM t":                         {Total: 3, Sources: []string{"0", "eu", "2"}},
		"SELECT id FROM t WHERE id = 1":            {Total: 1, Sources: []string{"eu"}},
		"SELECT SUM(v) FROM t WHERE id IN (1, 2)":  {Total: 1, Sources: []string{"eu", "2"}},
		"SELECT -SUM(v) FROM t WHERE id IN (1, 2)": {Total: 1, Sources: []string{"eu", "2"}},
	} {
		if _, err := spell(ctx, db, query); err != nil || !reflect.DeepEqual(meta, want) {
			t.Errorf("%s: got %+v, %v; want %+v", query, meta, err, want)
		}
	}
	_, err := db.ExecContext(ctx, "UPDATE t SET v = 1 WHERE id IN (0, 2)")
	if want := (federate.Meta{Total: 2, Sources: []string{"0", "2"}}); err != nil || !reflect.DeepEqual(meta, want) {
		t.Errorf("update: got %+v, %v; want %+v", meta, err, want)
	}
}

func TestOnMember(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		ctx, c := t.Context(), newCluster(t, e, 2).numbered()
		c.urls[1] = "us=" + c.urls[1]
		db := c.open("")
		expect(federate.OnMember(ctx, "us"), t, db, "1 10", "SELECT COUNT(*), MAX(v) FROM t WHERE id < ?", 9)
		expect(federate.OnMember(ctx, "0"), t, db, "0", "SELECT id FROM t")
		expect(ctx, t, db, "2", "SELECT COUNT(*) FROM t")

		// The catalog follows at once.
		_, err := db.ExecContext(federate.OnMember(ctx, "us"), "DROP TABLE t")
		must(t, err)
		expect(ctx, t, db, "1", "SELECT COUNT(*) FROM t")

		_, err = spell(federate.OnMember(ctx, "asia"), db, "SELECT 1")
		expectError(t, err, nil, "asia", "us")
	})
}

func TestCatalog_FollowsOtherPrograms(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		ctx, c := t.Context(), newCluster(t, e, 2).numbered()
		db := c.open("")
		_, err := spell(ctx, db, "SELECT COUNT(*) FROM late")
		expectError(t, err, nil, "late")
		c.members[1].Exec(t, "CREATE TABLE late AS SELECT 5 AS n")
		expect(ctx, t, db, "1", "SELECT COUNT(*) FROM late")

		for _, member := range c.members {
			member.Exec(t, "ALTER TABLE t ADD COLUMN w INT DEFAULT 4")
		}
		expect(ctx, t, db, "8 5", "SELECT SUM(w), MAX(n) FROM t, late")

		c.members[0].Exec(t, "CREATE TABLE late AS SELECT 6 AS n")
		eventually(t, "the second holder to be seen", func() bool {
			got, err := spell(ctx, db, "SELECT COUNT(*) FROM late")
			must(t, err)
			return got == "2"
		})
	})
}

func TestCatalog_FollowsRollback(t *testing.T) {
	for _, e := range []testdb.Engine{testdb.Postgres, testdb.SQLite} {
		t.Run(string(e), func(t *testing.T) {
			ctx, db := t.Context(), newCluster(t, e, 2).numbered().open("shardKey=t:id:mod")
			tx, err := db.Begin()
			must(t, err)
			execute(t, tx, "ALTER TABLE t ADD COLUMN w INT DEFAULT 3")
			expect(ctx, t, tx, "0 0 3 2|1 10 3 1", "SELECT *, RANK() OVER (ORDER BY v DESC) FROM t ORDER BY id")
			must(t, tx.Rollback())
			expect(ctx, t, db, "0 0 2|1 10 1", "SELECT *, RANK() OVER (ORDER BY v DESC) FROM t ORDER BY id")
		})
	}
}

func TestPrepare_RoutesEachExecution(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		db := newCluster(t, e, 3).open("shardKey=t:id")
		execute(t, db, "CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR(20))")
		insert, err := db.Prepare("INSERT INTO t VALUES (?, ?)")
		must(t, err)
		defer insert.Close()
		lookUp, err := db.Prepare("SELECT name FROM t WHERE id IN (?, ?) ORDER BY id DESC")
		must(t, err)
		defer lookUp.Close()
		for id := range uint8(12) {
			_, err := insert.Exec(&id, sql.NullString{String: fmt.Sprint("n", id), Valid: true})
			must(t, err)
			var name string
			if err := lookUp.QueryRow(0, fmt.Sprint(id)).Scan(&name); err != nil || name != fmt.Sprint("n", id) {
				t.Errorf("id %d: got %q, %v", id, name, err)
			}
		}
		_, err = insert.Exec(99)
		expectError(t, err, nil)
		if bad, err := db.Prepare("SELECT FROM WHERE"); err == nil {
			t.Error("prepared a syntax error", bad.Close())
		}
	})
}

func TestNamedArguments(t *testing.T) {
	db := newCluster(t, testdb.SQLite, 3).numbered().open("shardKey=t:id:mod")
	one, low := sql.Named("id", 1), sql.Named("low", 5)
	expect(t.Context(), t, db, "10", "SELECT v FROM t WHERE v > @low AND id = :id", one, low)
	expect(t.Context(), t, db, "21", "SELECT SUM(v) + :id FROM t WHERE v > $low AND id <> :id", one, low)
	expect(t.Context(), t, db, "20|10", "SELECT v FROM t WHERE id IN (?2, ?1) ORDER BY v DESC", 1, 2)
}

func TestColumnTypes_AreOneDatabases(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		pair := difftest.OpenShop(t, difftest.Sharded, difftest.Setup{Members: difftest.Uniform(e, 3)})
		describe := func(db querier, query string) (text string) {
			rows, err := db.QueryContext(t.Context(), query)
			must(t, err)
			defer rows.Close()
			types, err := rows.ColumnTypes()
			must(t, err)
			must(t, rows.Err())
			for _, c := range types {
				text += fmt.Sprintln(c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable()))
			}
			return text
		}
		for _, query := range []string{
			"SELECT * FROM customers WHERE id = 1",
			"SELECT * FROM customers WHERE id < 0",
			"SELECT name, balance FROM customers ORDER BY created_at LIMIT 3",
			"SELECT region, COUNT(*), SUM(balance), AVG(balance), MAX(created_at) FROM customers GROUP BY region",
		} {
			if got, want := describe(pair.Federation.Conn, query), describe(pair.Oracle.Conn, query); got != want {
				t.Errorf("%s:\ngot\n%swant\n%s", query, got, want)
			}
		}
	})
}

func TestSettings_FollowTheConnection(t *testing.T) {
	set := map[testdb.Engine][2]string{
		testdb.Postgres: {"SET TIME ZONE 'Asia/Tokyo'", "CASE WHEN (timestamptz '2025-01-01 00:00Z')::text LIKE '%+09' THEN 1 ELSE 0 END"},
		testdb.MySQL:    {"SET time_zone = '+09:00'", "HOUR(FROM_UNIXTIME(v - v)) = 9"},
		testdb.SQLite:   {"PRAGMA case_sensitive_like = ON", "'a' NOT LIKE 'A'"},
	}
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		ctx, db := t.Context(), newCluster(t, e, 3).numbered().open("shardKey=t:id:mod")
		conn, err := db.Conn(ctx)
		must(t, err)
		defer conn.Close()
		execute(t, conn, set[e][0])
		expect(ctx, t, conn, "1|1|1", "SELECT "+set[e][1]+" FROM t")
		expect(ctx, t, db, "0|0|0", "SELECT "+set[e][1]+" FROM t")
	})
}

func TestSettings_SearchPathChangesTheTables(t *testing.T) {
	ctx, c := t.Context(), newCluster(t, testdb.Postgres, 2).numbered()
	c.members[1].Exec(t, "CREATE SCHEMA other; CREATE TABLE other.t AS SELECT 77 AS id")
	db := c.open("")
	conn, err := db.Conn(ctx)
	must(t, err)
	defer conn.Close()
	expect(ctx, t, conn, "1", "SELECT MAX(id) FROM t")
	execute(t, conn, "SET search_path = other")
	expect(ctx, t, conn, "77", "SELECT MAX(id) FROM t")
	expect(ctx, t, conn, "154", "SELECT SUM(o.id) FROM public.t p, t o")
	expect(ctx, t, db, "1", "SELECT MAX(id) FROM t")
}

func TestQueryInsideOpenRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		db := newCluster(t, e, 3).numbered().open("shardKey=t:id:mod")
		db.SetMaxOpenConns(2)
		rows, err := db.Query("SELECT id FROM t ORDER BY id")
		must(t, err)
		defer rows.Close()
		for id := 0; rows.Next(); id++ {
			expect(t.Context(), t, db, fmt.Sprint(id+1), "SELECT COUNT(*) FROM t WHERE id <= ?", id)
		}
		must(t, rows.Err())
	})
}

func TestLastInsertID_FollowsTheInsert(t *testing.T) {
	for e, dialect := range map[testdb.Engine][2]string{
		testdb.Postgres: {"SERIAL PRIMARY KEY", "lastval()"},
		testdb.MySQL:    {"INT AUTO_INCREMENT PRIMARY KEY", "LAST_INSERT_ID()"},
		testdb.SQLite:   {"INTEGER PRIMARY KEY", "last_insert_rowid()"},
	} {
		t.Run(string(e), func(t *testing.T) {
			conn, err := newCluster(t, e, 2).open("tableRouting=t:1").Conn(t.Context())
			must(t, err)
			defer conn.Close()
			execute(t, conn, "CREATE TABLE t (id "+dialect[0]+", v INT)", "INSERT INTO t (v) VALUES (5)", "INSERT INTO t (v) VALUES (6)")
			expect(t.Context(), t, conn, "2", "SELECT "+dialect[1])
		})
	}
}

func TestUnknownSyntax_IsRoutedWhereItCanBe(t *testing.T) {
	ctx, c := t.Context(), newCluster(t, testdb.Postgres, 2).numbered()
	c.members[1].Exec(t, "CREATE TABLE lone AS SELECT 5 AS n")
	db := c.open("")
	expect(ctx, t, db, "5 1", "SELECT * FROM lone, CAST(1 AS int)")
	_, err := spell(ctx, db, "SELECT COUNT(*) FROM t, CAST(1 AS int)")
	expectError(t, err, federate.ErrUnsupported, "syntax")
}

func TestPgBouncer_RunsEachClientsOwnStatement(t *testing.T) {
	var urls []string
	for i := range 2 {
		member := testdb.New(t, testdb.Postgres)
		member.Exec(t, fmt.Sprintf("CREATE TABLE t AS SELECT %d AS id, 'x'::text AS s", i))
		urls = append(urls, member.PgBouncerURL(t))
	}
	db := openDSN(t, "federate[shardKey=t:id:mod]:"+strings.Join(urls, ";"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var clients sync.WaitGroup
	for client := range 6 {
		clients.Go(func() {
			for i := range 30 {
				expect(ctx, t, db, fmt.Sprint(client+i%2), fmt.Sprintf("SELECT id + %d FROM t WHERE id = $1", client), i%2)
				expect(ctx, t, db, fmt.Sprint(2*client+1), fmt.Sprintf("SELECT SUM(id + %d) + 0 FROM t WHERE id < $1", client), 9)
				expect(ctx, t, db, "x0|x1", "SELECT s || id FROM t ORDER BY 1")
			}
		})
	}
	clients.Wait()
}

func TestSchemaForEachTenant_CountsSharedTablesOnce(t *testing.T) {
	ctx, c := t.Context(), newCluster(t, testdb.Postgres, 1)
	c.members[0].Exec(t, `CREATE SCHEMA acme; CREATE SCHEMA globex; CREATE TABLE plans AS SELECT 7 AS id;
		CREATE TABLE acme.t AS SELECT 1 AS id; CREATE TABLE globex.t AS SELECT 2 AS id`)
	c.urls = []string{c.urls[0] + "&search_path=acme,public", c.urls[0] + "&search_path=globex,public"}
	db := c.open("")
	expect(ctx, t, db, "1 7|2 7", "SELECT * FROM t, plans ORDER BY 1")
	expect(ctx, t, db, "1", "SELECT id FROM acme.t")
	expect(ctx, t, db, "2", "SELECT id FROM globex.t")
	_, err := spell(ctx, c.open("shardKey=plans:id"), "SELECT * FROM plans")
	expectError(t, err, federate.ErrUnsupported, "one and the same table")
}

func TestDatabaseName_IsTheHomeMembers(t *testing.T) {
	c := newCluster(t, testdb.MySQL, 2).numbered()
	db, name := c.open("shardKey=t:id:mod"), c.members[0].Name
	expect(t.Context(), t, db, name+" 10", "SELECT DATABASE(), v FROM t WHERE id = 1")
	expect(t.Context(), t, db, "0 0|1 10", "SELECT "+name+".t.* FROM "+name+".t")
}

func TestCatalog_IsReadAgainWhenATypeHasChanged(t *testing.T) {
	c := newCluster(t, testdb.Postgres, 2).numbered()
	db := c.open("")
	const query = "SELECT v, RANK() OVER (ORDER BY id) FROM t"
	expect(t.Context(), t, db, "0 1|10 2", query)
	for _, member := range c.members {
		member.Exec(t, "ALTER TABLE t ALTER v TYPE DECIMAL(4, 2) USING v + 0.25")
	}
	expect(t.Context(), t, db, "0.25 1|10.25 2", query)
}
