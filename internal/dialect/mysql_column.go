package dialect

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/federate/federate/internal/sqltype"
)

const (
	// mysqlKeyChars is the most text that both engines put in one index of a derived table.
	mysqlKeyChars = 240
	// mysqlVarcharChars is the widest VARCHAR in every character set.
	mysqlVarcharChars = 16383
)

// mysqlColumn is how one column travels: as text in a JSON document, into a column of a JSON_TABLE, and through
// an expression. In the expressions, @ stands for the operand.
type mysqlColumn struct {
	encode encoder
	// declared is the JSON_TABLE column's type, and decode, if set, makes the value from that column.
	declared, decode string
	// cast, if set, makes the value from its text with no JSON_TABLE.
	cast string
	// A mould gives the column a type that no expression yields; see writeMoulded. It is a JSON_TABLE column's
	// type, an expression over the declared column, or a real column.
	mouldType, mouldExpr string
	mouldModel           Model
}

func (c *mysqlColumn) moulded() bool {
	return c.mouldType != "" || c.mouldExpr != "" || c.mouldModel != Model{}
}

func apply(expr, operand string) string {
	return strings.ReplaceAll(cmp.Or(expr, "@"), "@", operand)
}

// planMySQLColumn looks at the values as well as the type, because JSON_TABLE silently cuts what does not fit.
func planMySQLColumn(r *Relation, i int) mysqlColumn {
	values := columnValues{r, i}
	switch t := r.Columns[i].Type; t.Class {
	case sqltype.Bool, sqltype.Int:
		return mysqlInteger(t)
	case sqltype.Decimal:
		return mysqlDecimal(t, values)
	case sqltype.Float32:
		return mysqlColumn{encode: appendMySQLFloat, declared: t.Name}
	case sqltype.Float64:
		return mysqlColumn{encode: appendMySQLFloat, declared: t.Name, cast: "(@+0e0)"}
	case sqltype.Text:
		return mysqlText(t, values)
	case sqltype.Bytes:
		return mysqlBytes(t, values)
	case sqltype.Date, sqltype.Time, sqltype.Timestamp, sqltype.Instant:
		return mysqlTemporal(t)
	case sqltype.JSON:
		return mysqlJSON(t)
	default:
		return mysqlOther(r.Columns[i], values)
	}
}

// columnValues is one column of a relation.
type columnValues struct {
	relation *Relation
	column   int
}

// keyWidth returns a narrower width for a column that is looked up and whose type is too wide for an index.
// The relation's indexed strings share mysqlKeyChars, since one index may hold them all.
func (c columnValues) keyWidth(longest int) (int, bool) {
	r := c.relation
	if !slices.Contains(r.Indexed, c.column) || longest > mysqlKeyChars {
		return 0, false
	}
	sharers := 0
	for _, i := range r.Indexed {
		if class := r.Columns[i].Type.Class; i == c.column || class == sqltype.Text || class == sqltype.Bytes {
			sharers++
		}
	}
	width, declared := max(mysqlKeyChars/sharers, longest, 1), r.Columns[c.column].Type.Length
	return width, declared == 0 || declared > width
}

// largest returns the greatest measure of a value that is not NULL.
func (c columnValues) largest(measure func(driver.Value) int) int {
	most := 0
	for _, row := range c.relation.Rows {
		if v := row[c.column]; v != nil {
			most = max(most, measure(v))
		}
	}
	return most
}

func countChars(v driver.Value) int { return utf8.RuneCountInString(view(v)) }
func countBytes(v driver.Value) int { return len(view(v)) }

