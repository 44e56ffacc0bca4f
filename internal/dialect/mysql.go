package dialect

import (
	"bytes"
	"database/sql/driver"
	"math"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

// mysql serves MariaDB too, with text that both accept.
type mysql struct{}

func (mysql) Engine() sqltype.Engine   { return sqltype.MySQL }
func (mysql) Quote(name string) string { return quoteWith("`", name) }
func (mysql) Placeholder(int) string   { return "?" }
func (mysql) MaxParams() int           { return math.MaxUint16 }
func (mysql) NullsFirst() bool         { return true }

// mysqlKind is the first word of a type's name.
func mysqlKind(t sqltype.Type) string {
	end := strings.IndexAny(t.Name+" ", "( ")
	return strings.ToLower(t.Name[:end])
}

// mayBeBool reports whether the driver's tinyInt1IsBool would turn the type's values into true and false.
func mayBeBool(t sqltype.Type) bool {
	return strings.HasPrefix(t.Name, "tinyint(1)") || strings.HasPrefix(t.Name, "bool")
}

// hasFixedDigits reports whether the type is a FLOAT(M,D) or DOUBLE(M,D), which is printed rounded.
func hasFixedDigits(t sqltype.Type) bool { return strings.Contains(t.Name, ",") }

func (mysql) Carry(expr string, t sqltype.Type) string {
	switch {
	case t.Class == sqltype.Float32, t.Class == sqltype.Float64 && hasFixedDigits(t):
		return "(" + expr + ")+0e0" // the text protocol cuts a FLOAT to six digits
	case t.Class == sqltype.Date, t.Class == sqltype.Timestamp, t.Class == sqltype.Instant:
		return "CAST(" + expr + " AS CHAR)" // parseTime changes zero dates, and times that its zone skips
	case mayBeBool(t):
		return "(" + expr + ")+0"
	case mysqlKind(t) == "bit":
		return "CAST(" + expr + " AS UNSIGNED)" // a computed BIT comes as bytes or as digits
	}
	return expr
}

func (mysql) Order(t sqltype.Type) merge.Order {
	switch t.Class {
	case sqltype.Bool, sqltype.Int, sqltype.Decimal:
		return exactOrder
	case sqltype.Float32, sqltype.Float64:
		return floatOrder
	case sqltype.Text:
		return collatedOrder(t.Collation, compareSpaceFilled)
	case sqltype.Bytes:
		return bytesOrder
	case sqltype.Date, sqltype.Timestamp, sqltype.Instant:
		return mysqlDateOrder
	case sqltype.Time:
		return orderBy(mysqlMicroseconds)
	case sqltype.JSON:
		if t.Collation.Name != "" { // MariaDB's JSON is text
			return collatedOrder(t.Collation, compareSpaceFilled)
		}
	}
	switch labels, kind := mysqlLabels(t), mysqlKind(t); {
	case kind == "bit", kind == "year":
		return exactOrder
	case addressTypes[t.Name] != "", labels == "" && isLabelled(t):
		// The order of MariaDB's UUIDs depends on their version, and on the server's.
		return merge.Order{AppendKey: bytesOrder.AppendKey}
	case labels == "":
		return merge.Order{}
	case kind == "set":
		return setOrder(labels)
	default:
		return enumOrder(labels)
	}
}

func isLabelled(t sqltype.Type) bool {
	return t.Class != sqltype.Text && (mysqlKind(t) == "enum" || mysqlKind(t) == "set")
}

// mysqlLabels returns those of an ENUM or a SET. The type of a query's result has none.
func mysqlLabels(t sqltype.Type) string {
	if mysqlKind(t) == "set" {
		return sqltype.Declared(sqltype.MySQL, "enum"+t.Name[len("set"):]).Labels
	}
	return t.Labels
}

// setOrder orders sets as the unsigned numbers whose bits are their members.
func setOrder(labels string) merge.Order {
	positions := labelPositions(labels)
	return orderBy(func(v driver.Value) int64 {
		var members int64
		for label := range strings.SplitSeq(view(v), ",") {
			if position := positions[label]; position > 0 {
				members |= 1 << (position - 1)
			}
		}
		return members ^ math.MinInt64
	})
}

var mysqlDateOrder = merge.Order{
	Compare:   func(a, b driver.Value) int { return bytes.Compare(mysqlDateKey(a), mysqlDateKey(b)) },
	AppendKey: func(dst []byte, v driver.Value) []byte { return append(dst, mysqlDateKey(v)...) },
}

// mysqlDateKey is a date's text without the zeros that end it, so that precision does not count. Its fields have fixed widths.
func mysqlDateKey(v driver.Value) []byte {
	text, ok := v.([]byte)
	if !ok {
		text, _ = appendMySQLDate(nil, v)
	}
	return bytes.TrimRight(text, "0.: ")
}

func appendMySQLDate(dst []byte, v driver.Value) ([]byte, bool) {
	t, ok := v.(time.Time)
	switch {
	case !ok:
		return appendText(dst, v)
	case t.IsZero():
		return append(dst, "0000-00-00 00:00:00"...), true
	}
	year, month, day := t.Date()
	return appendClock(append(appendDate(dst, year, month, day), ' '), t), year >= 0 && year <= 9999
}

// mysqlMicroseconds reads a TIME, which may be negative or have three digits of hours.
func mysqlMicroseconds(v driver.Value) int64 {
	text, isNegative := strings.CutPrefix(view(v), "-")
	clock, fraction, _ := strings.Cut(text, ".")
	var total int64
	for part := range strings.SplitSeq(clock, ":") {
		total = 60*total + appendDigitsTo(0, []byte(part))
	}
	total = appendDigitsTo(total, []byte((fraction + "000000")[:6]))
	if isNegative {
		return -total
	}
	return total
}
