package translate

import (
	"fmt"
	"strings"

	"github.com/federate/federate/internal/sqltype"
)

const (
	maxFraction      = 6 // digits of a second that the servers keep
	maxMySQLDigits   = 65
	maxMySQLScale    = 30
	maxMySQLVarchar  = 4000 // longer ones soon pass the limit on the size of a row
	uuidLength       = 36
	unsignedInt64Len = 20
)

// shape is what a type says about its values, whatever the engine. Only Class and the modifiers of the result count.
// SQLite enforces no declaration, so there the name is read as a server would read it.
func shape(t sqltype.Type) sqltype.Type {
	name := strings.ToLower(t.Name)
	switch {
	case t.Engine == sqltype.SQLite:
		return sqliteShape(t, name)
	case t.Engine == sqltype.MySQL && name == "tinyint(1)":
		t.Class = sqltype.Bool
	case t.Engine == sqltype.MySQL && strings.HasPrefix(name, "year"):
		t.Class, t.Bits = sqltype.Int, 16
	case t.Engine == sqltype.MySQL && strings.HasPrefix(name, "bit"):
		t.Class, t.Bits, t.Unsigned = sqltype.Int, digits(strings.Trim(name, "bit()")), true
	case t.Engine == sqltype.MySQL && t.Class == sqltype.Other && !strings.HasPrefix(name, "set") && !strings.HasPrefix(name, "inet"):
		t.Class = sqltype.Bytes // geometry
	}
	if t.Class == sqltype.Decimal && (t.Scale < 0 || t.Scale > t.Precision) {
		t.Precision, t.Scale = 0, 0
	}
	return t
}

func sqliteShape(t sqltype.Type, name string) sqltype.Type {
	server := sqltype.Declared(sqltype.Postgres, strings.NewReplacer("datetime", "timestamp", "nvarchar", "varchar").Replace(name))
	switch t.Class {
	case sqltype.Int:
		// INT and INTEGER are how 64-bit numbers are usually declared.
		if server.Class == sqltype.Int && name != "int" && name != "integer" {
			t.Bits = server.Bits
		}
	case sqltype.Float64:
		if name == "float4" {
			t.Class = sqltype.Float32
		}
	case sqltype.Decimal, sqltype.Text, sqltype.Time, sqltype.Timestamp, sqltype.Instant:
		t.Length, t.Precision, t.Scale = server.Length, server.Precision, server.Scale
	}
	return t
}

// spell returns the type of the engine that best holds values of the shape s.
func spell(engine sqltype.Engine, text sqltype.Collation, s sqltype.Type) sqltype.Type {
	t := sqltype.Declared(engine, spellingOf(engine).typeName(s))
	if t.Class == sqltype.Text && engine != sqltype.SQLite {
		t.Collation = text
	}
	return t
}

// signedBits is the width of the narrowest signed integer that holds every value of t.
func signedBits(t sqltype.Type) int {
	if t.Unsigned {
		return t.Bits + 1
	}
	return t.Bits
}

func modified(name string, n, unstated int) string {
	if n == unstated {
		return name
	}
	return fmt.Sprintf("%s(%d)", name, n)
}

func (postgres) typeName(s sqltype.Type) string {
	switch s.Class {
	case sqltype.Bool:
		return "boolean"
	case sqltype.Int:
		switch bits := signedBits(s); {
		case bits <= 16:
			return "smallint"
		case bits <= 32:
			return "integer"
		case bits <= 64:
			return "bigint"
		}
		return fmt.Sprintf("numeric(%d,0)", unsignedInt64Len)
	case sqltype.Decimal:
		if s.Precision == 0 {
			return "numeric"
		}
		return fmt.Sprintf("numeric(%d,%d)", s.Precision, s.Scale)
	case sqltype.Float32:
		return "real"
	case sqltype.Float64:
		return "double precision"
	case sqltype.Bytes:
		return "bytea"
	case sqltype.Date:
		return "date"
	case sqltype.Time:
		return modified("time", s.Scale, maxFraction) + " without time zone"
	case sqltype.Timestamp:
		return modified("timestamp", s.Scale, maxFraction) + " without time zone"
	case sqltype.Instant:
		return modified("timestamp", s.Scale, maxFraction) + " with time zone"
	case sqltype.UUID:
		return "uuid"
	case sqltype.JSON:
		return "jsonb"
	}
	if s.Class == sqltype.Text && s.Length > 0 {
		return modified("character varying", s.Length, 0)
	}
	return "text"
}

var mysqlIntegers = []struct {
	bits int
	name string
}{{8, "tinyint"}, {16, "smallint"}, {24, "mediumint"}, {32, "int"}, {64, "bigint"}}

func (mysql) typeName(s sqltype.Type) string {
	switch s.Class {
	case sqltype.Bool:
		return "tinyint(1)"
	case sqltype.Int:
		for _, integer := range mysqlIntegers {
			if s.Bits <= integer.bits && s.Unsigned {
				return integer.name + " unsigned"
			} else if s.Bits <= integer.bits {
				return integer.name
			}
		}
		return fmt.Sprintf("decimal(%d,0)", unsignedInt64Len)
	case sqltype.Decimal:
		if s.Precision == 0 || s.Precision > maxMySQLDigits || s.Scale > maxMySQLScale {
			s.Precision, s.Scale = maxMySQLDigits, maxMySQLScale
		}
		return fmt.Sprintf("decimal(%d,%d)", s.Precision, s.Scale)
	case sqltype.Float32:
		return "float"
	case sqltype.Float64:
		return "double"
	case sqltype.Bytes:
		if s.Length > 0 && s.Length <= maxMySQLVarchar {
			return modified("varbinary", s.Length, 0)
		}
		return "longblob"
	case sqltype.Date:
		return "date"
	case sqltype.Time:
		return modified("time", s.Scale, 0)
	case sqltype.Timestamp, sqltype.Instant: // TIMESTAMP ends in 2038
		return modified("datetime", s.Scale, 0)
	case sqltype.UUID:
		return modified("varchar", uuidLength, 0)
	}
	if s.Class == sqltype.Text && s.Length > 0 && s.Length <= maxMySQLVarchar {
		return modified("varchar", s.Length, 0)
	}
	return "longtext"
}

// typeName picks names that sqliteShape reads back as s.
func (sqlite) typeName(s sqltype.Type) string {
	switch s.Class {
	case sqltype.Bool:
		return "BOOLEAN"
	case sqltype.Int:
		switch bits := signedBits(s); {
		case bits <= 16:
			return "SMALLINT"
		case bits <= 32:
			return "INT4"
		}
		return "BIGINT"
	case sqltype.Decimal:
		if s.Precision == 0 {
			return "DECIMAL"
		}
		return fmt.Sprintf("DECIMAL(%d,%d)", s.Precision, s.Scale)
	case sqltype.Float32, sqltype.Float64:
		return "REAL"
	case sqltype.Bytes:
		return "BLOB"
	case sqltype.Date:
		return "DATE"
	case sqltype.Timestamp, sqltype.Instant: // the driver parses only the bare name
		return "DATETIME"
	}
	if s.Class == sqltype.Text && s.Length > 0 {
		return modified("VARCHAR", s.Length, 0)
	}
	return "TEXT"
}
