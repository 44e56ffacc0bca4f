package translate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/federate/federate/internal/sqltype"
)

// DriftError says that one holder's type cannot share a column with those of the others.
type DriftError struct {
	// Index is the holder's place among the types given to Unify.
	Index     int
	Got, Want sqltype.Type
}

func (e *DriftError) Error() string {
	return fmt.Sprintf("its type %s does not match %s on another member; change one of them", describe(e.Got), describe(e.Want))
}

func describe(t sqltype.Type) string {
	if t.Name == "" {
		return fmt.Sprintf("(none, in %s)", t.Engine)
	}
	return fmt.Sprintf("%s (%s)", t.Name, t.Engine)
}

// Unify returns a column's type in the federation, given its type on each holder, the home member's first.
// text is the collation that the home database gives a new text column.
//
// The holders of the home engine decide the class and collation, and those that enforce their types widen it.
// An incompatible pair is a *DriftError.
func Unify(home sqltype.Engine, text sqltype.Collation, types []sqltype.Type) (sqltype.Type, error) {
	if len(types) == 0 {
		return sqltype.Type{}, errors.New("no member holds the column")
	}
	first := slices.IndexFunc(types, func(t sqltype.Type) bool { return t.Engine == home })
	if first < 0 {
		first = max(0, slices.IndexFunc(types, func(t sqltype.Type) bool { return t.Engine != sqltype.SQLite }))
	}
	u := unifier{home: home, text: text, native: types[first].Engine == home, logical: types[first]}
	if !u.native {
		u.logical = spell(home, text, shape(types[first]))
	}
	for i, t := range types {
		if t != types[first] && !u.add(t) {
			return sqltype.Type{}, &DriftError{Index: i, Got: t, Want: types[first]}
		}
	}
	return u.logical, nil
}

type unifier struct {
	home    sqltype.Engine
	text    sqltype.Collation
	logical sqltype.Type
	// native means that logical started as a holder's own type.
	native bool
}

func (u *unifier) add(t sqltype.Type) bool {
	switch {
	case u.home == sqltype.SQLite && t.Engine == sqltype.SQLite:
		return t.Affinity == u.logical.Affinity || keepsIntegers(t) && keepsIntegers(u.logical)
	case u.home == sqltype.SQLite:
		return storable(shape(t), u.logical)
	case t.Engine == u.home:
		return u.widen(t)
	case t.Engine == sqltype.SQLite:
		if !storable(shape(u.logical), t) {
			return false
		}
		// A declaration that SQLite does not enforce is a reason to widen only if it is explicit.
		s := shape(t)
		explicit := s.Class == sqltype.Text || s.Precision > 0 || s.Class == sqltype.Int && strings.Contains(strings.ToLower(t.Name), "big")
		if explicit && s.Class == u.logical.Class {
			u.widen(spell(u.home, u.text, s))
		}
		return true
	}
	s := shape(t)
	if s.Class == sqltype.Bool && u.logical.Class.IsNumber() || standsFor(s, shape(u.logical)) {
		return true
	}
	if u.native && s.Class == u.logical.Class && (isTemporal(s.Class) || s.Class == sqltype.Decimal && s.Precision == 0) {
		return true // another engine's default precision must not change how every value is printed
	}
	return u.widen(spell(u.home, u.text, s))
}

func keepsIntegers(t sqltype.Type) bool {
	return t.Affinity == sqltype.IntegerAffinity || t.Affinity == sqltype.NumericAffinity
}

func isTemporal(c sqltype.Class) bool { return c >= sqltype.Date && c <= sqltype.Instant }

// isTextual reports whether values of the class cross between engines as text.
func isTextual(c sqltype.Class) bool {
	return c == sqltype.Text || c == sqltype.Other || c >= sqltype.UUID
}

// standsFor reports whether a server's column of shape s is a usual stand-in for the logical type.
func standsFor(s, logical sqltype.Type) bool {
	switch logical.Class {
	case sqltype.Bool:
		return s.Class == sqltype.Bool || s.Class == sqltype.Int && s.Bits <= 16
	case sqltype.Timestamp, sqltype.Instant: // MySQL's two kinds do not line up with PostgreSQL's
		return s.Class != logical.Class && (s.Class == sqltype.Timestamp || s.Class == sqltype.Instant)
	case sqltype.Text:
		return false
	}
	return isTextual(logical.Class) && (s.Class == sqltype.Text || s.Class == logical.Class)
}

