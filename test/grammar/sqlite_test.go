package grammar

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	lite "github.com/sqlc-dev/meyer/ast"
	"github.com/sqlc-dev/meyer/parser"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

type sqlite struct{}

func (sqlite) mode() syntax.Mode { return syntax.Mode{Engine: sqltype.SQLite} }

func (sqlite) leaf(name string, offset int) label {
	return label{leaf: fmt.Sprint(name, "@", offset)}
}

func (o sqlite) read(text string) (*reading, bool) {
	statements, err := parser.ParseString(text)
	if err != nil || len(statements) != 1 {
		return nil, false
	}
	root := statements[0]
	if explain, ok := root.(*lite.ExplainStmt); ok {
		root = explain.Stmt
	}
	r := &reading{}
	switch root.(type) {
	case *lite.SelectStmt, *lite.InsertStmt, *lite.UpdateStmt, *lite.DeleteStmt:
		r.whole = true
	case *lite.CreateTableStmt, *lite.CreateViewStmt, *lite.CreateIndexStmt, *lite.CreateTriggerStmt, *lite.AlterTableStmt,
		*lite.DropTableStmt, *lite.DropViewStmt, *lite.CreateVirtualTableStmt:
	default:
		return nil, true
	}
	r.collect(reflect.ValueOf(root), "", func(node any) label { return o.describe(r, node) })
	return r, true
}

func sqliteNames(idents ...*lite.Ident) (names []string) {
	for _, ident := range idents {
		if ident != nil {
			names = append(names, ident.Name)
		}
	}
	return names
}

// sqliteTruth reports whether x is TRUE or FALSE, which SQLite's grammar leaves as names.
func sqliteTruth(x lite.Expr) bool {
	ident, ok := x.(*lite.Ident)
	return ok && (strings.EqualFold(ident.Raw, "true") || strings.EqualFold(ident.Raw, "false"))
}

func (o sqlite) describe(r *reading, node any) label {
	o.markColumns(node)
	switch n := node.(type) {
	case *lite.QualifiedName:
		r.table(sqliteNames(n.Schema, n.Name)...)
	case *lite.CreateIndexStmt:
		r.table(n.Table.Name)
		return label{skip: true}
	case *lite.CreateTriggerStmt:
		r.table(sqliteNames(n.Table.Schema, n.Table.Name)...)
		return label{skip: true}
	case *lite.AlterTableStmt:
		if n.NewName != nil && n.Column == nil {
			r.table(n.NewName.Name)
		}
	case *lite.ColumnConstraint: // SQLite rejects a subquery in a constraint, but only after parsing
		n.Expr = nil
	case *lite.TableConstraint:
		n.Expr = nil
	case *lite.ForeignKeyClause:
		r.table(n.Table.Name)
	case *lite.QualifiedRef:
		r.add("span %d-%d", n.Pos(), n.End())
		return o.leaf(dotted(sqliteNames(n.Parts...)), n.Pos())
	case *lite.BindParam:
		r.add("span %d-%d", n.Pos(), n.End())
		r.add("argument %d", n.Number)
		return o.leaf("?", n.Pos())
	case *lite.ResultColumn:
		r.add("item %d-%d %q", n.Pos(), n.End(), strings.Join(sqliteNames(n.Alias), ""))
	case *lite.BinaryExpr, *lite.UnaryExpr, *lite.LikeExpr, *lite.IsExpr, *lite.NullCheckExpr, *lite.BetweenExpr, *lite.InExpr,
		*lite.CollateExpr, *lite.ParenExpr, *lite.CaseExpr, *lite.CastExpr, *lite.ExistsExpr:
		if paren, ok := n.(*lite.ParenExpr); ok && holdsOnlyQuery(paren) {
			return label{paren: true}
		}
		r.add("span %d-%d", n.(lite.Node).Pos(), n.(lite.Node).End())
		return sqliteOperator(n)
	}
	return label{}
}

