// Package tpch holds a workload derived from the Transaction Processing Performance Council's TPC-H: its eight tables,
// a generator that follows the specification's distributions, and its 22 queries in PostgreSQL's dialect.
//
// The rows are not those of the council's dbgen, and comments come from a smaller vocabulary than its grammar,
// so answers and times cannot be compared with published TPC-H results.
package tpch

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// Row holds an int or a string for each column. Dates and amounts are strings.
type Row []any

// Table is one table's definition and rows.
type Table struct {
	Name     string
	ShardKey string // its first column; empty for a replicated table
	Rows     iter.Seq[Row]

	columns    string
	primaryKey string
	indexes    []string // on foreign keys
}

// Placement returns the DSN options for members that were loaded with Share.
func Placement(tables []Table) string {
	var sharded, replicated []string
	for _, t := range tables {
		if t.ShardKey == "" {
			replicated = append(replicated, t.Name)
		} else {
			sharded = append(sharded, t.Name+":"+t.ShardKey+":mod")
		}
	}
	return "shardKey=" + strings.Join(sharded, ";") + ",replicated=" + strings.Join(replicated, ";")
}

// Share returns the table with the rows that belong to one of several members.
func (t Table) Share(member, members int) Table {
	if t.ShardKey == "" {
		return t
	}
	all := t.Rows
	t.Rows = func(yield func(Row) bool) {
		for row := range all {
			if row[0].(int)%members == member && !yield(row) {
				return
			}
		}
	}
	return t
}

// Load creates, fills, indexes and analyzes the table in a PostgreSQL database opened with lib/pq.
func (t Table) Load(ctx context.Context, db *sql.DB) error {
	if err := t.create(ctx, db); err != nil {
		return fmt.Errorf("fill %s: %w", t.Name, err)
	}
	statements := []string{fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", t.Name, t.primaryKey)}
	for _, columns := range t.indexes {
		statements = append(statements, fmt.Sprintf("CREATE INDEX ON %s (%s)", t.Name, columns))
	}
	for _, statement := range append(statements, "VACUUM ANALYZE "+t.Name) {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

func (t Table) create(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	columns := strings.ReplaceAll(t.columns, ", ", " NOT NULL, ") + " NOT NULL"
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", t.Name, columns)); err != nil {
		return err
	}
	stream, err := tx.PrepareContext(ctx, "COPY "+t.Name+" FROM STDIN")
	if err != nil {
		return err
	}
	defer stream.Close()
	for row := range t.Rows {
		if _, err := stream.Exec(row...); err != nil {
			return err
		}
	}
	if _, err := stream.Exec(); err != nil { // ends the COPY
		return err
	}
	return tx.Commit()
}

//go:embed queries.sql
var queries string

// Queries returns the 22 queries in order, for data of the given scale.
func Queries(scale float64) []string {
	text := strings.ReplaceAll(queries, ":fraction", strconv.FormatFloat(0.0001/scale, 'f', 10, 64))
	return strings.Split(strings.TrimSuffix(text, ";\n"), ";\n\n")
}
