package merge_test

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/merge"
)

// randomRows has a text that varies in case, a small number, either of them NULL at times, and the row's position.
func randomRows(r *rand.Rand, n, variety int) [][]driver.Value {
	rows := make([][]driver.Value, n)
	for i := range rows {
		rows[i] = []driver.Value{fmt.Appendf(nil, "%c%d", "aAbB"[r.IntN(4)], r.IntN(variety)), r.Int64N(3), int64(i)}
		if r.IntN(8) == 0 {
			rows[i][r.IntN(2)] = nil
		}
	}
	return rows
}

// sortByHand orders by text, descending with NULL first, then by number, ascending with NULL last.
func sortByHand(rows [][]driver.Value) [][]driver.Value {
	keyOf := func(row []driver.Value) (string, int64) {
		text, number := "~", int64(9)
		if row[0] != nil {
			text = strings.ToLower(string(row[0].([]byte)))
		}
		if row[1] != nil {
			number = row[1].(int64)
		}
		return text, number
	}
	return slices.SortedStableFunc(slices.Values(rows), func(a, b []driver.Value) int {
		aText, aNumber := keyOf(a)
		bText, bNumber := keyOf(b)
		return cmp.Or(cmp.Compare(bText, aText), cmp.Compare(aNumber, bNumber))
	})
}

func twoKeys(text merge.Order) []merge.SortKey {
	return []merge.SortKey{{Key: key(0, text), Desc: true, NullsFirst: true}, {Key: key(1, numbers)}}
}

func TestSortIsStableAndKeepsTheTop(t *testing.T) {
	eachOrder(t, func(t *testing.T, text merge.Order) {
		r := rand.New(rand.NewPCG(1, 1))
		for _, n := range []int{0, 1, 7, 1500} {
			rows := randomRows(r, n, 20)
			want := sortByHand(rows)
			expect(t, merge.Sort(&source{width: 3, rows: rows}, twoKeys(text), -1, nil), format(want))
			for _, keep := range []int{0, 1, 300, math.MaxInt} {
				expect(t, merge.Sort(&source{width: 3, rows: rows}, twoKeys(text), int64(keep), nil), format(want[:min(keep, n)]))
			}
		}
	})
}

func TestTopNeedsMemoryForItsRowsOnly(t *testing.T) {
	eachOrder(t, func(t *testing.T, text merge.Order) {
		descending := []merge.SortKey{{Key: key(0, text), Desc: true}}
		expect(t, merge.Sort(from(1, words(5000)), descending, 2, merge.NewBudget(5000)), "w0004999 w0004998")
	})
}

func TestOrderedEqualsStableSort(t *testing.T) {
	eachOrder(t, func(t *testing.T, text merge.Order) {
		r := rand.New(rand.NewPCG(2, 2))
		for _, sizes := range [][]int{{}, {5}, {0, 0}, {0, 3, 1}, {9, 9, 9, 9, 9}, {2048, 2048}, {5000, 3, 2500}} {
			var (
				all    [][]driver.Value
				inputs []merge.Stream
			)
			for i, n := range sizes {
				rows := sortByHand(randomRows(r, n, 1+500*i))
				all = append(all, rows...)
				inputs = append(inputs, &source{width: 3, rows: rows})
			}
			expect(t, merge.Ordered(twoKeys(text), inputs...), format(sortByHand(all)))
		}
	})
}

func TestOrderedStreams(t *testing.T) {
	eachOrder(t, func(t *testing.T, text merge.Order) {
		a, b := from(1, words(10_000)), from(1, words(10_000))
		expect(t, merge.Limit(merge.Ordered(ascending(0, text), a, b), 0, 3), "w0000000 w0000000 w0000001")
		if most := map[bool]int{true: 2, false: 2048}[text.Compare != nil]; a.read > most || b.read > most {
			t.Errorf("read %d and %d rows", a.read, b.read)
		}
	})
}

func TestOrderedRanksSparingly(t *testing.T) {
	many := parse(words(60_000))
	for name, c := range map[string]struct {
		inputs      [][][]driver.Value
		calls, sent int
	}{
		"one live input":   {[][][]driver.Value{nil, many, nil}, 0, 0},
		"one value":        {[][][]driver.Value{parse("a a"), parse("a -")}, 0, 0},
		"short inputs":     {[][][]driver.Value{parse("a c"), parse("b c"), parse("A")}, 1, 4},
		"disjoint ranges":  {[][][]driver.Value{many[:20_000], many[20_000:40_000], many[40_000:]}, 10, 55_000},
		"the same, in all": {[][][]driver.Value{many[:20_000], many[:20_000]}, 10, 30_000},
	} {
		var (
			r      ranker
			inputs []merge.Stream
		)
		for _, rows := range c.inputs {
			inputs = append(inputs, &source{width: 1, rows: rows})
		}
		collect(t, merge.Ordered(ascending(0, r.order()), inputs...))
		if r.calls > c.calls || r.sent > c.sent || r.largest > 3*8192 {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestLaterKeyIsRankedOnlyForTies(t *testing.T) {
	var r ranker
	keys := append(ascending(0, numbers), ascending(1, r.order())...)
	expect(t, merge.Sort(from(2, "2,a 1,b"), keys, -1, nil), "1,b 2,a")
	if r.calls != 0 {
		t.Errorf("%d calls", r.calls)
	}
}

func BenchmarkOrdered(b *testing.B) {
	rows := make([][]driver.Value, b.N/4+1)
	for i := range rows {
		rows[i] = []driver.Value{int64(i), "text"}
	}
	var inputs []merge.Stream
	b.ResetTimer()
	for range 4 {
		inputs = append(inputs, merge.Prefetch(merge.Rows(2, rows), nil))
	}
	s := merge.Ordered(ascending(0, numbers), inputs...)
	_ = drain(s)
	_ = s.Close()
}
