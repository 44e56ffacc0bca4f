package translate

import (
	"database/sql/driver"
	"slices"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
)

// WriteKeys writes a parenthesised condition that keeps at least the rows whose column is among the carried values of
// its logical type. It takes any number of them.
func WriteKeys(b *dialect.Builder, to dialect.Dialect, c Column, values []driver.Value) error {
	values = slices.DeleteFunc(slices.Clone(values), func(v driver.Value) bool { return v == nil })
	b.WriteString("(")
	defer b.WriteString(")")
	if !comparesAsStored(c) {
		among(c, values).Write(b)
		return nil
	}
	convert, err := Converter(c.Logical, c.Actual)
	if err != nil {
		return err
	}
	if convert != nil {
		stored := values[:0]
		for _, v := range values {
			if v, err := convert(v); err == nil { // no row holds a value that does not fit
				stored = append(stored, v)
			}
		}
		values = stored
	}
	return to.WriteIn(b, c.SQL, c.Actual, values)
}

// comparesAsStored reports whether a logical value has one form on the member, and equals no value of another form.
func comparesAsStored(c Column) bool {
	switch {
	case c.Logical == c.Actual:
		return true
	case c.Logical.Class == sqltype.Text:
		return c.Actual.Class == sqltype.Text && equalityOf(c.Logical) == sameBytes && !c.Logical.Collation.PadSpace
	case c.Logical.Class == sqltype.Int:
		return c.Actual.Class == sqltype.Int
	}
	servers := c.Logical.Engine != sqltype.SQLite && c.Actual.Engine != sqltype.SQLite
	return servers && c.Logical.Class == c.Actual.Class && (c.Actual.Class == sqltype.Decimal || isMoment(c))
}

func among(c Column, carried []driver.Value) condition {
	s := shape(c.Logical)
	values := make([]plain, len(carried))
	for i, v := range carried {
		p, err := decode(s, v)
		if err != nil {
			return notNull(c).loosely()
		}
		if m, ok := p.(moment); ok {
			p = m.Time
		}
		values[i] = p
	}
	if found := in(c, values, false); found.params <= maxFilterParams {
		return found
	}
	return notNull(c).loosely()
}

// MatchesExactly reports whether WriteKeys keeps no other rows than those it is asked for.
func MatchesExactly(c Column) bool { return comparesAsStored(c) }
