package dialect

import (
	"cmp"
	"database/sql/driver"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

type postgres struct{}

func (postgres) Engine() sqltype.Engine   { return sqltype.Postgres }
func (postgres) Quote(name string) string { return quoteWith(`"`, name) }
func (postgres) Placeholder(n int) string { return "$" + strconv.Itoa(n) }
func (postgres) MaxParams() int           { return math.MaxUint16 }
func (postgres) NullsFirst() bool         { return false }

// Carry leaves all but timetz alone: lib/pq returns the server's own text, or a Go value that holds all of it.
func (postgres) Carry(expr string, t sqltype.Type) string {
	if t.Class == sqltype.Other && strings.HasPrefix(t.Name, "time") {
		return "(" + expr + ")::text"
	}
	return expr
}

func (postgres) Order(t sqltype.Type) merge.Order {
	switch t.Class {
	case sqltype.Bool:
		return orderBy(func(v driver.Value) int64 { return boolNumber(v == true) })
	case sqltype.Int, sqltype.Decimal:
		return exactOrder
	case sqltype.Float32, sqltype.Float64:
		return floatOrder
	case sqltype.Text:
		return collatedOrder(t.Collation, compareTrimmed)
	case sqltype.Bytes, sqltype.UUID:
		return bytesOrder
	case sqltype.Date, sqltype.Time, sqltype.Timestamp, sqltype.Instant:
		return postgresTimeOrder
	case sqltype.Enum:
		if t.Labels == "" {
			return merge.Order{AppendKey: bytesOrder.AppendKey}
		}
		return enumOrder(t.Labels)
	default:
		return merge.Order{}
	}
}

var postgresTimeOrder = merge.Order{
	Compare: func(a, b driver.Value) int {
		aSeconds, aNanos := postgresInstant(a)
		bSeconds, bNanos := postgresInstant(b)
		return cmp.Or(cmp.Compare(aSeconds, bSeconds), cmp.Compare(aNanos, bNanos))
	},
	AppendKey: func(dst []byte, v driver.Value) []byte {
		seconds, nanos := postgresInstant(v)
		return appendIntKey(appendIntKey(dst, seconds), nanos)
	},
}

// postgresInstant places a time.Time, or the text that lib/pq returns for an infinite one.
func postgresInstant(v driver.Value) (seconds, nanos int64) {
	if t, ok := v.(time.Time); ok {
		return t.Unix(), int64(t.Nanosecond())
	}
	if view(v) == "-infinity" {
		return math.MinInt64, 0
	}
	return math.MaxInt64, 0
}
