package grammar

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/testdb"
)

var oracles = map[string]oracle{"pg": postgres{}, "mysql": mysql{}, "sqlite": sqlite{}}

// notComparable matches what an oracle does not read as the engine does: oliphant rewrites a recursive view
// into a query that names it once more, and marino has MariaDB's sequence functions, which MySQL lacks.
var notComparable = regexp.MustCompile(`RECURSIVE VIEW|^select (next|last|set)val\(seq`)

// tally counts the statements that the oracle accepts, and those of them that we refuse.
type tally struct{ valid, refused int }

// A trial compares statements with one oracle.
type trial struct {
	*testing.T
	oracle oracle
	// whole counts queries and writes.
	whole, other tally
}

func (t *trial) compare(text string) {
	t.Helper()
	want, valid := t.oracle.read(text)
	if !valid || notComparable.MatchString(text) {
		return
	}
	counts := &t.other
	if want != nil && want.whole {
		counts = &t.whole
	}
	counts.valid++
	got, err := readOurs(t.oracle, text)
	switch {
	case err != nil:
		counts.refused++
		t.Logf("refused %.300q: %v", text, err)
		return
	case got.whole != (counts == &t.whole):
		t.Errorf("%.500q: the parsers disagree on the kind of statement", text)
		return
	case want == nil:
		return
	case !want.whole:
		got.facts, want.facts = tablesOnly(got.facts), tablesOnly(want.facts)
	}
	if missing, extra := difference(want.facts, got.facts), difference(got.facts, want.facts); missing != nil || extra != nil {
		t.Errorf("%.500q\n\tonly the oracle: %.300v\n\tonly ours: %.300v", text, missing, extra)
	}
}

func tablesOnly(facts []string) []string {
	return slices.DeleteFunc(facts, func(fact string) bool { return !strings.HasPrefix(fact, "table ") })
}

// finish fails if the oracle accepted too few statements for the test to mean anything, or if we refused too many.
func (t *trial) finish(minValid, maxRefused int) {
	t.Helper()
	t.Logf("accepted %d of %d queries and writes, and %d of %d other statements",
		t.whole.valid-t.whole.refused, t.whole.valid, t.other.valid-t.other.refused, t.other.valid)
	if valid := t.whole.valid + t.other.valid; valid < minValid {
		t.Errorf("the oracle accepted only %d statements, want at least %d", valid, minValid)
	}
	if refused := t.whole.refused + t.other.refused; refused > maxRefused {
		t.Errorf("refused %d statements, want at most %d", refused, maxRefused)
	}
}

func eachDialect(t *testing.T, run func(t *trial, dialect string)) {
	for dialect, o := range oracles {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			run(&trial{T: t, oracle: o}, dialect)
		})
	}
}

func readFiles(t *testing.T, pattern string) (contents []string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		contents = append(contents, string(data))
	}
	return contents
}

// TestOwnCases runs the cases that pin the parser's trees.
func TestOwnCases(t *testing.T) {
	lineBreaks := strings.NewReplacer("⏎", "\n", "␍", "\r")
	eachDialect(t, func(t *trial, dialect string) {
		for _, file := range readFiles(t.T, "../../internal/syntax/testdata/*.txt") {
			var header []string
			lines := strings.Split(file, "\n")
			for i, line := range lines {
				switch {
				case strings.HasPrefix(line, "["):
					header = strings.Fields(strings.Trim(line, "[]"))
				case line == "" || line[0] == '#' || line[0] == ' ' || !slices.Contains(header, dialect):
				case strings.Contains(lines[i+1], "=> syntax error"):
				case header[0] == "expr":
					t.compare("SELECT " + lineBreaks.Replace(line))
				case header[0] == "parse":
					t.compare(lineBreaks.Replace(line))
				}
			}
		}
		t.finish(40, 0)
	})
}

func readShared(t *testing.T, pattern string) []string {
	t.Helper()
	files := readFiles(t, "../../../shared/"+pattern)
	if len(files) == 0 {
		testdb.Missing(t, "shared/"+pattern+" is missing beside the repository")
	}
	return files
}

