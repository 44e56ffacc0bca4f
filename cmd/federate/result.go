package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// result is a query's whole answer.
type result struct {
	columns []string
	rows    [][]any
}

func fetch(ctx context.Context, db *sql.DB, query string) (result, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return result{}, err
	}
	defer rows.Close()
	var r result
	if r.columns, err = rows.Columns(); err != nil {
		return result{}, err
	}
	dest := make([]any, len(r.columns))
	for rows.Next() {
		row := make([]any, len(dest))
		for i := range row {
			dest[i] = &row[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return result{}, err
		}
		r.rows = append(r.rows, row)
	}
	return r, rows.Err()
}

// table draws the result as psql does, with numbers to the right.
func (r result) table() string {
	w := table.NewWriter()
	w.Style().Options.DrawBorder = false
	w.Style().Format.Header = text.FormatDefault
	w.SuppressTrailingSpaces()

	header := make(table.Row, len(r.columns))
	configs := make([]table.ColumnConfig, len(r.columns))
	for i, name := range r.columns {
		header[i], configs[i].Number = name, i+1
	}
	w.AppendHeader(header)
	for _, row := range r.rows {
		cells := make(table.Row, len(row))
		for i, v := range row {
			cells[i] = cell(v)
			switch v.(type) {
			case int64, float64:
				configs[i].Align = text.AlignRight
			}
		}
		w.AppendRow(cells)
	}
	w.SetColumnConfigs(configs)
	return w.Render()
}

func cell(v any) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case []byte:
		return string(v)
	case float64:
		return strconv.FormatFloat(v, 'g', 15, 64) // the digits that a double always keeps
	case time.Time:
		return v.Format("2006-01-02 15:04:05.999999999")
	default:
		return fmt.Sprint(v)
	}
}
