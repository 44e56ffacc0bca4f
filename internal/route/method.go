package route

import (
	"fmt"
	"strings"
	"time"
)

// MethodKind is a way to map keys to members.
type MethodKind uint8

// The kinds of method.
const (
	Hash MethodKind = iota
	Mod
	Range
	List
)

func (k MethodKind) String() string { return [...]string{"hash", "mod", "range", "list"}[k] }

// Method is a sharding method as the user wrote it, before the column's type is known. The zero value is hash.
type Method struct {
	Kind MethodKind
	// Bounds holds, for Range, the lowest key of each member but the first.
	Bounds []string
	// Groups holds, for List, each member's keys.
	Groups [][]string
	// Clocks lists the ways in which the MySQL members' drivers spell a time.Time. None means UTC.
	Clocks []Clock
}

// Clock is the loc and timeTruncate of a MySQL connection.
type Clock struct {
	Zone     *time.Location
	Truncate time.Duration
}

// Check reports what is wrong with the method for any column on so many members.
func (m Method) Check(members int) error {
	if members < 1 || members > MaxMembers {
		return fmt.Errorf("a table is sharded over 1 to %d members, not %d", MaxMembers, members)
	}
	if m.Kind == Range && len(m.Bounds) != members-1 {
		return fmt.Errorf("range has %d bound(s), but %d member(s) need %d: give the lowest key of each member after the first",
			len(m.Bounds), members, members-1)
	}
	if m.Kind == List && len(m.Groups) != members {
		return fmt.Errorf("list has %d group(s) for %d member(s): give each member one group, as in list(de|fr,us)",
			len(m.Groups), members)
	}
	if err := checkAscending(m.Bounds); err != nil {
		return err
	}
	owners := map[string]int{}
	for member, group := range m.Groups {
		for _, text := range group {
			if owner, seen := owners[text]; seen && owner != member {
				return fmt.Errorf("list has %q in two groups: a key belongs to one member", text)
			}
			owners[text] = member
		}
	}
	return nil
}

// checkAscending refuses bounds that rise neither as numbers nor as text, whatever the column turns out to be.
func checkAscending(bounds []string) error {
	for i := 1; i < len(bounds); i++ {
		low, high := bounds[i-1], bounds[i]
		a, aIsNumber := parseDecimal(low)
		b, bIsNumber := parseDecimal(high)
		if low == high || aIsNumber && bIsNumber && a.Cmp(b) >= 0 && low > high {
			return errBoundOrder(low, high)
		}
	}
	return nil
}

func errBoundOrder(low, high string) error {
	return fmt.Errorf("range bound %q is not above %q: list the bounds in ascending order", high, low)
}

// String spells the method as a DSN does, without quotes.
func (m Method) String() string {
	switch m.Kind {
	case Range:
		return "range(" + strings.Join(m.Bounds, ",") + ")"
	case List:
		groups := make([]string, len(m.Groups))
		for i, group := range m.Groups {
			groups[i] = strings.Join(group, "|")
		}
		return "list(" + strings.Join(groups, ",") + ")"
	default:
		return m.Kind.String()
	}
}
