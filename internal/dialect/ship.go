package dialect

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/sqltype"
)

// placeholderColumn stands in where a relation has no columns and the engine needs one.
const placeholderColumn = "federate_row"

// encoder appends a non-NULL value as the text that an engine reads back as that value.
// It reports false for a value that would not survive.
type encoder func(dst []byte, v driver.Value) ([]byte, bool)

// onlyNull is the encoder of a type that cannot travel.
func onlyNull(dst []byte, _ driver.Value) ([]byte, bool) { return dst, false }

// lossy is the refusal for a value that would change on the way. It leaves the value out, which may be a secret.
func lossy(c Column, v driver.Value) error {
	return api.Unsupportedf("a value of Go type %T cannot be sent unchanged as %s type %s (column %q); cast it in the query, or keep its table on one member with the tables that it meets",
		v, c.Type.Engine, c.Type.Name, c.Name)
}

func (r *Relation) check() error {
	for _, row := range r.Rows {
		if len(row) != len(r.Columns) {
			return fmt.Errorf("federate: a relation of %d columns has a row of %d", len(r.Columns), len(row))
		}
	}
	return nil
}

// listRelation has the values in one column, v.
func listRelation(t sqltype.Type, values []driver.Value) *Relation {
	r := &Relation{Columns: []Column{{Name: "v", Type: t}}, Rows: make([][]driver.Value, len(values)), Indexed: []int{0}}
	for i := range values {
		r.Rows[i] = values[i : i+1]
	}
	return r
}

// writeSubquery writes a parenthesised query that yields the values.
func writeSubquery(b *Builder, t sqltype.Type, values ...driver.Value) error {
	r := listRelation(t, values)
	if len(values) == 1 {
		r.Indexed = nil
	}
	b.write("(SELECT v FROM ")
	err := b.dialect.WriteRelation(b, r)
	b.write(" federate_values)")
	return err
}

// maxListed is the longest IN list that is written with a parameter for each value.
const maxListed = 512

// listFits leaves half of the engine's parameters for the rest of the statement.
func (b *Builder) listFits(n int) bool {
	return n <= maxListed && len(b.args)+maxListed <= b.dialect.MaxParams()/2
}

// writeList writes a parenthesised list of at least one value. It repeats the last one up to a power of two,
// so that lists of every length share a few prepared statements.
func writeList(b *Builder, values []driver.Value, write func(driver.Value) error) error {
	separator := "("
	for i := range 1 << bits.Len(uint(len(values)-1)) { //nolint:gosec // values is not empty
		b.write(separator)
		if err := write(values[min(i, len(values)-1)]); err != nil {
			return err
		}
		separator = ", "
	}
	b.write(")")
	return nil
}

// rankStatement ships the values as column v, beside their positions, and has the engine rank them.
// head is the statement up to its select list.
func rankStatement(d Dialect, head string, t sqltype.Type, values []driver.Value) (Statement, error) {
	r := &Relation{
		Columns: []Column{{Name: "v", Type: t}, {Name: "n", Type: sqltype.Declared(d.Engine(), "integer")}},
		Rows:    make([][]driver.Value, len(values)),
	}
	cells := make([]driver.Value, 0, 2*len(values))
	for i, v := range values {
		cells = append(cells, v, int64(i))
		r.Rows[i] = cells[2*i:][:2]
	}
	b := NewBuilder(d)
	b.write(head, " DENSE_RANK() OVER (ORDER BY v) FROM ")
	if err := d.WriteRelation(b, r); err != nil {
		return Statement{}, err
	}
	b.write(" federate_values ORDER BY n")
	return b.Statement(), nil
}

// jsonRows encodes rows as JSON arrays of strings, which no engine rounds or reformats.
type jsonRows struct {
	columns  []Column
	encoders []encoder
	scratch  []byte
}

// appendDocument appends an array of the first rows, stopping once it has limit bytes. It returns the others.
func (j *jsonRows) appendDocument(dst []byte, rows [][]driver.Value, limit int) ([]byte, [][]driver.Value, error) {
	dst = append(dst, '[')
	for first := true; len(rows) > 0 && (first || len(dst) < limit); first, rows = false, rows[1:] {
		if !first {
			dst = append(dst, ',')
		}
		var err error
		if dst, err = j.appendRow(dst, rows[0]); err != nil {
			return nil, nil, err
		}
	}
	return append(dst, ']'), rows, nil
}

func (j *jsonRows) appendRow(dst []byte, row []driver.Value) ([]byte, error) {
	dst = append(dst, '[')
	for i, v := range row {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v == nil {
			dst = append(dst, "null"...)
			continue
		}
		var ok bool
		if j.scratch, ok = j.encoders[i](j.scratch[:0], v); !ok {
			return nil, lossy(j.columns[i], v)
		}
		dst = appendJSONString(dst, j.scratch)
	}
	return append(dst, ']'), nil
}

// appendJSONString leaves bytes above ASCII as they are; encoding/json would replace those that are not UTF-8.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for i, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = hex.AppendEncode(append(dst, `\u00`...), text[i:i+1])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

func appendHex(dst []byte, v driver.Value) ([]byte, bool) {
	if b, ok := v.([]byte); ok {
		return hex.AppendEncode(dst, b), true
	}
	return hex.AppendEncode(dst, []byte(view(v))), isText(v)
}

// indexedOn returns r, or a copy of it, in which the column is listed as looked up.
func (r *Relation) indexedOn(column int) *Relation {
	if slices.Contains(r.Indexed, column) {
		return r
	}
	indexed := *r
	indexed.Indexed = append(slices.Clip(r.Indexed), column)
	return &indexed
}