func mysqlInteger(t sqltype.Type) mysqlColumn {
	c := mysqlColumn{declared: t.Name, cast: "CAST(@ AS SIGNED)"}
	size := cmp.Or(t.Bits, 64)
	least, most := int64(math.MinInt64)>>(64-size), int64(math.MaxInt64)>>(64-size)
	if t.Unsigned {
		c.cast = "CAST(@ AS UNSIGNED)"
		least, most = 0, most<<1&math.MaxInt64|1
	}
	if mayBeBool(t) {
		c.cast = ""
	}
	c.encode = func(dst []byte, v driver.Value) ([]byte, bool) {
		if n, ok := v.(int64); ok {
			return strconv.AppendInt(dst, n, 10), n >= least && n <= most
		}
		out, ok := appendExact(dst, v)
		var err error
		if text := string(out[len(dst):]); t.Unsigned {
			_, err = strconv.ParseUint(text, 10, size)
		} else {
			_, err = strconv.ParseInt(text, 10, size)
		}
		return out, ok && err == nil
	}
	return c
}

func mysqlDecimal(t sqltype.Type, values columnValues) mysqlColumn {
	scale := values.largest(func(v driver.Value) int { return splitDigits(decimalText(v)).scale })
	scale = min(max(scale, t.Scale), mariaDBMaxScale)
	whole := values.largest(func(v driver.Value) int { return len(splitDigits(decimalText(v)).whole) })
	precision := min(max(max(whole, t.Precision-t.Scale)+scale, 1), mysqlMaxPrecision)
	name := fmt.Sprintf("decimal(%d,%d)", precision, scale)
	c := mysqlColumn{declared: name, cast: "CAST(@ AS " + name + ")"}
	if _, attributes, ok := strings.Cut(t.Name, ")"); ok {
		c.declared += attributes
	}
	c.encode = func(dst []byte, v driver.Value) ([]byte, bool) {
		out, ok := appendExact(dst, v)
		d := splitDigits(out[len(dst):])
		return out, ok && d.finite() && d.valid() && len(d.fraction) <= scale && len(d.whole) <= precision-scale
	}
	return c
}

func appendMySQLFloat(dst []byte, v driver.Value) ([]byte, bool) {
	f, ok := asFloat(v)
	return strconv.AppendFloat(dst, f, 'g', -1, 64), ok && !math.IsNaN(f) && !math.IsInf(f, 0)
}

// mysqlCharset is always stated: MariaDB would otherwise take the server's, and store ? for what that lacks.
func mysqlCharset(t sqltype.Type) string { return cmp.Or(t.Collation.Charset, "utf8mb4") }

// mysqlTextBytes is the capacity of the TEXT types below LONGTEXT.
var mysqlTextBytes = map[string]int{"tinytext": 1<<8 - 1, "text": 1<<16 - 1, "mediumtext": 1<<24 - 1}

func mysqlText(t sqltype.Type, values columnValues) mysqlColumn {
	longest, kind := values.largest(countChars), mysqlKind(t)
	width := max(t.Length, longest, 1)
	keyWidth, narrowed := values.keyWidth(longest)
	var name string
	switch {
	case narrowed:
		name = fmt.Sprintf("varchar(%d)", keyWidth)
	case kind == "char" && width <= 255:
		name = fmt.Sprintf("char(%d)", width)
	case !strings.HasSuffix(kind, "text") && width <= mysqlVarcharChars:
		name = fmt.Sprintf("varchar(%d)", width)
	case longest*utf8.UTFMax < mysqlTextBytes[kind]:
		name = kind
	default:
		name = "longtext"
	}
	return mysqlColumn{
		encode:   appendText,
		declared: name + " CHARACTER SET " + mysqlCharset(t) + collate(t),
		cast:     "CONVERT(@ USING " + mysqlCharset(t) + ")" + collate(t),
	}
}

func mysqlBytes(t sqltype.Type, values columnValues) mysqlColumn {
	c := mysqlColumn{encode: appendHex, declared: "longtext CHARACTER SET ascii", decode: "UNHEX(@)", cast: "UNHEX(@)"}
	longest := values.largest(countBytes)
	width := max(t.Length, longest, 1)
	switch keyWidth, narrowed := values.keyWidth(longest); {
	case narrowed:
		width = keyWidth
	case strings.HasSuffix(mysqlKind(t), "blob") || width > mysqlVarcharChars:
		// MariaDB's length for UNHEX of a whole LONGTEXT overflows to zero, and a derived table then drops every byte.
		c.decode = fmt.Sprintf("UNHEX(LEFT(@, %d))", 2*(1<<bits.Len(uint(max(width, math.MaxUint16)))-1)) //nolint:gosec // width is positive
		return c
	}
	c.declared = fmt.Sprintf("varchar(%d) CHARACTER SET ascii", 2*width)
	return c
}

