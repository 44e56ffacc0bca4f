package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/testdb"
)

var tiny = []string{"-scale", "0.005", "-rounds", "1"}

func runTiny(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := run(t.Context(), append(args, tiny...), &out, io.Discard)
	return out.String(), err
}

// Spider is left out because installing it would change a server that other tests share.
func TestRun_AllSidesAgree(t *testing.T) {
	for name, e := range map[string]testdb.Engine{"postgres": testdb.Postgres, "mariadb": testdb.MySQL, "sqlite": testdb.SQLite} {
		t.Run(name, func(t *testing.T) {
			testdb.New(t, e) // skips without the server
			out, err := runTiny(t, "-engines", name, "-peers", postgresFDW)
			if err != nil {
				t.Fatal(err)
			}
			for _, w := range workloads {
				if !regexp.MustCompile(`(?m)^\| ` + w.name + ` +\| +[\d.]+ \|`).MatchString(out) {
					t.Errorf("no time for %s in\n%s", w.name, out)
				}
			}
			if strings.Contains(out, "vs "+postgresFDW) != (e == testdb.Postgres) {
				t.Errorf("postgres_fdw belongs with PostgreSQL alone:\n%s", out)
			}
		})
	}
}

func TestMeasure_RejectsWrongAnswers(t *testing.T) {
	for name, sabotage := range map[string]string{
		"point":    "UPDATE customers SET name = 'someone else'",
		"top-20":   "DELETE FROM orders",
		"group-by": "UPDATE orders SET total = total + 0.01 WHERE rowid = 1",
		"update":   "CREATE TRIGGER fee AFTER UPDATE ON accounts WHEN new.balance > 0 BEGIN UPDATE accounts SET balance = 4 WHERE id = new.id; END",
	} {
		t.Run(name, func(t *testing.T) {
			o, err := parseOptions(append([]string{"-workloads", name}, tiny...), io.Discard)
			if err != nil {
				t.Fatal(err)
			}
			s, err := openSite(t.Context(), "sqlite", o)
			if err != nil {
				t.Fatal(err)
			}
			defer s.close()
			if err := execAll(t.Context(), s.members[0].pool, sabotage); err != nil {
				t.Fatal(err)
			}
			if _, err := s.measure(t.Context(), o.workloads[0], o); err == nil || !strings.Contains(err.Error(), "in one database") {
				t.Errorf("got %v, want a difference", err)
			}
		})
	}
}

func TestRun_RewritesOnlyTheFigures(t *testing.T) {
	before, after, err := splitPage("../../docs/benchmark.md")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	page, profile := filepath.Join(dir, "page.md"), filepath.Join(dir, "cpu.prof")
	if err := os.WriteFile(page, []byte(before+figuresStart+"stale\n"+figuresEnd+after), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("FEDERATE_TEST_MYSQL", "")
	if _, err := runTiny(t, "-engines", "mariadb,sqlite", "-workloads", "point", "-write", page); err == nil {
		t.Error("a run without its server succeeded")
	}
	if got, _ := os.ReadFile(page); !strings.Contains(string(got), figuresStart+"stale\n") {
		t.Errorf("a failed run changed the page:\n%s", got)
	}

	out, err := runTiny(t, "-engines", "sqlite", "-workloads", "point", "-write", page, "-cpuprofile", profile)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(page); string(got) != before+figuresStart+"\n"+out+"\n"+figuresEnd+after || !strings.Contains(out, "Hardware: ") {
		t.Errorf("got the page\n%s", got)
	}
	if info, err := os.Stat(profile); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

func TestRun_BadFlags(t *testing.T) {
	for line, want := range map[string]string{
		"-engines oracle":  "choose from postgres, mariadb, sqlite",
		"-peers trino":     "choose from postgres_fdw, spider",
		"-workloads scan,": `unknown name ""`,
		"-scale NaN":       "from 0.001 to 100",
		"-rounds 0":        "must be positive",
		"sqlite":           "unexpected argument",
		"-write go.mod":    "no place for figures",
	} {
		if err := run(t.Context(), strings.Fields(line), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", line, err, want)
		}
	}
}

func TestReport_Table(t *testing.T) {
	const ms = time.Millisecond
	r := report{results: []result{
		{workload{name: "a"}, map[string]time.Duration{federation: ms / 8, hand: ms / 4, one: ms}},
		{workload{name: "b"}, map[string]time.Duration{federation: 250 * ms, one: 125 * ms}},
		{workload{name: "c"}, nil},
	}}
	const want = `
| Read           | federate |  hand |  one |  vs hand |   vs one |
| ---            |      --: |   --: |  --: |      --: |      --: |
| a              |    0.125 | 0.250 | 1.00 |     2.00 |     8.00 |
| b              |      250 |       |  125 |          |     0.50 |
| c              |   failed |       |      |          |          |
| geometric mean |          |       |      | **2.00** | **2.00** |
`
	if got := r.table("Read", []string{hand, one, spider}, true, func(workload) bool { return true }); got != want {
		t.Errorf("got%swant%s", got, want)
	}
}
