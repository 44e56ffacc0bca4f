package difftest

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Order says whether the order of rows is compared.
type Order int

const (
	AsWritten Order = iota // if the statement has an ORDER BY outside all parentheses
	Ordered
	Unordered
)

// Tolerance is how far two results may differ. The zero value allows only what SQL leaves open for every statement.
// Columns count from 1.
type Tolerance struct {
	Order       Order
	Sorted      []int // only these columns need to come in the same order; overrides Order
	Ignore      []int // columns whose values are not compared
	FloatDigits int   // significant digits to which floats agree; 0 means all
	Fold        bool  // text may differ in case, accents and trailing spaces, and an integer may be a float
}

// shownRows is how many rows of each side a failure prints.
const shownRows = 5

// fingerprint is a row as it is compared: exact text, and the floats that need only be near.
type fingerprint struct {
	exact  string
	floats []float64
	row    []any
}

func (t Tolerance) fingerprints(rows [][]any, compared func(column int) bool) []fingerprint {
	prints := make([]fingerprint, len(rows))
	for i, row := range rows {
		prints[i].row = row
		var exact strings.Builder
		for j, v := range row {
			if !compared(j + 1) {
				continue
			}
			if f, ok := finite(v); ok && t.FloatDigits > 0 {
				prints[i].floats = append(prints[i].floats, f)
				fmt.Fprintf(&exact, "%T,", v)
				continue
			}
			if t.Fold {
				v = fold(v)
			}
			exact.WriteString(typed(v) + ",")
		}
		prints[i].exact = exact.String()
	}
	return prints
}

func (t Tolerance) same(a, b fingerprint) bool {
	return a.exact == b.exact && slices.EqualFunc(a.floats, b.floats, func(x, y float64) bool {
		// Below 1 the margin is absolute, since a sum that should be 0 has no right digits.
		return math.Abs(x-y) <= math.Pow10(-t.FloatDigits)*max(math.Abs(x), math.Abs(y), 1)
	})
}

// diffRows returns nil if the federation's rows, got, pass for the oracle's. t.Order must be decided.
func (t Tolerance) diffRows(got, want [][]any) error {
	kept := func(column int) bool { return !slices.Contains(t.Ignore, column) }
	g, w := t.fingerprints(got, kept), t.fingerprints(want, kept)
	if t.firstDifference(g, w) < 0 {
		return nil
	}
	if extra, missing := t.unmatched(g, w); len(extra)+len(missing) > 0 {
		return fmt.Errorf("rows differ: got %d, want %d%s%s", len(got), len(want),
			listRows("only in the federation", extra), listRows("only in the oracle", missing))
	}
	if len(t.Sorted) > 0 {
		sorted := func(column int) bool { return slices.Contains(t.Sorted, column) }
		g, w = t.fingerprints(got, sorted), t.fingerprints(want, sorted)
	} else if t.Order == Unordered {
		return nil
	}
	if i := t.firstDifference(g, w); i >= 0 {
		return fmt.Errorf("order differs from row %d of %d%s%s", i+1, len(got), listRows("got", g[i:]), listRows("want", w[i:]))
	}
	return nil
}

func (t Tolerance) firstDifference(got, want []fingerprint) int {
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || !t.same(got[i], want[i]) {
			return i
		}
	}
	return -1
}

// unmatched pairs the rows off as multisets and returns those left on each side.
func (t Tolerance) unmatched(got, want []fingerprint) (extra, missing []fingerprint) {
	// Sorting puts a row's partner at or near the front of its bucket.
	byFloats := func(a, b fingerprint) int { return slices.Compare(a.floats, b.floats) }
	want = slices.SortedStableFunc(slices.Values(want), byFloats)
	buckets := map[string][]fingerprint{}
	for _, g := range slices.SortedStableFunc(slices.Values(got), byFloats) {
		buckets[g.exact] = append(buckets[g.exact], g)
	}
	for _, w := range want {
		bucket := buckets[w.exact]
		i := slices.IndexFunc(bucket, func(g fingerprint) bool { return t.same(g, w) })
		if i < 0 {
			missing = append(missing, w)
			continue
		}
		bucket[i] = bucket[0]
		buckets[w.exact] = bucket[1:]
	}
	for _, g := range got {
		extra = append(extra, buckets[g.exact]...)
		delete(buckets, g.exact)
	}
	return extra, missing
}

func listRows(label string, rows []fingerprint) string {
	if len(rows) == 0 {
		return ""
	}
	text := "\n  " + label + ":"
	for _, r := range rows[:min(len(rows), shownRows)] {
		text += fmt.Sprintf("\n    %.400s", join(r.row, typed, ", "))
	}
	if len(rows) > shownRows {
		text += fmt.Sprintf("\n    and %d more", len(rows)-shownRows)
	}
	return text
}

func join(row []any, format func(any) string, separator string) string {
	values := make([]string, len(row))
	for i, v := range row {
		values[i] = format(v)
	}
	return strings.Join(values, separator)
}

// typed spells a value so that two are spelled alike only if their Go types and contents are the same.
func typed(v any) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case int64:
		return strconv.FormatInt(v, 10)
	case string:
		return strconv.Quote(v)
	case []byte:
		return "[]byte(" + strconv.Quote(string(v)) + ")"
	default:
		return fmt.Sprintf("%T(%s)", v, plain(v))
	}
}

// plain spells a value for expected text, where types would differ between engines.
func plain(v any) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case []byte:
		return string(v)
	case time.Time:
		return v.Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(v)
	}
}

func finite(v any) (f float64, ok bool) {
	switch v := v.(type) {
	case float64:
		f = v
	case float32:
		f = float64(v)
	default:
		return 0, false
	}
	return f, !math.IsNaN(f) && !math.IsInf(f, 0)
}

func fold(v any) any {
	switch v := v.(type) {
	case []byte:
		return []byte(foldText(string(v)))
	case string:
		return foldText(v)
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<53 {
			return int64(v)
		}
		return v
	default:
		return v
	}
}

func foldText(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(strings.TrimRight(s, " ")))
}
