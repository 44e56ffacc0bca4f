package difftest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/testdb"
)

// firstMember takes the driver's place, so that the runner is tested apart from what it judges. It is the bare driver
// of member 0, which a test can make differ from the oracle, and it refuses any statement that says "refuse me".
type firstMember struct{}

func init() { sql.Register("federate", firstMember{}) }

func (firstMember) Open(dsn string) (driver.Conn, error) {
	if _, members, ok := strings.Cut(dsn, "]:"); ok {
		dsn = members
	}
	url, _, _ := strings.Cut(dsn, ";")
	name, rest, _ := strings.Cut(url, ":")
	switch name {
	case "sqlite":
		name, url = "sqlite3", rest
	case "mysql":
		url = strings.NewReplacer("@", "@tcp(", "/", ")/").Replace(rest[2:])
	}
	db, err := sql.Open(name, url)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Driver().Open(url)
	return refuser{conn}, err
}

type refuser struct{ driver.Conn }

func (r refuser) Prepare(text string) (driver.Stmt, error) {
	if strings.Contains(text, "refuse me") {
		return nil, api.Unsupportedf("as asked")
	}
	return r.Conn.Prepare(text)
}

func failuresOf(t *testing.T, engines, text string) []error {
	t.Helper()
	s, err := parseScript(text)
	if err != nil {
		t.Fatal(err)
	}
	return s.runSection(t, s.sections[0], engines, false)
}

const twoRows = `federation 2 replicated=r
CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9), f DOUBLE PRECISION)
INSERT INTO t VALUES (1, 'a', 0.5), (2, 'a', 1.5)

`

func TestRunner_Verdicts(t *testing.T) {
	const swapped = "on 0\nUPDATE t SET f = 2 - f\n\n"
	const nudged = "on 0\nUPDATE t SET f = f + 1e-10\n\n"
	const accented = "on 0\nUPDATE t SET s = 'Á'\n\n"
	tests := []struct{ name, text, want string }{
		{"same rows", "types\nSELECT *\n  FROM t ORDER BY id", ""},
		{"wrong row", "on 0\nUPDATE t SET id = 3 WHERE id = 2\n\nSELECT id FROM t", "8:\nSELECT id FROM t\nrows differ: got 2, want 2\n  only in the federation:\n    3\n  only in the oracle:\n    2"},
		{"missing row", "on 0\nDELETE FROM t WHERE id = 2\n\nSELECT s FROM t", "got 1, want 2"},
		{"repeated row", "on 0\nINSERT INTO t VALUES (3, 'a', 0)\n\nSELECT s FROM t", "got 3, want 2"},
		{"wrong order", swapped + "SELECT id FROM t ORDER BY f", "order differs from row 1"},
		{"free order", swapped + "unordered\nSELECT id FROM t ORDER BY f", ""},
		{"ties", swapped + "sorted 1\nSELECT s, id FROM t ORDER BY s, f", ""},
		{"wrong order of a sorted column", swapped + "sorted 2\nSELECT s, id FROM t ORDER BY s, f", "order differs"},
		{"ignored column", swapped + "ignore 2\nSELECT id, f FROM t", ""},
		{"no such column", "sorted 2\nSELECT id FROM t", "column 2 of 1"},
		{"wrong name", "on 0\nALTER TABLE t RENAME COLUMN s TO z\n\nSELECT * FROM t", "column names differ"},
		{"wrong Go type", "on 0\nCREATE TABLE u (n DOUBLE PRECISION)\n\non oracle\nCREATE TABLE u (n INT)\n\non 0 oracle\nINSERT INTO u VALUES (1)\n\nSELECT n FROM u", "float64(1)"},
		{"wrong database type", "on 0\nCREATE TABLE u (n BIGINT)\n\non oracle\nCREATE TABLE u (n INT)\n\ntypes\nSELECT n FROM u", "column types differ"},
		{"wrong count", "on 0\nDELETE FROM t WHERE id = 2\n\nDELETE FROM t\nSELECT 1", "affected counts differ: got 1, want 2"},
		{"wrong contents", swapped + "UPDATE t SET s = 'b'", "contents of t: rows differ"},
		{"unchecked contents", swapped + "unchecked\nUPDATE t SET s = 'b'", ""},
		{"stale copy", "on members oracle\nCREATE TABLE r (n INT)\n\nINSERT INTO r VALUES (1)", "copy of r on member 1"},
		{"last float digits", nudged + "SELECT f FROM t", "rows differ"},
		{"near floats", nudged + "float 9\nSELECT f FROM t", ""},
		{"far floats", nudged + "float 11\nSELECT f FROM t", "rows differ"},
		{"other accent", accented + "SELECT s FROM t", "rows differ"},
		{"folded accent", accented + "fold\nSELECT s FROM t", ""},
		{"same error", "error\nINSERT INTO t VALUES (1, 'b', 0)", ""},
		{"error in a transaction", "exec\nBEGIN\n\nerror\nINSERT INTO t VALUES (1, 'b', 0)\n\nROLLBACK", ""},
		{"unexpected error", "sortd 1", "both sides failed"},
		{"missing error", "error\nSELECT 1", "both sides succeeded"},
		{"one-sided error", "on 0\nDROP TABLE t\n\nerror\nSELECT * FROM t", "errors differ"},
		{"other error code", "on 0\nDROP TABLE t\n\nerror\nINSERT INTO t VALUES (1, 'b', 0)", "errors differ"},
		{"other message", "error zebra\nSELECT nope FROM t", `lacks "zebra"`},
		{"refusal", "refused as asked\nUPDATE t SET s = 'refuse me'", ""},
		{"refusal that changed rows", swapped + "refused\nUPDATE t SET s = 'refuse me'", "contents of t"},
		{"unexpected refusal", "SELECT 'refuse me'", "refused: "},
		{"missing refusal", "refused\nSELECT 1", "want a refusal"},
		{"expected text", "on 0 federation\nSELECT id, s, NULL FROM t\n----\n1 | a | NULL\n2 | a | NULL", ""},
		{"wrong text", "on oracle\nSELECT id FROM t ORDER BY id DESC\n----\n1\n2", "text differs"},
		{"arguments", "on oracle\nargs 1\nSELECT s, '?' FROM t WHERE id = ?\n----\na | ?", ""},
		{"every args line", "on oracle\nargs 3\nargs 1\nINSERT INTO t (id) VALUES (?)", "with arguments 1"},
		{"no such member", "on 2\nSELECT 1", `unknown target "2"`},
		{"reopen", "on federation\nCREATE TEMPORARY TABLE v (n INT)\n\nreopen\nerror\nSELECT * FROM v", ""},
	}
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		for _, tt := range tests {
			t.Run(tt.name, func(t *testing.T) {
				failures := failuresOf(t, string(e), twoRows+tt.text)
				if (len(failures) == 0) != (tt.want == "") || !strings.Contains(fmt.Sprint(failures), tt.want) {
					t.Errorf("got %v, want %q", failures, tt.want)
				}
			})
		}
	})
}