func mysqlTemporal(t sqltype.Type) mysqlColumn {
	c := mysqlColumn{declared: fmt.Sprintf("%s(%d)", mysqlKind(t), t.Scale)}
	switch t.Class {
	case sqltype.Date:
		c.declared = "date"
		c.cast = "CAST(@ AS date)"
	case sqltype.Instant:
		c.cast = fmt.Sprintf("CAST(@ AS datetime(%d))", t.Scale)
	default:
		c.cast = "CAST(@ AS " + c.declared + ")"
	}
	c.encode = func(dst []byte, v driver.Value) ([]byte, bool) {
		out, ok := appendMySQLDate(dst, v)
		_, fraction, _ := bytes.Cut(out[len(dst):], []byte("."))
		return out, ok && len(bytes.TrimRight(fraction, "0")) <= t.Scale
	}
	return c
}

// mysqlJSON keeps MariaDB's text as it was written. The mould makes it JSON, which JSON_OBJECT does not quote.
func mysqlJSON(t sqltype.Type) mysqlColumn {
	return mysqlColumn{
		encode:    appendText,
		declared:  "longtext CHARACTER SET " + mysqlCharset(t) + " COLLATE " + cmp.Or(t.Collation.Name, mysqlCharset(t)+"_bin"),
		mouldExpr: "JSON_EXTRACT(@, '$')",
	}
}

// addressTypes has MariaDB's UUID and address types, also by the names under which a query's result reports them.
var addressTypes = map[string]string{
	"uuid": "uuid", "char(36)": "uuid", "inet6": "inet6", "char(39)": "inet6", "inet4": "inet4", "char(15)": "inet4",
}

var geometryKinds = []string{
	"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection", "geomcollection",
}

func mysqlOther(column Column, values columnValues) mysqlColumn {
	t := column.Type
	switch kind := mysqlKind(t); {
	case isLabelled(t):
		t.Length = 1
		c := mysqlText(t, values)
		c.mouldModel = column.Model
		if t.Labels != "" {
			c.encode = labelEncoder(t.Labels)
		}
		return c
	case addressTypes[t.Name] != "":
		cast := "CAST(@ AS " + addressTypes[t.Name] + ")"
		return mysqlColumn{encode: appendText, declared: "varchar(45) CHARACTER SET ascii", decode: cast, cast: cast}
	case kind == "year":
		return mysqlColumn{encode: appendYear, declared: "year"}
	case kind == "bit":
		name := t.Name
		if name == kind {
			name = "bit(64)"
		}
		return mysqlColumn{encode: appendUnsigned, declared: "bigint unsigned", mouldType: name}
	case slices.Contains(geometryKinds, kind):
		t.Name = "blob" // a geometry column takes the bytes that it gives
		c := mysqlBytes(t, values)
		c.cast, c.mouldExpr = "", "ST_GeomFromText(@)"
		return c
	default:
		return mysqlColumn{encode: onlyNull, declared: "int", decode: "NULL"}
	}
}

// labelEncoder refuses a label that the ENUM lacks, which would be stored as the empty error value.
func labelEncoder(labels string) encoder {
	positions := labelPositions(labels)
	return func(dst []byte, v driver.Value) ([]byte, bool) {
		out, ok := appendText(dst, v)
		return out, ok && (view(v) == "" || positions[view(v)] > 0)
	}
}

// appendYear writes four digits, since "0" is the year 2000.
func appendYear(dst []byte, v driver.Value) ([]byte, bool) {
	year, ok := v.(int64)
	return appendPadded(dst, int(year), 1000), ok && (year == 0 || year >= 1901 && year <= 2155)
}

func appendUnsigned(dst []byte, v driver.Value) ([]byte, bool) {
	out, ok := appendExact(dst, v)
	return out, ok && allDigits(out[len(dst):])
}
