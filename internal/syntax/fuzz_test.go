package syntax_test

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/syntax"
)

func FuzzParse(f *testing.F) {
	names := slices.Sorted(maps.Keys(modes))
	for _, file := range readCaseFiles(f) {
		for _, c := range file.cases {
			f.Add(uint8(slices.Index(names, c.modes[0])), c.text)
		}
	}
	f.Fuzz(func(t *testing.T, mode uint8, text string) {
		checkInvariants(t, modes[names[int(mode)%len(names)]], text)
	})
}

// FuzzSplice replaces a run of one case's tokens by a run of another's. That reaches far more of the grammar
// than changing bytes does.
func FuzzSplice(f *testing.F) {
	var sources []*syntax.Source
	for _, file := range readCaseFiles(f) {
		for _, c := range file.cases {
			if source, err := syntax.Lex(modes[c.modes[0]], c.text); err == nil && len(source.Tokens) > 0 {
				sources = append(sources, source)
			}
		}
	}
	for seed := range 500 {
		f.Add(uint16(seed), uint16(seed*31), uint8(seed%251), uint8(seed%3), uint8(seed%241), uint8(seed%4))
	}
	run := func(source *syntax.Source, at, length uint8) syntax.Span {
		first := int(at) % len(source.Tokens)
		return syntax.Span{Start: source.Tokens[first].Start, End: source.Tokens[min(first+int(length%8), len(source.Tokens)-1)].End}
	}
	f.Fuzz(func(t *testing.T, host, donor uint16, cutAt, cutLength, graftAt, graftLength uint8) {
		a, b := sources[int(host)%len(sources)], sources[int(donor)%len(sources)]
		cut, graft := run(a, cutAt, cutLength), b.Slice(run(b, graftAt, graftLength))
		checkInvariants(t, a.Mode, a.Text[:cut.Start]+" "+graft+" "+a.Text[cut.End:])
		checkInvariants(t, a.Mode, a.Text[:cut.Start]+" "+graft+" "+a.Text[cut.Start:])
		checkInvariants(t, a.Mode, a.Text[:cut.Start])
	})
}

// checkInvariants holds any text to what callers rely on, whether or not it is SQL.
func checkInvariants(t *testing.T, mode syntax.Mode, text string) {
	t.Helper()
	source, err := syntax.Lex(mode, text)
	if err != nil {
		checkError(t, text, err)
		return
	}
	checkTokens(t, source)
	source.Verb()
	source.Names()
	tree, err := source.Parse()
	if err != nil {
		checkError(t, text, err)
		return
	}
	if tree != nil {
		checkTree(t, source, tree)
	}
}

func checkError(t *testing.T, text string, err error) {
	t.Helper()
	var fault *syntax.Error
	if !errors.As(err, &fault) || fault.Offset > len(text) || strings.HasPrefix(fault.Message, "internal fault") {
		t.Fatalf("%q: %v", text, err)
	}
}

func checkTokens(t *testing.T, source *syntax.Source) {
	t.Helper()
	end, params := 0, 0
	for _, token := range source.Tokens {
		if token.Start < end || token.End <= token.Start || token.End > len(source.Text) {
			t.Fatalf("%q: token %v is out of place", source.Text, token)
		}
		end = token.End
		if token.Kind == syntax.Placeholder {
			if p := source.Params[params]; p.Span != token.Span || p.Index < 0 || p.Index >= source.NumArgs {
				t.Fatalf("%q: %v does not match its token %v", source.Text, p, token)
			}
			params++
		}
	}
	if params != len(source.Params) {
		t.Fatalf("%q: %d placeholders but %d Params", source.Text, params, len(source.Params))
	}
	for _, span := range source.Split() {
		if len(source.TokensIn(span)) == 0 {
			t.Fatalf("%q: Split gave the empty statement %v", source.Text, span)
		}
	}
}

