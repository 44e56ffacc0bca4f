package translate

import (
	"database/sql/driver"
	"slices"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
)

// Omitted stands in a row for a value that is left to the column's default.
type Omitted struct{}

// maxInsertBytes keeps a statement well within MySQL's packet limit.
const maxInsertBytes = 1 << 20

// Insert returns statements that insert the rows, in order. Each row holds a stored value or Omitted for each field.
func (p *Printer) Insert(t Table, fields []Field, rows [][]driver.Value, returning []Field) []dialect.Statement {
	var statements []dialect.Statement
	for len(rows) > 0 {
		given := givenIn(rows[0])
		n, size := 1, sizeOf(rows[0])
		// SQLite has no DEFAULT among values, so the rows of a statement omit the same columns.
		for n < len(rows) && len(given) > 0 && (n+1)*len(given) <= maxFilterParams && size < maxInsertBytes && slices.Equal(givenIn(rows[n]), given) {
			size += sizeOf(rows[n])
			n++
		}
		st := format("INSERT INTO %s %s%s", raw(t.SQL), p.values(fields, given, rows[:n]), p.returning(returning)).Statement(p.To)
		st.Once = n > 1
		statements, rows = append(statements, st), rows[n:]
	}
	return statements
}

func givenIn(row []driver.Value) (places []int) {
	for i, v := range row {
		if _, omitted := v.(Omitted); !omitted {
			places = append(places, i)
		}
	}
	return places
}

func sizeOf(row []driver.Value) (n int) {
	for _, v := range row {
		switch v := v.(type) {
		case string:
			n += len(v)
		case []byte:
			n += len(v)
		}
	}
	return n
}

func (p *Printer) values(fields []Field, given []int, rows [][]driver.Value) SQL {
	if len(given) == 0 && p.To.Engine() != sqltype.MySQL {
		return raw("DEFAULT VALUES")
	}
	list := func(item func(place int) SQL) SQL {
		items := make([]SQL, len(given))
		for i, place := range given {
			items[i] = item(place)
		}
		return format("(%s)", join(items, ", "))
	}
	tuples := make([]SQL, len(rows))
	for i, row := range rows {
		tuples[i] = list(func(place int) SQL { return bind(row[place]) })
	}
	return format("%s VALUES %s", list(func(place int) SQL { return raw(fields[place].SQL) }), join(tuples, ", "))
}

func (p *Printer) returning(fields []Field) SQL {
	if len(fields) == 0 {
		return SQL{}
	}
	return format(" RETURNING %s", p.carried(fields))
}

func (p *Printer) carried(fields []Field) SQL {
	items := make([]SQL, len(fields))
	for i, f := range fields {
		items[i] = raw(p.To.Carry(f.SQL, f.Actual))
	}
	return join(items, ", ")
}