// storable reports whether SQLite's column is a usual home for values of the shape s.
func storable(s, column sqltype.Type) bool {
	switch c := column.Class; {
	case c == sqltype.Any:
		return true
	case s.Class == sqltype.Bool || s.Class.IsNumber():
		return c == sqltype.Bool || c.IsNumber()
	case s.Class == sqltype.Timestamp || s.Class == sqltype.Instant:
		return c == sqltype.Timestamp || c == sqltype.Instant || c == sqltype.Text || c == sqltype.Int
	case s.Class == sqltype.Bytes:
		return c == sqltype.Bytes
	case s.Class == sqltype.Text:
		return isTextual(c)
	default:
		return c == s.Class || c == sqltype.Text
	}
}

// widen makes the logical type hold the values of t, a type of the home engine, as well.
func (u *unifier) widen(t sqltype.Type) bool {
	have := u.logical
	s, ok := wider(have, t)
	switch {
	case !ok:
		return false
	case sameShape(s, have):
	case sameShape(s, t):
		u.logical = t
	default:
		u.logical = spell(u.home, u.text, s)
	}
	if u.logical.Class == have.Class {
		padded := u.logical.Collation.PadSpace
		u.logical.Collation = have.Collation
		if u.home == sqltype.Postgres { // there padding belongs to the type
			u.logical.Collation.PadSpace = padded
		}
	}
	return true
}

func sameShape(a, b sqltype.Type) bool {
	return a.Class == b.Class && a.Bits == b.Bits && a.Unsigned == b.Unsigned && a.Length == b.Length &&
		a.Precision == b.Precision && a.Scale == b.Scale && a.Labels == b.Labels && isFixed(a) == isFixed(b) &&
		capacity(a) == capacity(b)
}

// isFixed reports a type that pads its values to its length.
func isFixed(t sqltype.Type) bool {
	return t.Engine == sqltype.Postgres && t.Class == sqltype.Text && t.Collation.PadSpace ||
		t.Engine == sqltype.MySQL && strings.HasPrefix(t.Name, "binary")
}

var mysqlCapacities = map[string]int{
	"tinytext": 1<<8 - 1, "tinyblob": 1<<8 - 1, "text": 1<<16 - 1, "blob": 1<<16 - 1, "mediumtext": 1<<24 - 1, "mediumblob": 1<<24 - 1,
}

// capacity is the most bytes that a type without a length holds, or zero.
func capacity(t sqltype.Type) int {
	if t.Engine != sqltype.MySQL {
		return 0
	}
	return mysqlCapacities[t.Name]
}

// wider returns the shape that holds the values of two types of one server engine.
func wider(a, b sqltype.Type) (sqltype.Type, bool) {
	if a.Class > b.Class {
		a, b = b, a
	}
	switch {
	case a.Class == sqltype.Int && b.Class == sqltype.Int:
		if a.Unsigned != b.Unsigned {
			a.Bits, b.Bits, a.Unsigned = signedBits(a), signedBits(b), false
		}
		a.Bits = max(a.Bits, b.Bits)
	case (a.Class == sqltype.Int || a.Class == sqltype.Decimal) && b.Class == sqltype.Decimal:
		if a.Class == sqltype.Int {
			a.Precision = a.Bits*3/10 + 1
		}
		whole, scale := max(a.Precision-a.Scale, b.Precision-b.Scale), max(a.Scale, b.Scale)
		if a.Precision == 0 || b.Precision == 0 {
			whole, scale = 0, 0
		}
		b.Precision, b.Scale, b.Unsigned = whole+scale, scale, a.Unsigned && b.Unsigned
		return b, true
	case a.Class == sqltype.Float32 && b.Class == sqltype.Float64:
		return b, true
	case a.Class != b.Class:
		return a, false
	case a.Class == sqltype.Text || a.Class == sqltype.Bytes:
		return longer(a, b), true
	case a.Class == sqltype.Enum: // labels added at the end keep every position
		if strings.HasPrefix(b.Labels, a.Labels) {
			return b, true
		}
		return a, strings.HasPrefix(a.Labels, b.Labels)
	case a.Class == sqltype.Other || a.Class == sqltype.Array || a.Class == sqltype.JSON:
		return a, a.Name == b.Name
	default:
		a.Scale = max(a.Scale, b.Scale)
	}
	return a, true
}

func longer(a, b sqltype.Type) sqltype.Type {
	if a.Name == b.Name {
		return a
	}
	s := sqltype.Type{Class: a.Class}
	if a.Length > 0 && b.Length > 0 {
		s.Length = max(a.Length, b.Length)
	}
	switch {
	case isFixed(a) && a.Length == s.Length && (a.Class == sqltype.Text || b.Length == a.Length):
		return a
	case isFixed(a) && isFixed(b) && a.Class == sqltype.Text:
		return b
	}
	return s
}
