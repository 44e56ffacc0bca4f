package shop

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

// Dialect is an engine's SQL, under the name of its database/sql driver.
type Dialect string

// The dialects.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite3"
)

// Table is one table's definition and rows.
type Table struct {
	Name     string
	ShardKey string // the column that Placement shards it by; empty for products and regions
	Rows     []Row

	columns []column
	indexed []string
}

type column struct{ name, definition string }

const (
	identifier = "BIGINT NOT NULL PRIMARY KEY"
	reference  = "BIGINT NOT NULL"
	money      = "DECIMAL(12,2) NOT NULL"
	moment     = "DATETIME NOT NULL"
)

var (
	regionsTable = Table{Name: "regions", columns: []column{
		{"code", "VARCHAR(8) NOT NULL PRIMARY KEY"}, {"name", "VARCHAR(40) NOT NULL"},
	}}
	productsTable = Table{Name: "products", columns: []column{
		{"id", identifier}, {"name", "VARCHAR(60) NOT NULL"}, {"category", "VARCHAR(20)"}, {"price", money},
	}}
	customersTable = Table{Name: "customers", ShardKey: "id", columns: []column{
		{"id", identifier}, {"name", "VARCHAR(60) NOT NULL"}, {"email", "VARCHAR(80)"}, {"region", "VARCHAR(8) NOT NULL"},
		{"tier", "INTEGER"}, {"balance", money}, {"created_at", moment},
	}}
	ordersTable = Table{Name: "orders", ShardKey: "customer_id", indexed: []string{"customer_id", "placed_at"}, columns: []column{
		{"id", identifier}, {"customer_id", reference}, {"status", "VARCHAR(12) NOT NULL"}, {"total", money},
		{"note", "VARCHAR(40)"}, {"placed_at", moment},
	}}
	itemsTable = Table{Name: "items", ShardKey: "order_id", indexed: []string{"order_id"}, columns: []column{
		{"id", identifier}, {"order_id", reference}, {"product_id", reference}, {"qty", "INTEGER NOT NULL"}, {"price", money},
	}}
)

// spelling is what the engines write differently.
var spelling = map[Dialect]struct{ moment, analyze string }{
	Postgres: {"TIMESTAMP NOT NULL", "ANALYZE "},
	MySQL:    {moment, "ANALYZE TABLE "},
	SQLite:   {moment, "ANALYZE "},
}

func (t Table) with(count int, row func(id int64) Row) Table {
	t.Rows = make([]Row, count)
	for i := range t.Rows {
		t.Rows[i] = row(int64(i + 1))
	}
	return t
}

// Key returns a row's shard key. The table must have one.
func (t Table) Key(row Row) int64 {
	return row[slices.IndexFunc(t.columns, func(c column) bool { return c.name == t.ShardKey })].(int64)
}

// Where returns the table with only the rows that keep accepts.
func (t Table) Where(keep func(Row) bool) Table {
	t.Rows = slices.DeleteFunc(slices.Clone(t.Rows), func(row Row) bool { return !keep(row) })
	return t
}

// DDL returns the statements that create the table and its indexes. It declares no foreign keys.
func (t Table) DDL(d Dialect) []string {
	definitions := make([]string, len(t.columns))
	for i, c := range t.columns {
		definitions[i] = c.name + " " + strings.Replace(c.definition, moment, spelling[d].moment, 1)
	}
	statements := []string{fmt.Sprintf("CREATE TABLE %s (%s)", t.Name, strings.Join(definitions, ", "))}
	for _, name := range t.indexed {
		statements = append(statements, fmt.Sprintf("CREATE INDEX %[1]s_%[2]s ON %[1]s (%[2]s)", t.Name, name))
	}
	return statements
}

// Analyze returns the statement that updates the engine's statistics for the table.
func (t Table) Analyze(d Dialect) string { return spelling[d].analyze + t.Name }

// Inserts yields the rows as INSERT statements of up to a thousand rows, which every engine reads alike.
func (t Table) Inserts() iter.Seq[string] {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.name
	}
	return func(yield func(string) bool) {
		for batch := range slices.Chunk(t.Rows, 1000) {
			tuples := make([]string, len(batch))
			for i, row := range batch {
				tuples[i] = row.tuple()
			}
			if !yield(fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", t.Name, strings.Join(names, ", "), strings.Join(tuples, ", "))) {
				return
			}
		}
	}
}

// tuple need not escape backslashes for MySQL, because no generated text has one.
func (r Row) tuple() string {
	literals := make([]string, len(r))
	for i, v := range r {
		switch v := v.(type) {
		case nil:
			literals[i] = "NULL"
		case string:
			literals[i] = "'" + strings.ReplaceAll(v, "'", "''") + "'"
		case time.Time:
			literals[i] = "'" + v.Format(time.DateTime) + "'"
		default:
			literals[i] = fmt.Sprint(v)
		}
	}
	return "(" + strings.Join(literals, ", ") + ")"
}

// Load creates and fills tables in db, which speaks dialect d. It may be a federation.
func Load(ctx context.Context, db *sql.DB, d Dialect, tables ...Table) error {
	for _, t := range tables {
		for _, statement := range t.DDL(d) {
			if _, err := db.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("create %s: %w", t.Name, err)
			}
		}
		for statement := range t.Inserts() {
			if _, err := db.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("fill %s: %w", t.Name, err)
			}
		}
	}
	return nil
}
