package member

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
)

func mysqlType(name, collation string) sqltype.Type {
	t := sqltype.Declared(sqltype.MySQL, name)
	if collation == "" || collation == "binary" || t.Class != sqltype.Text && t.Class != sqltype.Enum && t.Class != sqltype.Other {
		return t
	}
	charset, _, _ := strings.Cut(collation, "_")
	t.Collation = sqltype.Collation{
		Name: collation, Charset: charset, Comparison: sqltype.Folding, PadSpace: !containsAny(collation, "_nopad", "_0900_"),
	}
	if strings.HasSuffix(collation, "_bin") {
		t.Collation.Comparison = sqltype.Linguistic // the order of another encoding's bytes
		if charset == "ascii" || strings.HasPrefix(charset, "utf8") {
			t.Collation.Comparison = sqltype.Bytewise
		}
	}
	return t
}

// roundAsText cuts a FLOAT to six digits, and any float with a fixed scale to that, as the server does to print them.
func roundAsText(row []driver.Value, types []ColumnType) {
	const floatDigits = 6
	round := func(f float64, scale int64) float64 {
		text := strconv.FormatFloat(f, 'g', floatDigits, 64)
		if scale != math.MaxInt64 {
			text = strconv.FormatFloat(f, 'f', int(scale), 64)
		}
		f, _ = strconv.ParseFloat(text, 64)
		return f
	}
	for i, v := range row {
		switch v := v.(type) {
		case float32:
			row[i] = float32(round(float64(v), types[i].Scale))
		case float64:
			if types[i].Scale != math.MaxInt64 {
				row[i] = round(v, types[i].Scale)
			}
		}
	}
}

func (c *mysqlConn) Describe(ctx context.Context, query dialect.Statement, width int) ([]sqltype.Type, error) {
	if width == 0 {
		return nil, nil
	}
	if mode := c.info.Mode; !mode.MariaDB && mode.Version >= 80031 {
		// MySQL computes a derived table of one row while it plans, whatever the limit around it.
		query.SQL = "(" + query.SQL + "\n) LIMIT 0"
	}
	query.SQL, query.Once = overNoRows(eachColumn(width, "c#, COLLATION(c#), COERCIBILITY(c#)"), query.SQL), true
	r, err := c.Query(ctx, query)
	if err != nil {
		return nil, err
	}
	columns := r.Types()
	fields, peekErr := peek(r.(*rows).driver, reflect.Slice, "rs", "columns")
	answer, err := first(readRecords(r))
	if err != nil || peekErr != nil {
		return nil, cmp.Or(err, peekErr)
	}
	types := make([]sqltype.Type, width)
	for i := range types {
		column, collation := columns[3*i], answer[3*i+1]
		length := int(fields.Index(3 * i).FieldByName("length").Uint())
		if collation != "binary" {
			length /= c.charBytes
		}
		t := mysqlType(mysqlTypeName(column, length), collation)
		// A result does not list an enum's labels, and MariaDB's UUID and INET6 arrive as text that does not sort as text.
		const numericCoercibility = 5
		if t.Class == sqltype.Enum || t.Class == sqltype.Text && (collation == "binary" || answer.int(3*i+2) == numericCoercibility && column.DatabaseType == "CHAR") {
			t.Class = sqltype.Other
		}
		types[i] = t
	}
	return types, nil
}

// mysqlTypeName spells a result column's type as a column definition would.
func mysqlTypeName(column ColumnType, length int) string {
	name, unsigned := strings.CutPrefix(strings.ToLower(column.DatabaseType), "unsigned ")
	switch name {
	case "decimal":
		name = fmt.Sprintf("decimal(%d,%d)", min(max(column.Precision, column.Scale, 1), 65), column.Scale)
	case "char", "varchar", "binary", "varbinary", "bit":
		name = fmt.Sprintf("%s(%d)", name, length)
	case "text", "blob":
		if length > math.MaxUint16 {
			name = "long" + name // the protocol has one type for all sizes
		}
	case "time", "datetime", "timestamp":
		if column.Scale > 0 {
			name = fmt.Sprintf("%s(%d)", name, min(column.Scale, 6))
		}
	}
	if unsigned {
		name += " unsigned"
	}
	return name
}