func TestRunFiles_Rewrite(t *testing.T) {
	const head = "federation 1\nengines sqlite\n\nengines mysql\non 0\nSELECT 0\n----\nkept\n\n# Why.\non 0\nSELECT 2 UNION SELECT 1 UNION SELECT ''\n----\n"
	const tail = "\non 0\nSELECT 1 WHERE 0\n----\n"
	path := filepath.Join(t.TempDir(), "case.txt")
	if err := os.WriteFile(path, []byte(head+"stale\n"+tail+"stale\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	RunFiles(t, path, true)
	if got, err := os.ReadFile(path); err != nil || string(got) != head+".\n1\n2\n"+tail {
		t.Errorf("got %q, %v", got, err)
	}
	RunFiles(t, path, false)
}

func TestOpenShop_DealsEveryRowOnce(t *testing.T) {
	for _, layout := range []Layout{Sharded, Spread} {
		t.Run(string(layout), func(t *testing.T) {
			p := OpenShop(t, layout, Setup{Members: Mixed(testdb.MySQL, 3)})
			for _, table := range []string{"customers", "orders", "items"} {
				ids := Case{SQL: "SELECT id FROM " + table}
				var dealt [][]any
				for i, m := range p.Members {
					rows := m.Run(ids).Rows
					if len(rows) == 0 {
						t.Errorf("member %d has no %s", i, table)
					}
					dealt = append(dealt, rows...)
				}
				if err := (Tolerance{Order: Unordered}).diffRows(dealt, p.Oracle.Run(ids).Rows); err != nil {
					t.Errorf("%s: %v", table, err)
				}
			}
		})
	}
}

// recorder keeps the failures of a teardown.
type recorder struct {
	testing.TB
	failures string
}

func (r *recorder) Error(args ...any)                 { r.failures += fmt.Sprint(args...) }
func (r *recorder) Errorf(format string, args ...any) { r.failures += fmt.Sprintf(format, args...) }

func TestOpen_ReportsLeaks(t *testing.T) {
	r := &recorder{}
	t.Run("leak", func(t *testing.T) {
		var leaked Side
		t.Cleanup(func() { leaked.close(t) })
		r.TB = t
		p := Open(r, Setup{Members: Uniform(testdb.Postgres, 1)})
		info := p.Members[0].Info
		leaked = openSide(t, info.Driver, info.DSN)
		if _, err := leaked.Conn.ExecContext(context.Background(), "BEGIN; PREPARE TRANSACTION '"+info.Name+"'"); err != nil {
			t.Fatal(err)
		}
	})
	if r.Skipped() {
		t.SkipNow()
	}
	for _, want := range []string{"1 connections leaked", "prepared transactions leaked", "unexpected goroutines"} {
		if !strings.Contains(r.failures, want) {
			t.Errorf("%q is not among the failures: %s", want, r.failures)
		}
	}
}

func TestOutline(t *testing.T) {
	tests := []struct {
		driver, text          string
		rows, ordered, counts bool
	}{
		{"postgres", "(SELECT 1) UNION (SELECT 2) order by 1", true, true, false},
		{"postgres", "SELECT sum(n) OVER (ORDER BY n), 'ORDER', $a$ $$ ORDER $a$, E'\\' ORDER' /* ORDER */ -- ORDER", true, false, false},
		{"postgres", `SELECT '\', order_id FROM t ORDER BY 1 FOR UPDATE`, true, true, false},
		{"postgres", "WITH a AS (SELECT 1) DELETE FROM t", false, false, true},
		{"sqlite3", "UPDATE t SET [order] = 1 RETURNING id", true, false, true},
		{"mysql", "SELECT '\\' ORDER', `order` # ORDER", true, false, false},
		{"mysql", "SELECT a--1 FROM t ORDER BY 1", true, true, false},
	}
	for _, tt := range tests {
		o := outlineOf(tt.driver, tt.text)
		if o.returnsRows() != tt.rows || o.ordersRows() != tt.ordered || o.countsRows() != tt.counts {
			t.Errorf("%s: got rows %v, ordered %v, counts %v", tt.text, o.returnsRows(), o.ordersRows(), o.countsRows())
		}
	}
}

func TestParseArgs(t *testing.T) {
	got, err := parseArgs("-1, 1.5,'it''s, =', '', x'00ff', t'2025-01-31 12:00:00', true, NULL, n=18446744073709551615")
	want := []any{
		int64(-1), 1.5, "it's, =", "", []byte{0, 255}, time.Date(2025, 1, 31, 12, 0, 0, 0, time.UTC), true, nil,
		sql.Named("n", uint64(1<<64-1)),
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestParseScript_Errors(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                        "no section",
		"SELECT 1":                         "1: a block before any section",
		"federation x":                     "1: want a positive number",
		"shop open":                        "want some of sharded, spread",
		"federation 1\nengines oracle":     "2: want some of",
		"federation 1\n\nSELECT 1\nfold":   "4: fold follows a statement",
		"federation 1\n\nfold":             "3: directives without a statement",
		"federation 1\n\nfold SELECT 1":    "a line of its own",
		"federation 1\n\nplan\nSELECT 1":   "a plan needs",
		"federation 1\n\nSELECT 1\n----":   "needs plan or on",
		"federation 1\n\n SELECT 1":        "continues no statement",
		"federation 1\n\nargs 'a\nSELECT":  "cannot read an argument",
		"federation 1\n\nparams mysql a=b": "out of place",
	} {
		if _, err := parseScript(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseScript(f *testing.F) {
	f.Add(twoRows + "plan\nargs 1, x'00'\nSELECT $a$ ? $a$, ?\n  FROM t\n----\nroute\n")
	f.Add("shop spread\nengines mixed\nparams mysql parseTime=true\n\nsorted 1 2\nSELECT 1")
	f.Fuzz(func(t *testing.T, text string) {
		for driver := range tokensOf {
			if o := outlineOf(driver, text); len(o.number(text)) < len(text) {
				t.Errorf("numbering lost text of %q", text)
			}
		}
		if s, err := parseScript(text); err == nil && s.rewritten() != text {
			t.Errorf("a rewrite without results changed %q", text)
		}
	})
}
