package syntax_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// The files in testdata hold one case a line, followed by a line "  => " with what is expected.
// A line "[kind mode…]" says how the cases below it are run; every mode named must give the same answer.
// The kinds are parse (a statement's tree), expr (an expression's), split and tokens.
// In a case, ⏎ stands for a line feed and ␍ for a carriage return. Lines that start with # are comments.

var rewrite = flag.Bool("rewrite", false, "write the answers into testdata instead of comparing them")

var (
	postgres = syntax.Mode{Engine: sqltype.Postgres}
	mysql    = syntax.Mode{Engine: sqltype.MySQL, Version: 80400}
	mariaDB  = syntax.Mode{Engine: sqltype.MySQL, Version: 101119, MariaDB: true}
	sqlite   = syntax.Mode{Engine: sqltype.SQLite}

	modes = map[string]syntax.Mode{
		"pg": postgres, "mysql": mysql, "mariadb": mariaDB, "sqlite": sqlite,
		"pg-marks":   {Engine: sqltype.Postgres, QuestionMarks: true},
		"pg-escapes": {Engine: sqltype.Postgres, BackslashEscapes: true},
		"mysql-ansi": {Engine: sqltype.MySQL, ANSIQuotes: true, NoBackslashEscapes: true, PipesAsConcat: true},
	}

	unescapeCase = strings.NewReplacer("⏎", "\n", "␍", "\r")
	escapeAnswer = strings.NewReplacer("\n", "⏎", "\r", "␍")
)

const answerMark = "  => "

type testCase struct {
	kind, text string
	modes      []string
	// line indexes the case in its file. The answer is on the next.
	line int
}

type caseFile struct {
	path  string
	lines []string
	cases []testCase
}

func readCaseFiles(t testing.TB) []caseFile {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no case files: %v", err)
	}
	var files []caseFile
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		file := caseFile{path: path}
		var header []string
		for line := range strings.SplitSeq(string(data), "\n") {
			if strings.HasPrefix(line, answerMark) {
				file.lines[len(file.lines)-1] = line
				continue
			}
			file.lines = append(file.lines, line)
			if strings.HasPrefix(line, "[") {
				header = strings.Fields(strings.Trim(line, "[]"))
			} else if line != "" && line[0] != '#' {
				c := testCase{header[0], unescapeCase.Replace(line), header[1:], len(file.lines) - 1}
				if c.kind == "expr" {
					c.text = "SELECT " + c.text
				}
				file.cases = append(file.cases, c)
				file.lines = append(file.lines, answerMark)
			}
		}
		files = append(files, file)
	}
	return files
}

func TestCases(t *testing.T) {
	for _, file := range readCaseFiles(t) {
		t.Run(filepath.Base(file.path), func(t *testing.T) {
			for _, c := range file.cases {
				for i, mode := range c.modes {
					got := answerMark + escapeAnswer.Replace(answer(c, modes[mode]))
					if *rewrite && i == 0 {
						file.lines[c.line+1] = got
					}
					if want := file.lines[c.line+1]; got != want {
						t.Errorf("%s:%d: %s: %s\n got%s\nwant%s", file.path, c.line+1, mode, c.text, got, want)
					}
					checkInvariants(t, modes[mode], c.text)
				}
			}
			if *rewrite {
				if err := os.WriteFile(file.path, []byte(strings.Join(file.lines, "\n")), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func answer(c testCase, mode syntax.Mode) string {
	source, err := syntax.Lex(mode, c.text)
	if err != nil {
		return err.Error()
	}
	printer := shape{c.text}
	switch c.kind {
	case "split":
		return printer.join(source.Split(), " ")
	case "tokens":
		var tokens []string
		for _, token := range source.Tokens {
			tokens = append(tokens, fmt.Sprintf("%c%s", " wqnsbpvo"[token.Kind], printer.of(token.Span)))
		}
		return strings.Join(tokens, " ")
	}
	tree, err := source.Parse()
	if err != nil {
		return err.Error()
	}
	if c.kind == "expr" {
		return printer.join(tree.(*syntax.Query).Body.(*syntax.Select).Items, ", ")
	}
	return printer.of(tree)
}
