package dialect

import (
	"database/sql/driver"
	"math"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/sqltype"
)

// postgresCachedRows is the most rows that a prepared statement should ship. From its sixth run PostgreSQL may
// use a plan made without seeing the arrays, which takes them for ten rows and searches them linearly.
const postgresCachedRows = 100

// unlimitedNames respells the types whose bare name, in a cast, means a length of one.
var unlimitedNames = map[string]string{
	"character": "bpchar", "char": "bpchar", "bit": `"bit"`, "character[]": "bpchar[]", "bit[]": `"bit"[]`, "unknown": "text",
}

func postgresName(t sqltype.Type) string {
	if name, ok := unlimitedNames[t.Name]; ok {
		return name
	}
	return t.Name
}

// postgresCast is the suffix that gives an expression t's type, modifiers and collation.
func postgresCast(t sqltype.Type) string { return "::" + postgresName(t) + collate(t) }

func collate(t sqltype.Type) string {
	if t.Collation.Name == "" {
		return ""
	}
	return " COLLATE " + t.Collation.Name
}

// hasPlainArray is false for types that travel as text: an array of arrays is flat, and one of boxes is not
// separated by commas.
func hasPlainArray(t sqltype.Type) bool { return t.Class != sqltype.Array && t.Class != sqltype.Other }

// writeArray binds one column as an array. Parameters are strings, which binary_parameters leaves as text.
func (postgres) writeArray(b *Builder, r *Relation, column int) error {
	literal, err := postgresArray(r, column)
	element := "text"
	if t := r.Columns[column].Type; hasPlainArray(t) {
		element = postgresName(t)
	}
	b.write(b.param(literal), "::", element, "[]")
	b.once = b.once || len(r.Rows) > postgresCachedRows
	return err
}

func (d postgres) WriteRelation(b *Builder, r *Relation) error {
	if err := r.check(); err != nil {
		return err
	}
	if len(r.Columns) == 0 {
		b.write("(SELECT FROM generate_series(1, ", b.param(int64(len(r.Rows))), "::bigint))")
		return nil
	}
	separator := "(SELECT "
	for i, c := range r.Columns {
		b.write(separator, "unnest(")
		if err := d.writeArray(b, r, i); err != nil {
			return err
		}
		b.write(")", postgresCast(c.Type), " AS ", d.Quote(c.Name))
		separator = ", "
	}
	b.write(")")
	return nil
}

// WriteLookup has the server file the rows in a jsonb object under the hashes of their keys. That subquery is not
// correlated, so it runs once, and each lookup is a binary search. Hashing follows the type's own equality.
func (d postgres) WriteLookup(b *Builder, r *Relation, key int, outer func()) error {
	hashAs, ok := postgresHashCast(r.Columns[key].Type)
	if !ok {
		return d.WriteRelation(b, r)
	}
	if err := r.check(); err != nil {
		return err
	}
	rows := jsonRows{columns: r.Columns}
	for _, c := range r.Columns {
		rows.encoders = append(rows.encoders, postgresEncoder(c.Type))
	}
	document, _, err := rows.appendDocument(nil, r.Rows, math.MaxInt)
	if err != nil {
		return err
	}
	cell := func(i int) string {
		return "(federate_row ->> " + strconv.Itoa(i) + ")" + postgresCast(r.Columns[i].Type)
	}
	separator := "(SELECT "
	for i, c := range r.Columns {
		b.write(separator, cell(i), " AS ", d.Quote(c.Name))
		separator = ", "
	}
	b.write(" FROM jsonb_array_elements((SELECT jsonb_object_agg(hash, bucket) FROM (",
		"SELECT hash_array(ARRAY[(", cell(key), ")", hashAs, "]) AS hash, jsonb_agg(federate_row) AS bucket",
		" FROM jsonb_array_elements(", b.param(string(document)), "::jsonb) federate_row GROUP BY 1) federate_buckets)",
		" -> hash_array(ARRAY[(")
	outer()
	b.write(")", hashAs, "])::text) federate_row)")
	return nil
}

// postgresHashCast returns a cast under which a key and all that can equal it hash alike.
func postgresHashCast(t sqltype.Type) (string, bool) {
	switch t.Class {
	case sqltype.Int, sqltype.Decimal:
		return "::numeric", true
	case sqltype.Float32, sqltype.Float64:
		return "::float8", true
	case sqltype.Date, sqltype.Timestamp, sqltype.Instant:
		return "::timestamptz", true
	case sqltype.Time:
		return "::time", true
	case sqltype.Text:
		if strings.HasSuffix(t.Name, "citext") {
			return postgresCast(t), true
		}
		return "::bpchar" + collate(t), true // blind to trailing spaces, which count between some text types only
	case sqltype.Bool, sqltype.Bytes, sqltype.UUID, sqltype.Enum:
		return postgresCast(t), true
	}
	switch name, _, _ := strings.Cut(t.Name, "("); name {
	case "jsonb", "interval", "macaddr", "oid":
		return "::" + name, true
	case "inet", "cidr":
		return "::inet", true
	}
	return "", false
}

func (d postgres) WriteIn(b *Builder, column string, t sqltype.Type, values []driver.Value) error {
	if !hasPlainArray(t) {
		b.write(column, " IN ")
		return writeSubquery(b, t, values...)
	}
	b.write(column, " = ANY (")
	err := d.writeArray(b, listRelation(t, values), 0)
	b.write(")")
	return err
}

func (postgres) WriteValue(b *Builder, t sqltype.Type, v driver.Value) error {
	if v != nil {
		text, ok := postgresEncoder(t)(nil, v)
		if !ok {
			return lossy(Column{Name: "v", Type: t}, v)
		}
		v = string(text)
	}
	open := "("
	if t.Collation.Name != "" {
		open = "(SELECT " // a subquery's collation gives way to an explicit one, as a column's does
	}
	b.write(open, b.param(v), "::text", postgresCast(t), ")")
	return nil
}

func (d postgres) RankStatement(t sqltype.Type, values []driver.Value) (Statement, error) {
	return rankStatement(d, "SELECT", t, values)
}
