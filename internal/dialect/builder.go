package dialect

import (
	"database/sql/driver"
	"strings"
)

// Builder assembles a Statement from text, parameters and shipped rows.
type Builder struct {
	dialect Dialect
	sql     strings.Builder
	args    []driver.NamedValue
	// numbers maps a user's argument to its parameter. It stays empty where placeholders have no number.
	numbers map[int]int
	tables  []*Relation
	// tableNames has the name of each relation that is in tables, so that one written twice is loaded once.
	tableNames map[*Relation]string
	once       bool
}

// NewBuilder returns an empty builder.
func NewBuilder(d Dialect) *Builder {
	return &Builder{dialect: d}
}

// WriteString appends SQL text.
func (b *Builder) WriteString(s string) { b.sql.WriteString(s) }

// Bind writes a placeholder for v.
func (b *Builder) Bind(v driver.Value) { b.WriteString(b.param(v)) }

// BindArg writes a placeholder for the user's argument with that index. Where placeholders are numbered, an
// argument keeps one number, so that PostgreSQL infers one type for it and sees its uses as one expression.
func (b *Builder) BindArg(index int, v driver.Value) {
	if n, ok := b.numbers[index]; ok {
		b.WriteString(b.dialect.Placeholder(n))
		return
	}
	b.Bind(v)
	if b.dialect.Placeholder(1) == b.dialect.Placeholder(2) {
		return
	}
	if b.numbers == nil {
		b.numbers = map[int]int{}
	}
	b.numbers[index] = len(b.args)
}

// Statement returns what has been written.
func (b *Builder) Statement() Statement {
	return Statement{SQL: b.sql.String(), Args: b.args, Tables: b.tables, Once: b.once}
}

// param adds a parameter and returns its placeholder.
func (b *Builder) param(v driver.Value) string {
	b.args = append(b.args, driver.NamedValue{Ordinal: len(b.args) + 1, Value: v})
	return b.dialect.Placeholder(len(b.args))
}

func (b *Builder) write(parts ...string) {
	for _, p := range parts {
		b.sql.WriteString(p)
	}
}
