package route

import (
	"database/sql/driver"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
)

// sqliteTime is how go-sqlite3 binds a time.Time. SQLite then compares it as text.
const sqliteTime = "2006-01-02 15:04:05.999999999-07:00"

// sqliteDomain is any SQLite column: affinity and collation decide, not the declared type.
type sqliteDomain struct{ sqltype.Type }

func newSQLiteDomain(t sqltype.Type) (domain, error) {
	if t.Collation.Comparison != sqltype.Bytewise && t.Collation.Comparison != sqltype.ASCIIFold {
		return nil, errors.New("its collation is the application's own: use BINARY, NOCASE or RTRIM")
	}
	return sqliteDomain{t}, nil
}

func (d sqliteDomain) numeric() bool { return d.Affinity >= sqltype.NumericAffinity }

func (d sqliteDomain) traits() traits {
	family := "untyped"
	if d.numeric() {
		family = "number"
	} else if d.Affinity == sqltype.TextAffinity {
		family = "text"
	}
	if d.Collation.Comparison == sqltype.ASCIIFold {
		family += " nocase"
	}
	if d.Collation.PadSpace {
		family += " rtrim"
	}
	return traits{family: family, ordered: true, integers: d.Affinity != sqltype.TextAffinity}
}

func (d sqliteDomain) stored(v driver.Value) (span, error) {
	keys, err := d.compared(v)
	if d.Affinity == sqltype.RealAffinity && keys.low.kind == numberKey && keys.low.decimal == nil && keys.low == keys.high {
		keys = exactly(floatKey(float64(keys.low.n)))
	}
	return keys, err
}

func (d sqliteDomain) compared(v driver.Value) (span, error) {
	switch v := v.(type) {
	case int64:
		if d.Affinity == sqltype.TextAffinity {
			return d.text(strconv.FormatInt(v, 10))
		}
		return exactly(intKey(v)), nil
	case uint64:
		return d.compared(sqltype.Numeral(strconv.FormatUint(v, 10)))
	case bool:
		return d.compared(boolKey(v).n)
	case float32:
		return d.compared(float64(v))
	case float64:
		if math.IsNaN(v) {
			return span{}, nil // SQLite makes it NULL
		}
		if d.Affinity != sqltype.TextAffinity {
			return exactly(floatKey(v)), nil
		}
	case sqltype.Numeral:
		if d.Affinity != sqltype.TextAffinity {
			return sqliteNumber(string(v))
		}
	case time.Time:
		return d.text(v.Format(sqliteTime))
	case []byte:
		return exactly(key{kind: bytesKey, text: string(v)}), nil
	case string:
		return d.text(v)
	}
	return span{}, errConversion(v, "a string or an integer")
}

func (d sqliteDomain) text(text string) (span, error) {
	caseBlind := d.Collation.Comparison == sqltype.ASCIIFold
	if (d.numeric() || caseBlind) && strings.Contains(text, "\x00") {
		return span{}, errors.New("SQLite may stop reading it at its NUL character")
	}
	if trimmed := strings.Trim(text, " \t\n\v\f\r"); d.numeric() && numberSyntax.MatchString(trimmed) {
		return sqliteNumber(trimmed)
	}
	if caseBlind {
		text = foldASCII(text)
	}
	if d.Collation.PadSpace {
		text = strings.TrimRight(text, " ")
	}
	return exactly(key{kind: textKey, text: text}), nil
}

// sqliteNumber allows for SQLite's reading of a long number, which may be off in the last bit.
func sqliteNumber(text string) (span, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return exactly(intKey(n)), nil
	}
	d, ok := parseDecimal(text)
	if !ok {
		return span{}, errNotNumber
	}
	if survivesDouble(d) {
		return exactly(floatKey(toFloat(d))), nil
	}
	return aroundFloat(toFloat(d)), nil
}

func (d sqliteDomain) written(text string) (key, error) {
	switch {
	case d.Class == sqltype.Bytes:
		return point(d.compared(writtenBytes(text)))
	case d.Affinity == sqltype.TextAffinity:
		return point(d.text(text))
	case numberSyntax.MatchString(text):
		return point(sqliteNumber(text))
	case d.Class == sqltype.Bool || d.Class == sqltype.Int:
		return writtenNumber(text)
	default:
		return point(d.text(text))
	}
}