// holdsOnlyQuery reports whether the parentheses are extra ones around a subquery, which we count as its own.
func holdsOnlyQuery(paren *lite.ParenExpr) bool {
	if inner, ok := paren.X.(*lite.ParenExpr); ok {
		return holdsOnlyQuery(inner)
	}
	_, ok := paren.X.(*lite.SubqueryExpr)
	return ok
}

// markColumns wraps the bare names among a node's expressions, since meyer has one type for them and all other names.
func (sqlite) markColumns(node any) {
	var mark func(v reflect.Value)
	mark = func(v reflect.Value) {
		if v.Kind() == reflect.Slice {
			for i := range v.Len() {
				mark(v.Index(i))
			}
		} else if ident, ok := v.Interface().(*lite.Ident); ok && v.Kind() == reflect.Interface && !sqliteTruth(ident) {
			v.Set(reflect.ValueOf(&lite.QualifiedRef{Span: ident.Span, Parts: []*lite.Ident{ident}}))
		}
	}
	v := reflect.ValueOf(node).Elem()
	for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if v.Type().Field(i).IsExported() {
			mark(v.Field(i))
		}
	}
}

func sqliteOperator(node any) label {
	switch n := node.(type) {
	case *lite.ParenExpr:
		return label{paren: true}
	case *lite.BinaryExpr:
		return label{operator: operatorClass(n.Op.String())}
	case *lite.UnaryExpr:
		return label{operator: operatorClass(n.Op.String())}
	case *lite.NullCheckExpr:
		return nullTest(n.Test != lite.TestIsNull)
	case *lite.IsExpr:
		if null, ok := n.Y.(*lite.Literal); ok && null.Kind == lite.LitNull && !n.Distinct {
			return nullTest(n.Not)
		}
	case *lite.BetweenExpr:
		return negated(n.Not, "BETWEEN")
	case *lite.InExpr:
		return negated(n.Not, "IN")
	case *lite.CaseExpr, *lite.CastExpr, *lite.ExistsExpr:
		return label{}
	}
	return label{operator: "op"}
}

func (sqlite) adapt(r *reading, _ *syntax.Source, node any) (label, bool) {
	switch n := node.(type) {
	case *syntax.TableFunc: // SQLite's table functions are virtual tables
		r.tables(n.Calls[0].Name)
	case *syntax.SelectItem:
		r.add("item %d-%d %q", n.Start, n.End, n.Alias.Name)
	case *syntax.Assignment:
		n.Columns = nil // the oracle's targets are not column references
	case *syntax.Param:
		r.add("span %d-%d", n.Start, n.End)
		r.add("argument %d", n.Index+1)
	case *syntax.Logic: // the oracle nests a chain to the left
		for _, term := range n.Terms[1:] {
			r.add("span %d-%d", n.Start, term.Pos().End)
		}
	case *syntax.Subquery:
		if n.Kind == syntax.ExistsSubquery {
			r.add("span %d-%d", n.Start, n.End)
		}
	case *syntax.Column, *syntax.Binary, *syntax.Unary, *syntax.Between, *syntax.In, *syntax.Collate, *syntax.Paren,
		*syntax.Case, *syntax.Cast:
		r.add("span %d-%d", n.(syntax.Node).Pos().Start, n.(syntax.Node).Pos().End)
	}
	return label{}, false
}

// splitSQLite cuts a script where the oracle does, and requires Split to agree.
func splitSQLite(t *testing.T, script string) (texts []string) {
	statements, err := parser.ParseString(script)
	if err != nil {
		return nil
	}
	var starts, ourStarts []int
	for _, s := range statements {
		texts, starts = append(texts, script[s.Pos():s.End()]), append(starts, s.Pos())
	}
	if source, err := syntax.Lex(sqlite{}.mode(), script); err == nil {
		for _, span := range source.Split() {
			ourStarts = append(ourStarts, span.Start)
		}
		if !slices.Equal(starts, ourStarts) {
			t.Errorf("%.500q: statements start at %v, want %v", script, ourStarts, starts)
		}
	}
	return texts
}
