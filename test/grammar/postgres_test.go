package grammar

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/sqlc-dev/oliphant"
	pg "github.com/sqlc-dev/oliphant/ast"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

type postgres struct{}

func (postgres) mode() syntax.Mode { return syntax.Mode{Engine: sqltype.Postgres, Version: 180000} }

func (postgres) leaf(name string, offset int) label {
	return label{leaf: fmt.Sprint(name, "@", offset)}
}

func (o postgres) read(text string) (*reading, bool) {
	tree, err := oliphant.Parse(text)
	if err != nil || len(tree.Stmts) != 1 {
		return nil, false
	}
	root := tree.Stmts[0].Stmt
	if explain := root.GetExplainStmt(); explain != nil {
		root = explain.Query
	}
	r := &reading{}
	switch n := root.Node.(type) {
	case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt:
		r.whole = true
	case *pg.Node_CreateStmt, *pg.Node_CreateTableAsStmt, *pg.Node_ViewStmt, *pg.Node_IndexStmt, *pg.Node_TruncateStmt:
	case *pg.Node_AlterTableStmt:
		if n.AlterTableStmt.Objtype != pg.ObjectType_OBJECT_TABLE {
			return nil, true
		}
	case *pg.Node_DropStmt:
		if n.DropStmt.RemoveType != pg.ObjectType_OBJECT_TABLE {
			return nil, true
		}
		for _, object := range n.DropStmt.Objects {
			r.table(postgresNames(object.GetList().Items)...)
		}
	default:
		return nil, true
	}
	r.collect(reflect.ValueOf(root), "", func(node any) label { return o.describe(r, node) })
	return r, true
}

func postgresNames(nodes []*pg.Node) (names []string) {
	for _, node := range nodes {
		names = append(names, node.GetString_().GetSval())
	}
	return names
}

func (o postgres) describe(r *reading, node any) label {
	switch n := node.(type) {
	case *pg.Node, *pg.Node_BoolExpr: // wrappers
		return label{paren: true}
	case *pg.RangeVar:
		r.table(n.Catalogname, n.Schemaname, n.Relname)
	case *pg.LockingClause, *pg.TypeName:
		return label{skip: true}
	case *pg.ColumnRef:
		if n.Fields[len(n.Fields)-1].GetAStar() == nil {
			return o.leaf(dotted(postgresNames(n.Fields)), int(n.Location))
		}
	case *pg.IndexElem:
		return label{skip: true}
	case *pg.MultiAssignRef: // (a, b) = x repeats x for each column
		return label{skip: n.Colno > 1}
	case *pg.ParamRef:
		return o.leaf("?", int(n.Location))
	case *pg.SelectStmt:
		for _, item := range n.TargetList {
			if target := item.GetResTarget(); target.Location >= 0 {
				r.add("item %d %q", target.Location, target.Name)
			}
		}
		if n.Op != pg.SetOperation_SETOP_NONE {
			operator := fmt.Sprint(strings.TrimPrefix(n.Op.String(), "SETOP_"), n.All)
			operands := []*pg.SelectStmt{n.Larg, n.Rarg}
			n.Larg, n.Rarg = nil, nil
			return label{operator: operator, operands: operands}
		}
	case *pg.JoinExpr:
		return label{operator: strings.ToLower(strings.TrimPrefix(n.Jointype.String(), "JOIN_"))}
	default:
		return postgresOperator(node)
	}
	return label{}
}

func postgresOperator(node any) label {
	switch n := node.(type) {
	case *pg.BoolExpr:
		x := n.Args[0]
		at := max(x.GetSubLink().GetLocation(), x.GetJsonIsPredicate().GetLocation(), x.GetFuncCall().GetLocation(), x.GetXmlExpr().GetLocation())
		if n.Boolop == pg.BoolExprType_NOT_EXPR && at == n.Location {
			return label{} // the NOT within NOT IN (query), IS NOT JSON and the like
		}
		return label{operator: strings.TrimSuffix(n.Boolop.String(), "_EXPR")}
	case *pg.NullTest:
		return nullTest(n.Nulltesttype == pg.NullTestType_IS_NOT_NULL)
	case *pg.BooleanTest, *pg.CollateClause, *pg.JsonIsPredicate:
		return label{operator: "op"}
	case *pg.XmlExpr:
		if n.Op == pg.XmlExprOp_IS_DOCUMENT {
			return label{operator: "op"}
		}
	case *pg.FuncCall:
		name := dotted(postgresNames(n.Funcname))
		if n.Funcformat == pg.CoercionForm_COERCE_SQL_SYNTAX && strings.Contains("pg_catalog.timezone pg_catalog.overlaps pg_catalog.is_normalized", name) {
			return label{operator: "op"}
		}
	case *pg.SubLink:
		if n.SubLinkType == pg.SubLinkType_ANY_SUBLINK || n.SubLinkType == pg.SubLinkType_ALL_SUBLINK {
			return label{operator: "quantified"}
		}
	case *pg.A_Expr:
		return postgresExpr(n)
	}
	return label{}
}

func postgresExpr(n *pg.A_Expr) label {
	name := strings.Join(postgresNames(n.Name), ".")
	switch n.Kind {
	case pg.A_Expr_Kind_AEXPR_OP:
		return label{operator: operatorClass(name)}
	case pg.A_Expr_Kind_AEXPR_IN:
		return negated(name == "<>", "IN")
	case pg.A_Expr_Kind_AEXPR_OP_ANY, pg.A_Expr_Kind_AEXPR_OP_ALL:
		return label{operator: "quantified"}
	case pg.A_Expr_Kind_AEXPR_NULLIF:
		return label{}
	}
	if strings.Contains(name, "BETWEEN") {
		return negated(strings.HasPrefix(name, "NOT"), "BETWEEN")
	}
	return label{operator: "op"}
}

func (postgres) adapt(r *reading, _ *syntax.Source, node any) (label, bool) {
	switch n := node.(type) {
	case *syntax.Select:
		for _, item := range n.Items {
			r.add("item %d %q", item.Start, item.Alias.Name)
		}
	case *syntax.In:
		return label{operator: "quantified"}, n.Query != nil
	case *syntax.SetOp:
		return label{operator: fmt.Sprint(n.Op, n.All)}, true
	case *syntax.Join:
		return label{operator: joinKinds[n.Kind]}, true
	case *syntax.Assignment:
		n.Columns = nil // the oracle's targets are not column references
	case *syntax.Upsert:
		n.Target = nil
	}
	return label{}, false
}
