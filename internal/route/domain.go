package route

import (
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/federate/federate/internal/sqltype"
)

// domain makes canonical keys for one column type. It never sees NULL. An error says why the key is in doubt.
type domain interface {
	// stored gives what the column holds once it is assigned v. A value that the engine rejects may give any key.
	stored(v driver.Value) (span, error)
	// compared gives what the engine takes v for when it compares the column with it.
	compared(v driver.Value) (span, error)
	// written reads a bound or a listed key of a rule.
	written(text string) (key, error)
	traits() traits
}

type traits struct {
	// family is shared by the domains that give one form to values that are equal across them.
	family string
	// ordered means that keys sort as the engine sorts the values.
	ordered bool
	// integers means that the column can hold integers, for mod.
	integers bool
}

func newDomain(t sqltype.Type, m Method) (domain, error) {
	if t.Engine == sqltype.SQLite {
		return newSQLiteDomain(t)
	}
	switch t.Class {
	case sqltype.Bool, sqltype.Int, sqltype.Decimal:
		if t.Class == sqltype.Bool && t.Engine == sqltype.Postgres {
			return boolDomain{}, nil
		}
		return newExactDomain(t), nil
	case sqltype.Float64:
		return newFloatDomain(t)
	case sqltype.Text:
		return newTextDomain(t, m.Kind == Range)
	case sqltype.Enum:
		return newEnumDomain(t, m.Kind == Range)
	case sqltype.Bytes:
		return bytesDomain{t}, nil
	case sqltype.UUID:
		return uuidDomain{t.Engine}, nil
	case sqltype.Date, sqltype.Timestamp, sqltype.Instant:
		return newTimeDomain(t, m.Clocks), nil
	default:
		return nil, errKeyType
	}
}

var errKeyType = errors.New("its values have no exact canonical form: " +
	"use an integer, decimal, text, UUID, date, timestamp, enum, boolean or binary column")

func errConversion(v driver.Value, want string) error {
	if _, isLiteral := v.(sqltype.Numeral); isLiteral {
		return fmt.Errorf("only the engine knows how it converts this number: give %s", want)
	}
	return fmt.Errorf("only the engine knows how it converts this %T: give %s", v, want)
}

// asText returns the text of a string or a []byte.
func asText(v driver.Value) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case []byte:
		return string(v), true
	default:
		return "", false
	}
}

// isNull follows the drivers, which all send a nil []byte as NULL.
func isNull(v driver.Value) bool {
	b, isBytes := v.([]byte)
	return v == nil || isBytes && b == nil
}

func boolKey(b bool) key {
	if b {
		return intKey(1)
	}
	return intKey(0)
}

// point returns the key of a span that came from a rule's text.
func point(s span, err error) (key, error) {
	if err == nil && s.low.compare(s.high) != 0 {
		err = errors.New("it has more digits than the column keeps")
	}
	return s.low, err
}
