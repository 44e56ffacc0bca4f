package grammar

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A reading is what one parser made of a statement, in terms that all the parsers share.
type reading struct {
	// whole marks a query or a write, of which every token is read. Of other statements only tables are compared.
	whole bool
	facts []string
}

func (r *reading) add(format string, args ...any) {
	r.facts = append(r.facts, fmt.Sprintf(format, args...))
}

func (r *reading) table(parts ...string) {
	r.add("table %s", dotted(parts))
}

func dotted(parts []string) string {
	return strings.ToLower(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "."))
}

// A label says what a node is. The zero label marks a node that only holds others.
type label struct {
	// leaf identifies a column or placeholder.
	leaf string
	// operator is a name from operatorClass.
	operator string
	// operands, if set, holds the operator's operands, and the node itself only the clauses around them.
	operands any
	// paren marks parentheses, which some trees drop. skip hides the node's children.
	paren, skip bool
}

// collect walks any parser's tree by reflection, so no visitor can leave a clause out.
// For each operator it records the leaves below it, which pins how the operators bind.
func (r *reading) collect(v reflect.Value, parent string, describe func(any) label) (leaves []string) {
	switch v.Kind() {
	case reflect.Interface:
		return r.collect(v.Elem(), parent, describe)
	case reflect.Slice:
		for i := range v.Len() {
			leaves = append(leaves, r.collect(v.Index(i), parent, describe)...)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				leaves = append(leaves, r.collect(v.Field(i), parent, describe)...)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			return r.collectNode(v, parent, describe)
		}
	default:
	}
	return leaves
}

func (r *reading) collectNode(v reflect.Value, parent string, describe func(any) label) []string {
	l := describe(v.Interface())
	switch {
	case l.leaf != "":
		r.add("leaf %s", l.leaf)
		return []string{l.leaf}
	case l.skip:
		return nil
	case l.paren:
		return r.collect(v.Elem(), parent, describe)
	}
	var around []string
	if v = v.Elem(); l.operands != nil {
		around, v = r.collect(v, "", describe), reflect.ValueOf(l.operands)
	}
	leaves := r.collect(v, l.operator, describe)
	continuesChain := l.operator == parent && (parent == "AND" || parent == "OR")
	if l.operator != "" && len(leaves) > 0 && !continuesChain {
		slices.Sort(leaves)
		r.add("%s %v", l.operator, leaves)
	}
	return append(leaves, around...)
}

// operatorClass keeps apart the operators that routing reasons about, and calls the rest "op".
func operatorClass(op string) string {
	switch op = strings.ToUpper(op); op {
	case "!=":
		return "<>"
	case "AND", "OR", "XOR", "NOT", "=", "<>", "<", "<=", ">", ">=", "<=>", "IS NULL", "IS NOT NULL", "+", "-", "*", "/":
		return op
	}
	return "op"
}

func negated(not bool, operator string) label {
	if not {
		operator = "NOT " + operator
	}
	return label{operator: operator}
}

func nullTest(not bool) label {
	if not {
		return label{operator: "IS NOT NULL"}
	}
	return label{operator: "IS NULL"}
}

// difference returns the facts of a that b lacks, counting repeats.
func difference(a, b []string) (only []string) {
	counts := map[string]int{}
	for _, fact := range b {
		counts[fact]++
	}
	for _, fact := range a {
		if counts[fact]--; counts[fact] < 0 {
			only = append(only, fact)
		}
	}
	return only
}