// TestDumps requires that every statement of the Chinook scripts parses.
func TestDumps(t *testing.T) {
	for dialect, name := range map[string]string{"pg": "PostgreSql", "mysql": "MySql", "sqlite": "Sqlite"} {
		t.Run(dialect, func(t *testing.T) {
			script := readShared(t, "data/chinook/Chinook_"+name+".sql")[0]
			mode := oracles[dialect].mode()
			source, err := syntax.Lex(mode, strings.ReplaceAll(script, `\c chinook;`, "")) // a command of psql
			if err != nil {
				t.Fatal(err)
			}
			rows := 0
			for _, span := range source.Split() {
				_, tree, err := parse(mode, source.Slice(span))
				if err != nil {
					t.Fatalf("%.100s: %v", source.Slice(span), err)
				}
				if insert, ok := tree.(*syntax.Insert); ok {
					rows += len(insert.Source.Body.(*syntax.Values).Rows)
				}
			}
			if rows != 15607 {
				t.Errorf("found %d rows, want 15607", rows)
			}
		})
	}
}

func TestSharedCases(t *testing.T) {
	files := readShared(t, "cases/*.tsv")
	eachDialect(t, func(t *trial, dialect string) {
		for line := range strings.Lines(strings.Join(files, "\n")) {
			fields := strings.Split(line, "\t")
			if n := len(fields); n >= 2 && (fields[n-2] == "any" || strings.Contains(fields[n-2], dialect)) {
				t.compare(fields[n-1])
			}
		}
		t.finish(60, 0)
	})
}

// A corpus is the test suite inside an oracle's module, read where the module cache has it.
type corpus struct {
	module, files string
	// statement matches one case, with its text as the first group.
	statement            *regexp.Regexp
	minValid, maxRefused int
}

// What we refuse is mostly TiDB's own syntax, text that SQLite rejects after parsing, MERGE within WITH,
// CREATE TABLE AS EXECUTE, and RETURNING WITH.
var corpora = map[string]corpus{
	"pg":     {"oliphant", "parser/testdata/parse/postgres_regress/*.test", regexp.MustCompile(`(?ms)^== \S+\n(.*?)\n--\n`), 38000, 28},
	"mysql":  {"marino", "parser/testdata/parser/*/input.sql", regexp.MustCompile(`(?s)(.*?)(?:\n-- case[^\n]*\n|$)`), 2000, 44},
	"sqlite": {"meyer", "parser/testdata/*.test", regexp.MustCompile(`(?ms)^==== [^\n]*\n(.*?)\n----\n`), 30000, 21},
}

// corpusStride samples the corpora under the race detector, which makes them ten times slower.
func corpusStride() int {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) && !testdb.Long() {
		return 5
	}
	return 1
}

func TestCorpora(t *testing.T) {
	stride := corpusStride()
	eachDialect(t, func(t *trial, dialect string) {
		c := corpora[dialect]
		dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/sqlc-dev/"+c.module).Output()
		if err != nil {
			t.Fatalf("locate %s: %v", c.module, err)
		}
		seen := map[string]bool{}
		for i, file := range readFiles(t.T, filepath.Join(strings.TrimSpace(string(dir)), c.files)) {
			if i%stride != 0 && dialect != "mysql" { // marino's is small
				continue
			}
			for _, match := range c.statement.FindAllStringSubmatch(file, -1) {
				for _, text := range t.statements(match[1]) {
					if !seen[text] {
						seen[text] = true
						t.compare(text)
					}
				}
			}
		}
		t.finish(c.minValid/(stride*stride), c.maxRefused)
	})
}

// statements returns the statements of one case of a corpus.
func (t *trial) statements(text string) []string {
	switch t.oracle.(type) {
	case postgres:
		return []string{strings.ReplaceAll("\n"+text, "\n|", "\n")} // a bar protects lines that look like separators
	case sqlite:
		return splitSQLite(t.T, text)
	}
	return []string{text}
}
