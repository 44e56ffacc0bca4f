package dialect

import (
	"cmp"
	"database/sql/driver"
	"strings"
	"unsafe"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

// view returns a string or []byte value as a string without copying it, so the result must not be kept.
func view(v driver.Value) string {
	if b, ok := v.([]byte); ok {
		return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // read only, and only while v is valid
	}
	s, _ := v.(string)
	return s
}

func isText(v driver.Value) bool {
	switch v.(type) {
	case string, []byte:
		return true
	}
	return false
}

func appendText(dst []byte, v driver.Value) ([]byte, bool) { return append(dst, view(v)...), isText(v) }

func trimSpaces(s string) string { return strings.TrimRight(s, " ") }

var bytesOrder = merge.Order{
	Compare:   func(a, b driver.Value) int { return strings.Compare(view(a), view(b)) },
	AppendKey: func(dst []byte, v driver.Value) []byte { return append(dst, view(v)...) },
}

// collatedOrder reproduces as much of a collation as Go can. Engines differ in how they ignore trailing spaces,
// which comparePadded does.
func collatedOrder(c sqltype.Collation, comparePadded func(a, b string) int) merge.Order {
	order := bytesOrder
	if c.PadSpace {
		order = merge.Order{
			Compare:   func(a, b driver.Value) int { return comparePadded(view(a), view(b)) },
			AppendKey: func(dst []byte, v driver.Value) []byte { return append(dst, trimSpaces(view(v))...) },
		}
	}
	switch c.Comparison {
	case sqltype.Bytewise:
		return order
	case sqltype.ASCIIFold:
		return merge.Order{Compare: compareFolded, AppendKey: appendFoldedKey}
	case sqltype.Linguistic:
		return merge.Order{AppendKey: order.AppendKey}
	default:
		return merge.Order{}
	}
}

// compareTrimmed drops trailing spaces, as PostgreSQL's char(n) and SQLite's RTRIM do.
func compareTrimmed(a, b string) int { return strings.Compare(trimSpaces(a), trimSpaces(b)) }

// compareSpaceFilled extends the shorter text with spaces, as MySQL does: "a\t" is below "a".
func compareSpaceFilled(a, b string) int {
	n := min(len(a), len(b))
	return cmp.Or(strings.Compare(a[:n], b[:n]), compareWithSpaces(a[n:]), -compareWithSpaces(b[n:]))
}

func compareWithSpaces(s string) int {
	if s = strings.TrimLeft(s, " "); s == "" {
		return 0
	}
	return cmp.Compare(s[0], ' ')
}

func foldASCII(c byte) byte {
	if c >= 'A' && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// compareFolded is SQLite's NOCASE, which past a NUL byte compares only the lengths.
func compareFolded(a, b driver.Value) int {
	x, y := view(a), view(b)
	for i := range min(len(x), len(y)) {
		if order := cmp.Compare(foldASCII(x[i]), foldASCII(y[i])); order != 0 {
			return order
		}
		if x[i] == 0 {
			break
		}
	}
	return cmp.Compare(len(x), len(y))
}

func appendFoldedKey(dst []byte, v driver.Value) []byte {
	s := view(v)
	for i := range len(s) {
		dst = append(dst, foldASCII(s[i]))
		if s[i] == 0 {
			return appendIntKey(dst, int64(len(s)))
		}
	}
	return dst
}

// labelPositions numbers an enum's labels from 1.
func labelPositions(labels string) map[string]int64 {
	positions := map[string]int64{}
	for label := range strings.SplitSeq(strings.TrimSuffix(labels, "\x00"), "\x00") {
		positions[label] = int64(len(positions) + 1)
	}
	return positions
}

// enumOrder orders labels by position. Those that the type does not list, as MySQL's empty error value, come first.
func enumOrder(labels string) merge.Order {
	positions := labelPositions(labels)
	return merge.Order{
		Compare: func(a, b driver.Value) int {
			return cmp.Or(cmp.Compare(positions[view(a)], positions[view(b)]), bytesOrder.Compare(a, b))
		},
		AppendKey: bytesOrder.AppendKey,
	}
}

func quoteWith(mark, name string) string {
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}