func checkTree(t *testing.T, source *syntax.Source, tree syntax.Statement) {
	t.Helper()
	var params []*syntax.Param
	nodes, whole := 0, true
	tableCalls := map[syntax.Node]bool{} // these follow the grammar of FROM
	syntax.Walk(tree, func(n syntax.Node) bool {
		nodes++
		checkSpans(t, source, n)
		switch n := n.(type) {
		case *syntax.Param:
			params = append(params, n)
		case *syntax.TableFunc:
			syntax.Children(n, func(call syntax.Node) { tableCalls[call] = true })
		case *syntax.Definition, *syntax.Command, *syntax.Setting, *syntax.TxControl:
			whole = false // these pass over tokens
		}
		if x, ok := n.(syntax.Expr); ok && whole && nodes < 200 && !tableCalls[n] {
			checkReparse(t, source, x)
		}
		return true
	})
	if whole && !slices.Equal(params, source.Params) {
		t.Fatalf("%q: Walk meets %d of the %d Params, or not in order", source.Text, len(params), len(source.Params))
	}
	if held := countNodes(reflect.ValueOf(tree)); held != nodes {
		t.Fatalf("%q: Walk meets %d of the %d nodes", source.Text, nodes, held)
	}
}

// countNodes finds by reflection the nodes that Walk must reach.
func countNodes(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.Interface:
		return countNodes(v.Elem())
	case reflect.Pointer:
		if _, name := v.Interface().(*syntax.Name); v.IsNil() || name {
			return 0
		}
		return 1 + countNodes(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			n += countNodes(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			n += countNodes(v.Field(i))
		}
	default:
	}
	return n
}

func checkSpans(t *testing.T, source *syntax.Source, n syntax.Node) {
	t.Helper()
	span := n.Pos()
	if tokens := source.TokensIn(span); !span.Empty() &&
		(len(tokens) == 0 || tokens[0].Start != span.Start || tokens[len(tokens)-1].End != span.End) {
		t.Fatalf("%q: the span %v of %T is not a run of tokens", source.Text, span, n)
	}
	end := span.Start
	_, keysLieInColumns := n.(*syntax.Definition)
	syntax.Children(n, func(child syntax.Node) {
		if !span.Contains(child.Pos()) || child.Pos().Start < end && !keysLieInColumns {
			t.Fatalf("%q: %T at %v is out of place in %T at %v", source.Text, child, child.Pos(), n, span)
		}
		end = child.Pos().End
	})
}

// checkReparse requires that an expression's text, in parentheses, is read as the same expression.
func checkReparse(t *testing.T, source *syntax.Source, x syntax.Expr) {
	t.Helper()
	if !standsAlone(source, x) {
		return
	}
	text := "SELECT f(0, " + source.Slice(x.Pos()) + ")"
	mode := source.Mode
	mode.QuestionMarks = len(source.Params) > 0 && source.Text[source.Params[0].Start] == '?'
	again, err := parse(mode, text)
	if err != nil {
		t.Fatalf("%q: its part %q: %v", source.Text, text, err)
	}
	args := again.(*syntax.Query).Body.(*syntax.Select).Items[0].Expr.(*syntax.Call).Args
	if len(args) != 2 || !slices.Equal(outline(args[1]), outline(x)) {
		t.Fatalf("%q: its part %q is read otherwise", source.Text, text)
	}
}

// standsAlone rules out the expressions that only their clause gives a meaning.
func standsAlone(source *syntax.Source, x syntax.Expr) bool {
	if x.Pos().Empty() {
		return false
	}
	first := strings.ToUpper(source.Slice(source.TokensIn(x.Pos())[0].Span))
	alone := true
	switch x := x.(type) {
	case *syntax.Star, *syntax.Column:
		return false // a target column may be a word that starts an expression
	case *syntax.Row:
		alone = len(x.Items) > 1 && first == "("
	case *syntax.Array:
		alone = first != "["
	case *syntax.Subquery:
		alone = x.Span != x.Query.Span
	case *syntax.Other:
		alone = first != "[" && first != "." && slices.Contains([]string{"SUBSCRIPT", "FIELD SELECTION", "MATCH AGAINST"}, x.What)
	case *syntax.Binary:
		alone = x.Op != "AT TIME ZONE" || source.Mode.Engine == postgres.Engine
	}
	syntax.Walk(x, func(n syntax.Node) bool {
		if call, ok := n.(*syntax.Call); ok && call.Func == "values" {
			alone = false
		}
		return alone
	})
	return alone
}

func outline(root syntax.Node) (nodes []string) {
	syntax.Walk(root, func(n syntax.Node) bool {
		nodes = append(nodes, reflect.TypeOf(n).String())
		return true
	})
	return nodes
}

func parse(mode syntax.Mode, text string) (syntax.Statement, error) {
	source, err := syntax.Lex(mode, text)
	if err != nil {
		return nil, err
	}
	return source.Parse()
}
