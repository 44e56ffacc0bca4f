package difftest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/federate/federate/internal/api"
)

// statementTimeout turns a hang into a failure that names its statement.
const statementTimeout = 2 * time.Minute

// Outcome is what one side made of a statement.
type Outcome struct {
	Columns  []string
	Types    []string // database type names
	Rows     [][]any
	Affected int64
	Err      error
}

// Refused reports whether the federation declined the statement.
func (o Outcome) Refused() bool {
	return errors.Is(o.Err, api.ErrUnsupported) || errors.Is(o.Err, api.ErrNotAtomic)
}

func run(conn *sql.Conn, query bool, text string, args []any) Outcome {
	return runContext(context.Background(), conn, query, text, args)
}

func runContext(ctx context.Context, conn *sql.Conn, query bool, text string, args []any) (o Outcome) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	if query {
		o.Err = o.query(ctx, conn, text, args)
		return o
	}
	result, err := conn.ExecContext(ctx, text, args...)
	if err != nil {
		return Outcome{Err: err}
	}
	if o.Affected, err = result.RowsAffected(); err != nil {
		o.Affected = -1 // as for an empty statement, which is no failure
	}
	return o
}

func (o *Outcome) query(ctx context.Context, conn *sql.Conn, text string, args []any) error {
	rows, err := conn.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if o.Columns, err = rows.Columns(); err != nil {
		return err
	}
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	for _, t := range types {
		o.Types = append(o.Types, t.DatabaseTypeName())
	}
	dest := make([]any, len(o.Columns))
	for rows.Next() {
		row := make([]any, len(dest))
		for i := range row {
			dest[i] = &row[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		o.Rows = append(o.Rows, row)
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return rows.Close()
}

// engineCode gives the Go type and code of an engine's own, unwrapped error, and "" for any other.
// It reads fields by name because sqlite3.Error does not exist without cgo.
func engineCode(err error) string {
	field, ok := map[string]string{
		"*pq.Error": "Code", "*mysql.MySQLError": "Number", "sqlite3.Error": "ExtendedCode",
	}[fmt.Sprintf("%T", err)]
	if !ok {
		return ""
	}
	return fmt.Sprintf("%T %#v", err, reflect.Indirect(reflect.ValueOf(err)).FieldByName(field))
}

func describe(err error) string {
	if err == nil {
		return "no error"
	}
	if code := engineCode(err); code != "" {
		return fmt.Sprintf("%s: %v", code, err)
	}
	return fmt.Sprintf("%T: %v", err, err)
}
