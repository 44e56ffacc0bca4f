package grammar

import (
	"reflect"

	"github.com/federate/federate/internal/syntax"
)

// An oracle is another parser for one dialect.
type oracle interface {
	mode() syntax.Mode
	// read returns false unless the text is one valid statement. The reading is nil for a kind that is not compared.
	read(text string) (*reading, bool)
	// adapt labels those of our nodes that the oracle represents in its own way, and records the spans that it knows.
	adapt(r *reading, source *syntax.Source, node any) (label, bool)
	// leaf identifies a column or placeholder as well as the oracle can.
	leaf(name string, offset int) label
}

func parse(mode syntax.Mode, text string) (*syntax.Source, syntax.Statement, error) {
	source, err := syntax.Lex(mode, text)
	if err != nil {
		return nil, nil, err
	}
	tree, err := source.Parse()
	return source, tree, err
}

func readOurs(o oracle, text string) (*reading, error) {
	source, tree, err := parse(o.mode(), text)
	if err != nil {
		return nil, err
	}
	for explain, ok := tree.(*syntax.Explain); ok; explain, ok = tree.(*syntax.Explain) {
		tree = explain.Body
	}
	r := &reading{}
	switch tree.(type) {
	case *syntax.Query, *syntax.Insert, *syntax.Update, *syntax.Delete:
		r.whole = true
	}
	r.collect(reflect.ValueOf(tree), "", func(node any) label {
		if l, ok := o.adapt(r, source, node); ok {
			return l
		}
		return describeOurs(o, r, node)
	})
	return r, nil
}

func parts(name syntax.Name) (names []string) {
	for _, part := range name.Parts {
		names = append(names, part.Name)
	}
	return names
}

func (r *reading) tables(names ...syntax.Name) {
	for _, name := range names {
		if len(name.Parts) > 0 {
			r.table(parts(name)...)
		}
	}
}

func describeOurs(o oracle, r *reading, node any) label {
	switch n := node.(type) {
	case *syntax.Column:
		return o.leaf(dotted(parts(n.Name)), n.Start)
	case *syntax.Param:
		return o.leaf("?", n.Start)
	case *syntax.Paren:
		return label{paren: true}
	case *syntax.Logic:
		return label{operator: n.Op}
	case *syntax.Binary:
		return label{operator: operatorClass(n.Op)}
	case *syntax.Unary:
		return label{operator: operatorClass(n.Op)}
	case *syntax.Collate:
		return label{operator: "op"}
	case *syntax.Between:
		return negated(n.Not, "BETWEEN")
	case *syntax.In:
		return negated(n.Not, "IN")
	case *syntax.Quantified:
		return label{operator: "quantified"}
	case *syntax.TableName:
		r.tables(n.Name)
	case *syntax.Name: // the table of INTO or of an index, or a sequence
		r.tables(*n)
	case *syntax.KeyDef:
		r.tables(n.Parent)
	case *syntax.Definition:
		switch n.Object {
		case "TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE":
			r.tables(n.Names...)
		}
		r.tables(n.Related...)
		r.tables(n.NewNames...)
	}
	return label{}
}

var joinKinds = [...]string{syntax.InnerJoin: "inner", syntax.LeftJoin: "left", syntax.RightJoin: "right", syntax.FullJoin: "full"}
