package syntax_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/syntax"
)

func lex(t testing.TB, mode syntax.Mode, text string) *syntax.Source {
	t.Helper()
	source, err := syntax.Lex(mode, text)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestLex_ByteOrderMark(t *testing.T) {
	for name, mode := range modes {
		source := lex(t, mode, "\ufeffSELECT 1")
		if _, err := source.Parse(); err != nil || source.Tokens[0].Start != 3 {
			t.Errorf("%s: tokens %v, error %v", name, source.Tokens, err)
		}
	}
}

func TestLex_NUL(t *testing.T) {
	const text = "SELECT 'a\x00b'"
	if got := lex(t, mysql, text).Tokens; len(got) != 2 || got[1].End != len(text) {
		t.Errorf("MySQL: tokens %v", got)
	}
	for _, mode := range []syntax.Mode{postgres, sqlite} {
		var fault *syntax.Error
		if _, err := syntax.Lex(mode, text); !errors.As(err, &fault) || fault.Offset != 9 {
			t.Errorf("engine %d: got %v, want an error at the NUL", mode.Engine, err)
		}
	}
}

func TestLex_NumArgs(t *testing.T) {
	for _, c := range []struct {
		mode syntax.Mode
		text string
		want int
	}{
		{postgres, "SELECT $3, $1, $3, '$4'", 3},
		{postgres, "SELECT a ? b", 0},
		{modes["pg-marks"], "SELECT ?, ?, ?, $1", 1},
		{mysql, "SELECT ?, '?' /*! , ? */ /*!99999 , ? */", 2},
		{sqlite, "SELECT :a, ?4, :a, ?", 5},
	} {
		if got := lex(t, c.mode, c.text).NumArgs; got != c.want {
			t.Errorf("%s: got %d, want %d", c.text, got, c.want)
		}
	}
}

func TestSource_Verb(t *testing.T) {
	for text, want := range map[string]string{
		"-- name: List\n((select 1))": "SELECT", "/*!40101 set a = 1 */": "SET", "begin;": "BEGIN", "": "", "'a' b": "",
	} {
		if got := lex(t, mysql, text).Verb(); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSource_Names(t *testing.T) {
	for mode, want := range map[string][]string{
		"pg": {"ab", `C"d`}, "mysql": {"Ab"}, "mysql-ansi": {"Ab", `C"d`}, "sqlite": {"Ab", `C"d`, "e"},
	} {
		if got := lex(t, modes[mode], `Ab."C""d" 'e' 1 /* f */`).Names(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", mode, got, want)
		}
	}
}

func TestSource_Slice(t *testing.T) {
	for _, c := range []struct {
		mode syntax.Mode
		// Bars mark the span.
		text, want string
	}{
		{mysql, "SELECT |a /*!40101 + 1| */", "a          + 1"},
		{mysql, "SELECT /*! |a */ + /*!99999 b */ 1|", "a    +               1"},
		{mysql, "|a # b|", "a # b\n"},
		{postgres, "|a -- b|", "a -- b\n"},
		{postgres, "|a -- b\n|", "a -- b\n"},
		{postgres, "|'--'|", "'--'"},
		{postgres, "|\ufeffa|", "a"},
		{sqlite, "|a /* b|", "a     "},
	} {
		span := syntax.Span{Start: strings.Index(c.text, "|"), End: strings.LastIndex(c.text, "|") - 1}
		if got := lex(t, c.mode, strings.ReplaceAll(c.text, "|", "")).Slice(span); got != c.want {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}
}

func TestSource_Versioned(t *testing.T) {
	for text, want := range map[string]bool{"/*!99999 a */": true, "/*M! a */": true, "'/*! a */' /* ! */": false} {
		if got := lex(t, mysql, text).Versioned; got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestWalk_SkipsChildren(t *testing.T) {
	tree, err := parse(postgres, "SELECT a, (SELECT b FROM u), c FROM t")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	syntax.Walk(tree, func(n syntax.Node) bool {
		if column, ok := n.(*syntax.Column); ok {
			got = append(got, column.Name.Last().Name)
		}
		_, subquery := n.(*syntax.Subquery)
		return !subquery
	})
	if want := []string{"a", "c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
