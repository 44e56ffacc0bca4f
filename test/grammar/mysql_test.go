package grammar

import (
	"reflect"
	"strings"

	my "github.com/sqlc-dev/marino/ast"
	"github.com/sqlc-dev/marino/opcode"
	"github.com/sqlc-dev/marino/parser"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

type mysql struct{}

func (mysql) mode() syntax.Mode { return syntax.Mode{Engine: sqltype.MySQL} }

// leaf leaves out the offset, which marino has for only some columns.
func (mysql) leaf(name string, _ int) label { return label{leaf: name} }

func (o mysql) read(text string) (*reading, bool) {
	root, err := parser.New().ParseOneStmt(text, "", "")
	if err != nil {
		return nil, false
	}
	r := &reading{}
	switch root.(type) {
	case *my.SelectStmt, *my.SetOprStmt, *my.InsertStmt, *my.UpdateStmt, *my.DeleteStmt:
		r.whole = true
	case *my.CreateTableStmt, *my.CreateViewStmt, *my.CreateIndexStmt, *my.DropIndexStmt, *my.DropTableStmt,
		*my.AlterTableStmt, *my.TruncateTableStmt:
	default:
		return nil, false // most of the rest is TiDB's own
	}
	seen := map[any]bool{} // a WITH clause hangs from several nodes
	r.collect(reflect.ValueOf(root), "", func(node any) label {
		if _, ok := node.(*my.WithClause); ok && seen[node] {
			return label{skip: true}
		}
		seen[node] = true
		return o.describe(r, node)
	})
	return r, true
}

func (o mysql) describe(r *reading, node any) label {
	switch n := node.(type) {
	case *my.TableName:
		r.table(n.Schema.O, n.Name.O)
	case *my.SelectLockInfo, *my.DeleteTableList, *my.TableOptimizerHint:
		return label{skip: true}
	case *my.Join:
		n.Using = nil
	case *my.InsertStmt:
		if !n.Setlist {
			n.Columns = nil
		}
	case *my.ColumnName:
		return o.leaf(dotted([]string{n.Schema.O, n.Table.O, n.Name.O}), 0)
	case my.ParamMarkerExpr:
		return o.leaf("?", 0)
	case *my.SelectField:
		if n.WildCard == nil {
			r.add("item %d %q", n.Offset, n.AsName.O)
		}
	default:
		return mysqlOperator(node)
	}
	return label{}
}

func mysqlOperator(node any) label {
	spell := func(op opcode.Op) label {
		var b strings.Builder
		op.Format(&b)
		if op == opcode.Not2 {
			return label{operator: "NOT"}
		}
		return label{operator: operatorClass(strings.TrimSpace(b.String()))}
	}
	switch n := node.(type) {
	case *my.ParenthesesExpr:
		return label{paren: true}
	case *my.BinaryOperationExpr:
		return spell(n.Op)
	case *my.UnaryOperationExpr:
		return spell(n.Op)
	case *my.IsNullExpr:
		return nullTest(n.Not)
	case *my.BetweenExpr:
		return negated(n.Not, "BETWEEN")
	case *my.PatternInExpr:
		return negated(n.Not, "IN")
	case *my.CompareSubqueryExpr:
		return label{operator: "quantified"}
	case *my.ExistsSubqueryExpr:
		if n.Not {
			return label{operator: "NOT"}
		}
	case *my.IsTruthExpr, *my.PatternLikeOrIlikeExpr, *my.PatternRegexpExpr, *my.SetCollationExpr:
		return label{operator: "op"}
	}
	return label{}
}

func (mysql) adapt(r *reading, _ *syntax.Source, node any) (label, bool) {
	switch n := node.(type) {
	case *syntax.SelectItem:
		if _, star := n.Expr.(*syntax.Star); !star {
			r.add("item %d %q", n.Start, n.Alias.Name)
		}
	case *syntax.Unary: // to the oracle, these and the next are calls
		return label{}, n.Op == "BINARY"
	case *syntax.Binary:
		if n.Op == "SOUNDS LIKE" {
			return label{operator: "="}, true
		}
		return label{}, n.Op == "->" || n.Op == "->>" || n.Op == ":=" || n.Op == "MEMBER OF" || isInterval(n.Left) || isInterval(n.Right)
	}
	return label{}, false
}

func isInterval(x syntax.Expr) bool {
	other, ok := x.(*syntax.Other)
	return ok && other.What == "INTERVAL"
}
