package session

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/txn"
)

func TestWriterReplaysFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite)
	s := c.open().client()
	s.values()
	const double = "UPDATE t SET v = v * 2"
	c.crashAfterDecision(addEverywhere)
	s.do(1, double)
	want(t, "a lone statement", c.sums(), "101 202")

	c.crashAfterDecision(addEverywhere)
	s.say("BEGIN")
	s.do(1, double)
	s.say("COMMIT")
	want(t, "a transaction", c.sums(), "102 406")

	c.crashAfterDecision(addEverywhere)
	s.say("BEGIN")
	want(t, "a routed read before recovery", s.get(1, readValues), "406")
	want(t, "a write after that read", txn.Classify(s.try(1, double)), txn.LockWait)
	s.say("ROLLBACK")
	want(t, "afterwards", c.sums(), "103 407")
}

func TestReplayGivesTheSameRows(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TABLE p (key text PRIMARY KEY DEFAULT (hex(randomblob(8))), at timestamp DEFAULT (strftime('%Y-%m-%d %H:%M:%f')), n, twice AS (n * 2));
		CREATE TABLE c (p text REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE, x);
		CREATE TABLE audit (id INTEGER PRIMARY KEY AUTOINCREMENT, r);
		CREATE TRIGGER log AFTER UPDATE ON p BEGIN INSERT INTO audit (r) VALUES (random()); END;
		CREATE TABLE plain (id INTEGER PRIMARY KEY, x UNIQUE); INSERT INTO plain VALUES (1, 'a'), (2, 'b')`
	for name, write := range map[string]func(client){
		"values of every type": func(s client) {
			blob := []byte{0, 255}
			for _, v := range []driver.Value{nil, int64(math.MinInt64), 0.1, math.Inf(1), true, "é\x00\xff", blob, []byte{}, time.Unix(1e9, 5).In(time.FixedZone("", 3600))} {
				_, err := s.Exec(bg, 1, statement("INSERT INTO plain (x) VALUES (?)", []driver.Value{v}))
				check(s.t, err)
			}
			blob[0] = 7
		},
		"shipped rows": func(s client) {
			b := dialect.NewBuilder(s.federation.Dialect(1))
			b.WriteString("INSERT INTO plain (x) SELECT x FROM ")
			column := dialect.Column{Name: "x", Type: sqltype.Declared(sqltype.SQLite, "text")}
			check(s.t, s.federation.Dialect(1).WriteRelation(b, &dialect.Relation{Columns: []dialect.Column{column}, Rows: [][]driver.Value{{"c"}, {nil}}}))
			_, err := s.Exec(bg, 1, b.Statement())
			check(s.t, err)
		},
		"failures and savepoints": func(s client) {
			wantError(s.t, s.try(1, "INSERT OR FAIL INTO plain (x) VALUES ('c'), ('a')"), nil, "UNIQUE")
			s.say("SAVEPOINT a")
			s.do(1, "DELETE FROM plain")
			s.say("ROLLBACK TO a")
			wantError(s.t, s.writeAs(Rows, "", "INSERT INTO plain (x) VALUES ('d'), ('a')"), nil, "UNIQUE")
			s.do(1, "REPLACE INTO plain VALUES (9, 'b')")
		},
		"defaults, triggers and keys by chance": func(s client) {
			rows, err := s.QueryWrite(bg, 1, text("INSERT INTO p (n) VALUES (1) RETURNING key"))
			check(s.t, err)
			key, err := spell(rows)
			check(s.t, err)
			s.do(1, "INSERT INTO c VALUES ('"+key+"', CURRENT_TIMESTAMP)")
			s.do(1, "UPDATE p SET n = 5 WHERE key = '"+key+"'")
			s.do(1, "DELETE FROM plain")
			s.do(1, "INSERT INTO plain VALUES (random(), 'z')")
		},
		"a table that is rebuilt": func(s client) {
			check(s.t, s.writeAs(Definition, "", "CREATE TABLE next (id INTEGER PRIMARY KEY, x, r DEFAULT (random()))"))
			s.do(1, "INSERT INTO next (id, x) SELECT * FROM plain")
			s.do(1, "DROP TABLE plain")
			s.do(1, "ALTER TABLE next RENAME TO plain")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, lite, lite)
			c.exec(1, schema)
			c.urls[1] += "?_foreign_keys=1"
			dump := func(s client) (all string) {
				for _, table := range []string{"p", "c", "audit", "plain", "sqlite_sequence"} {
					all += s.get(1, "SELECT _rowid_, * FROM "+table) + "\n"
				}
				return all + s.get(1, "SELECT quote(x) FROM plain ORDER BY id") + s.get(1, "SELECT sql FROM sqlite_master WHERE type = 'trigger'")
			}
			var written string
			c.crashAfterDecision(func(s client) {
				s.do(0, add(1))
				write(s)
				written = dump(s)
			})
			c.urls[1] = c.dbs[1].URL
			p := c.open()
			report, err := p.coordinator.Recover(bg)
			check(t, err)
			want(t, "transactions replayed", len(report.Committed), 1)
			want(t, "rows", dump(p.client()), written)
		})
	}
}

func TestWritesThatCannotBeReplayedAreRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite)
	c.exec(1, `CREATE TABLE bare (id PRIMARY KEY, at DEFAULT CURRENT_TIMESTAMP) WITHOUT ROWID; CREATE TABLE w (x);
		CREATE TRIGGER expire AFTER INSERT ON w BEGIN DELETE FROM t WHERE v < unixepoch(); END`)
	s := c.open().client()
	s.do(1, "CREATE TEMP TABLE scratch (x)")
	for write, cause := range map[string]string{
		"DELETE FROM t WHERE v < unixepoch('now')": "'now'",
		"INSERT INTO bare (id) VALUES (1)":         "no rowid",
		"INSERT INTO w VALUES (1)":                 "trigger expire",
		"INSERT INTO scratch VALUES (1)":           "temporary",
	} {
		wantError(t, s.writeAs(Rows, add(1), write), api.ErrNotAtomic, `"m1"`, cause)
		want(t, "sums", c.sums(), "100 100")
	}
	s.do(1, "INSERT INTO bare (id) VALUES (1)")
}

func TestReplayThatDiffersStops(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite)
	c.crashAfterDecision(addEverywhere)
	c.exec(1, "UPDATE t SET id = 2")
	p := c.open()
	s := p.client()
	wantError(t, s.try(1, "DELETE FROM t"), api.ErrDiverged, "changed 0 rows, where it had changed 1", "ResetConsistency")
	_, err := s.scatter(readValues, readValues)
	wantError(t, err, api.ErrDiverged)
	_, err = p.coordinator.Recover(bg)
	wantError(t, err, api.ErrDiverged)
	check(t, p.coordinator.Reset(bg))
	s.do(1, "UPDATE t SET id = 1")
	want(t, "values", s.values(), "101|100")
}

func TestFilesMayBeListedInAnotherOrder(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite, lite)
	first, second := c.open().client(), openURLs(t, []string{c.urls[2], c.urls[1], c.urls[0]}).client()
	for range 2 {
		addEverywhere(first)
		addEverywhere(second)
	}
	want(t, "values", first.values(), "104|104|104")
}

func TestTxlockTakesTheWriteLockAtTheFirstRead(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite)
	for i := range c.urls {
		c.urls[i] += "?_txlock=immediate&_busy_timeout=20"
	}
	p := c.open()
	first, second := p.client(), p.client()
	first.say("BEGIN")
	first.get(1, readValues)
	second.say("BEGIN")
	_, err := second.tryGet(0, readValues)
	want(t, "fault", txn.Classify(err), txn.LockWait)
}

func TestTrace(t *testing.T) {
	for sql, expected := range map[string]string{
		"INSERT INTO t VALUES ('now', date('2020-01-01'), random)":                     "|",
		"INSERT INTO t VALUES (datetime('NOW', '-1 day'))":                             "'now'|",
		"UPDATE t SET a = (SELECT 1 WHERE x), b = strftime('%s') WHERE id = 1":         "strftime()|",
		"DELETE FROM t WHERE id = 1 RETURNING CURRENT_TIME":                            "CURRENT_TIME|",
		"DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY random() LIMIT 1)":       "random()|random()",
		"CREATE TABLE t (a CHECK (a > 0), b DEFAULT CURRENT_DATE)":                     "CURRENT_DATE|",
		"CREATE TRIGGER g AFTER INSERT ON t WHEN 1 BEGIN UPDATE t SET a = time(); END": "time()|",
	} {
		found := trace(syntax.Mode{Engine: sqltype.SQLite}, sql)
		want(t, sql, found.varying+"|"+found.choosing, expected)
	}
}

func FuzzStoredValue(f *testing.F) {
	for _, seed := range []string{"null:", "int:-7", "real:1e+300", "bool:true", "time:1 2 -3600", "blob:AP8=", "bytes:/w==", "text:a:b", "x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		trace(syntax.Mode{Engine: sqltype.SQLite}, text)
		var first, second storedValue
		if first.UnmarshalText([]byte(text)) != nil {
			return
		}
		encoded, err := json.Marshal(first)
		check(t, err)
		check(t, json.Unmarshal(encoded, &second))
		want(t, "type", reflect.TypeOf(second.value), reflect.TypeOf(first.value))
		want(t, "value", fmt.Sprint(second.value), fmt.Sprint(first.value))
	})
}
