package translate_test

import (
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/translate"
)

// FuzzArgument gives any text to the readers of numbers, times, patterns and arrays. It must never become SQL.
func FuzzArgument(f *testing.F) {
	for _, seed := range []string{"1.5e3", "2024-02-29T10:00:00.5+02:00", `a\%_`, `{1,"b",NULL}`, "'; DROP TABLE t; --"} {
		f.Add(seed)
	}
	source, err := syntax.Lex(syntax.Mode{Engine: sqltype.Postgres}, "SELECT 1 WHERE c = $1 OR c < $2 OR c LIKE $3 OR c = ANY ($4)")
	if err != nil {
		f.Fatal(err)
	}
	tree, err := source.Parse()
	if err != nil {
		f.Fatal(err)
	}
	where := tree.(*syntax.Query).Body.(*syntax.Select).Where
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"s:DECIMAL(9,2)", "s:DATETIME", "s:TEXT", "m:int", "m:decimal(9,2)", "m:date", "m:text"} {
			actual := declared(name)
			logical, err := translate.Unify(sqltype.Postgres, sqltype.Collation{}, []sqltype.Type{actual})
			check(t, err)
			printer := translate.Printer{
				Source: source, To: dialect.For(actual.Engine),
				Column: func(*syntax.Column) (translate.Column, bool) {
					return translate.Column{SQL: "c", Logical: logical, Actual: actual}, true
				},
				Arg: func(*syntax.Param) driver.Value { return text },
			}
			if condition, _ := printer.Condition(where); strings.ContainsAny(condition.String(), `;"\#`) {
				t.Errorf("%q reached the text of %s", text, condition)
			}
			convert, err := translate.Converter(actual, logical)
			check(t, err)
			if v, err := convert(text); err == nil && v == nil {
				t.Errorf("%q became NULL as %s", text, name)
			}
		}
	})
}
