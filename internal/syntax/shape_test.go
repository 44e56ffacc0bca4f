package syntax_test

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/syntax"
)

// shape prints a tree on one line. Common expressions have short forms. The rest is printed by reflection as
// Type{Field:value}, without zero fields, so that a new field shows up without a change here.
type shape struct{ text string }

func (s shape) of(v any) string {
	switch n := v.(type) {
	case syntax.Span:
		return "«" + s.text[n.Start:n.End] + "»"
	case syntax.Ident:
		if n.Quoted {
			return "`" + n.Name + "`"
		}
		return n.Name
	case syntax.Name:
		return s.join(n.Parts, ".")
	case *syntax.Column:
		return s.of(n.Name)
	case *syntax.Star:
		return strings.TrimPrefix(s.of(n.Table)+".*", ".")
	case *syntax.Param:
		return "?" + strconv.Itoa(n.Index) + n.Name
	case *syntax.Literal:
		return literalShape(n)
	case *syntax.Logic:
		return "(" + s.join(n.Terms, " "+n.Op+" ") + ")"
	case *syntax.Unary:
		return "(" + n.Op + " " + s.of(n.X) + ")"
	case *syntax.Binary:
		if n.Escape == nil {
			return "(" + s.of(n.Left) + " " + n.Op + " " + s.of(n.Right) + ")"
		}
	case syntax.JoinKind:
		return [...]string{"inner", "left", "right", "full"}[n]
	case syntax.KeyKind:
		return [...]string{"primary", "unique", "foreign", "index", "other"}[n]
	case syntax.Nulls:
		return [...]string{"default", "first", "last"}[n]
	case syntax.SubqueryKind:
		return [...]string{"scalar", "exists", "array"}[n]
	case syntax.TxAction:
		return [...]string{"begin", "commit", "rollback", "savepoint", "release", "rollback-to", "set", "two-phase"}[n]
	}
	return s.reflected(reflect.ValueOf(v))
}

func literalShape(l *syntax.Literal) string {
	switch l.Kind {
	case syntax.NullLiteral:
		return "NULL"
	case syntax.StringLiteral:
		return strconv.Quote(l.Value)
	case syntax.BytesLiteral:
		return fmt.Sprintf("bytes:%x", l.Value)
	case syntax.OtherLiteral:
		return "other:" + l.Value
	default:
		return l.Value
	}
}

func (s shape) join(slice any, separator string) string {
	v := reflect.ValueOf(slice)
	parts := make([]string, v.Len())
	for i := range parts {
		parts[i] = s.of(v.Index(i).Interface())
	}
	return strings.Join(parts, separator)
}

// transparent holds the types that are printed as their one field when no other is set.
var transparent = map[string]bool{"Query": true, "SelectItem": true, "OrderItem": true, "TableName": true, "Alias": true}

func (s shape) reflected(v reflect.Value) string {
	switch v.Kind() {
	case reflect.Invalid:
		return "nil"
	case reflect.Pointer:
		return s.of(v.Elem().Interface())
	case reflect.Slice:
		return "[" + s.join(v.Interface(), ", ") + "]"
	case reflect.Struct:
		return s.fields(v)
	default:
		return fmt.Sprint(v.Interface())
	}
}

func (s shape) fields(v reflect.Value) string {
	var fields []string
	var value string
	for i := range v.NumField() {
		field := v.Type().Field(i)
		if field.Anonymous || v.Field(i).IsZero() {
			continue
		}
		if call, ok := v.Interface().(syntax.Call); ok && field.Name == "Name" && len(call.Name.Parts) == 1 {
			continue
		}
		if value = s.of(v.Field(i).Interface()); field.Type.Kind() == reflect.Bool {
			fields = append(fields, field.Name)
		} else {
			fields = append(fields, field.Name+":"+value)
		}
	}
	if len(fields) == 1 && transparent[v.Type().Name()] {
		return value
	}
	return v.Type().Name() + "{" + strings.Join(fields, " ") + "}"
}
