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
	// written has the text of each key of Repeatable, under the same condition.
	written map[any]string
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
	if !b.numbersParams() {
		return
	}
	if b.numbers == nil {
		b.numbers = map[int]int{}
	}
	b.numbers[index] = len(b.args)
}

// Repeatable calls write. Where placeholders are numbered, it does so once for a key and then repeats that text,
// so that the values are sent once and PostgreSQL sees their uses as one expression.
func (b *Builder) Repeatable(key any, write func() error) error {
	if text, ok := b.written[key]; ok {
		b.WriteString(text)
		return nil
	}
	start := b.sql.Len()
	if err := write(); err != nil || !b.numbersParams() {
		return err
	}
	if b.written == nil {
		b.written = map[any]string{}
	}
	b.written[key] = b.sql.String()[start:]
	return nil
}

func (b *Builder) numbersParams() bool { return b.dialect.Placeholder(1) != b.dialect.Placeholder(2) }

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
