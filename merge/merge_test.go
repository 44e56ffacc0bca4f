package merge_test

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/merge"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// parse reads rows such as "1,a 2,-": a number is an int64, "-" is NULL and anything else is []byte.
func parse(text string) [][]driver.Value {
	var rows [][]driver.Value
	for _, line := range strings.Fields(text) {
		var row []driver.Value
		for cell := range strings.SplitSeq(line, ",") {
			if n, err := strconv.ParseInt(cell, 10, 64); err == nil {
				row = append(row, n)
			} else if cell == "-" {
				row = append(row, nil)
			} else {
				row = append(row, []byte(cell))
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func format(rows [][]driver.Value) string {
	var lines []string
	for _, row := range rows {
		var cells []string
		for _, v := range row {
			switch v := v.(type) {
			case nil:
				cells = append(cells, "-")
			case []byte:
				cells = append(cells, string(v))
			default:
				cells = append(cells, fmt.Sprint(v))
			}
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	return strings.Join(lines, " ")
}

// source behaves as a driver's rows do: each Next, and Close, overwrites the bytes of the row before.
type source struct {
	width        int
	rows         [][]driver.Value
	err          error // follows the rows in place of io.EOF
	closeErr     error
	buffer       []byte
	read, closed int
}

func from(width int, text string) *source { return &source{width: width, rows: parse(text)} }

func (s *source) Width() int { return s.width }

func (s *source) Next(dest []driver.Value) error {
	clear(s.buffer)
	if s.read == len(s.rows) {
		return cmp.Or(s.err, io.EOF)
	}
	s.buffer = s.buffer[:0]
	for i, v := range s.rows[s.read] {
		if b, ok := v.([]byte); ok {
			s.buffer = append(s.buffer, b...)
			v = s.buffer[len(s.buffer)-len(b):]
		}
		dest[i] = v
	}
	s.read++
	return nil
}

func (s *source) Close() error {
	clear(s.buffer)
	s.closed++
	return s.closeErr
}

func collect(t testing.TB, s merge.Stream) [][]driver.Value {
	t.Helper()
	rows, err := merge.Collect(s, "test", nil)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func expect(t *testing.T, s merge.Stream, want string) {
	t.Helper()
	if got := format(collect(t, s)); got != want {
		t.Errorf("got  %.300s\nwant %.300s", got, want)
	}
}

var numbers = merge.Order{
	Compare:   func(a, b driver.Value) int { return cmp.Compare(a.(int64), b.(int64)) },
	AppendKey: func(dst []byte, v driver.Value) []byte { return strconv.AppendInt(dst, v.(int64), 10) },
}

var caseBlind = merge.Order{
	Compare: func(a, b driver.Value) int {
		return bytes.Compare(bytes.ToLower(a.([]byte)), bytes.ToLower(b.([]byte)))
	},
	AppendKey: func(dst []byte, v driver.Value) []byte { return append(dst, bytes.ToLower(v.([]byte))...) },
}

// ranker is caseBlind behind Rank. It fails if a call repeats a value or has nothing to compare.
type ranker struct{ calls, sent, largest int }

func (r *ranker) order() merge.Order {
	return merge.Order{Rank: func(values []driver.Value) ([]int64, error) {
		r.calls++
		r.sent += len(values)
		r.largest = max(r.largest, len(values))
		seen := map[string]bool{}
		var folded []string
		for _, v := range values {
			seen[string(v.([]byte))] = true
			folded = append(folded, strings.ToLower(string(v.([]byte))))
		}
		if len(seen) != len(values) || len(values) < 2 {
			return nil, fmt.Errorf("asked to rank %d values, %d of them distinct", len(values), len(seen))
		}
		sorted := slices.Compact(slices.Sorted(slices.Values(folded)))
		ranks := make([]int64, len(values))
		for i, s := range folded {
			place, _ := slices.BinarySearch(sorted, s)
			ranks[i] = int64(place + 1)
		}
		return ranks, nil
	}}
}

// eachOrder runs a test with a case-blind order that Go knows, and with one that only Rank does.
func eachOrder(t *testing.T, test func(t *testing.T, text merge.Order)) {
	t.Helper()
	t.Run("compare", func(t *testing.T) { test(t, caseBlind) })
	t.Run("rank", func(t *testing.T) { test(t, new(ranker).order()) })
}

func key(column int, o merge.Order) merge.Key { return merge.Key{Column: column, Order: o} }

func ascending(column int, o merge.Order) []merge.SortKey {
	return []merge.SortKey{{Key: key(column, o)}}
}

type intTotal int64

func integers() merge.Total { return new(intTotal) }

func (t *intTotal) Add(v driver.Value) error              { *t += intTotal(v.(int64)); return nil }
func (t *intTotal) Sum() (driver.Value, error)            { return int64(*t), nil }
func (t *intTotal) Avg(count int64) (driver.Value, error) { return float64(*t) / float64(count), nil }

// operators builds every operator over a stream of one text column.
func operators(text merge.Order, b *merge.Budget) map[string]func(merge.Stream) merge.Stream {
	k := key(0, text)
	return map[string]func(merge.Stream) merge.Stream{
		"concat":   func(in merge.Stream) merge.Stream { return merge.Concat(from(1, "a"), in, from(1, "z")) },
		"ordered":  func(in merge.Stream) merge.Stream { return merge.Ordered(ascending(0, text), from(1, "a z"), in) },
		"sort":     func(in merge.Stream) merge.Stream { return merge.Sort(in, ascending(0, text), -1, b) },
		"top":      func(in merge.Stream) merge.Stream { return merge.Sort(in, ascending(0, text), 5000, b) },
		"distinct": func(in merge.Stream) merge.Stream { return merge.Distinct(in, []merge.Key{k}, b) },
		"limit":    func(in merge.Stream) merge.Stream { return merge.Limit(in, 1, -1) },
		"project":  func(in merge.Stream) merge.Stream { return merge.Project(in, []int{0, 0}) },
		"prefetch": func(in merge.Stream) merge.Stream { return merge.Prefetch(in, nil) },
		"group": func(in merge.Stream) merge.Stream {
			return merge.Aggregate(in, []merge.Key{k}, []merge.Combiner{merge.First(0)}, b)
		},
		"extreme": func(in merge.Stream) merge.Stream {
			return merge.Aggregate(in, nil, []merge.Combiner{merge.Extreme(k, true, 0)}, b)
		},
		"count distinct": func(in merge.Stream) merge.Stream {
			return merge.Aggregate(in, nil, []merge.Combiner{merge.CountDistinct(k)}, b)
		},
	}
}

func words(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "w%07d ", i)
	}
	return text.String()
}

func drain(s merge.Stream) error {
	for row := make([]driver.Value, s.Width()); ; {
		if err := s.Next(row); err != nil {
			return err
		}
	}
}

func TestInputFailureFailsTheResult(t *testing.T) {
	lost := fmt.Errorf("connection lost: %w", io.EOF)
	eachOrder(t, func(t *testing.T, text merge.Order) {
		for name, build := range operators(text, nil) {
			for _, rows := range []int{0, 1, 2, 3000} {
				in := from(1, words(rows))
				in.err = lost
				s := build(in)
				if first, again := drain(s), drain(s); !errors.Is(first, lost) || !errors.Is(again, lost) {
					t.Errorf("%s after %d rows: got %v, then %v", name, rows, first, again)
				}
				if err := s.Close(); err != nil {
					t.Error(err)
				}
			}
		}
	})
}

func TestCloseClosesInputsOnceAndFreesMemory(t *testing.T) {
	const limit = 1 << 20
	eachOrder(t, func(t *testing.T, text merge.Order) {
		budget := merge.NewBudget(limit)
		for name, build := range operators(text, budget) {
			for reads := range 3 {
				in := from(1, words(100))
				in.closeErr = io.ErrClosedPipe
				s := build(in)
				row := make([]driver.Value, s.Width())
				for range reads {
					_ = s.Next(row)
				}
				if first, again := s.Close(), s.Close(); !errors.Is(first, io.ErrClosedPipe) || again != nil || in.closed != 1 {
					t.Errorf("%s: Close gave %v, then %v, and closed its input %d times", name, first, again, in.closed)
				}
				if err := s.Next(row); err == nil || errors.Is(err, io.EOF) {
					t.Errorf("%s: Next after Close gave %v", name, err)
				}
				if err := budget.Take("all", limit); err != nil {
					t.Fatalf("%s kept memory: %v", name, err)
				}
				budget.Give(limit)
			}
		}
	})
}

func TestBudgetRefusalNamesStepAndOption(t *testing.T) {
	steps := map[string]string{"sort": "sorting", "top": "sorting", "distinct": "duplicates", "group": "grouping", "count distinct": "grouping"}
	eachOrder(t, func(t *testing.T, text merge.Order) {
		for name, step := range steps {
			in := from(1, words(4000))
			_, err := merge.Collect(operators(text, merge.NewBudget(10_000))[name](in), "test", nil)
			if !errors.Is(err, api.ErrUnsupported) || !strings.Contains(err.Error(), step) || !strings.Contains(err.Error(), "maxMemory") {
				t.Errorf("%s: got %v", name, err)
			}
			if in.read > 500 {
				t.Errorf("%s read %d rows before refusing", name, in.read)
			}
		}
	})
	if _, err := merge.Collect(from(1, words(4000)), "fetching", merge.NewBudget(10_000)); err == nil || !strings.Contains(err.Error(), "fetching") {
		t.Errorf("Collect: got %v", err)
	}
}

func TestRankFailureFailsTheResult(t *testing.T) {
	for want, order := range map[string]merge.Order{
		"engine down":     {Rank: func([]driver.Value) ([]int64, error) { return nil, errors.New("engine down") }},
		"returned 1 rank": {Rank: func([]driver.Value) ([]int64, error) { return []int64{1}, nil }},
		"neither":         {},
	} {
		for _, name := range []string{"ordered", "sort", "top", "distinct", "group", "extreme", "count distinct"} {
			_, err := merge.Collect(operators(order, nil)[name](from(1, "b c")), "test", nil)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		}
	}
}

func TestRankIsCalledOnceOrNotAtAll(t *testing.T) {
	for _, name := range []string{"sort", "top", "distinct", "group", "extreme", "count distinct"} {
		for rows, want := range map[string]int{"": 0, "- -": 0, "a - a a": 0, "a b - A a": 1, words(3000): 1} {
			var r ranker
			collect(t, operators(r.order(), nil)[name](from(1, rows)))
			if r.calls != want {
				t.Errorf("%s of %.20q: %d calls, want %d", name, rows, r.calls, want)
			}
		}
	}
}

func TestMisuseIsAnError(t *testing.T) {
	for name, s := range map[string]merge.Stream{
		"concat":    merge.Concat(from(1, "1"), from(2, "1,2")),
		"ordered":   merge.Ordered(ascending(1, numbers), from(1, "1"), from(1, "1")),
		"sort":      merge.Sort(from(1, "1"), ascending(-1, numbers), -1, nil),
		"distinct":  merge.Distinct(from(1, "1"), []merge.Key{key(1, numbers)}, nil),
		"project":   merge.Project(from(1, "1"), []int{1}),
		"aggregate": merge.Aggregate(from(1, "1"), nil, []merge.Combiner{merge.Avg(0, 1, integers)}, nil),
		"count":     merge.Aggregate(from(1, "a"), nil, []merge.Combiner{merge.Count(0)}, nil),
	} {
		if _, err := merge.Collect(s, "test", nil); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestConcat(t *testing.T) {
	expect(t, merge.Concat(from(1, "b a"), from(1, ""), from(1, "- c")), "b a - c")
	expect(t, merge.Concat(), "")
}

func TestLimit(t *testing.T) {
	for _, c := range []struct {
		offset, count int64
		want          string
		read          int
	}{{0, 2, "a b", 2}, {1, 2, "b c", 3}, {3, -1, "d", 4}, {9, 1, "", 4}, {2, 0, "", 0}} {
		in := from(1, "a b c d")
		expect(t, merge.Limit(in, c.offset, c.count), c.want)
		if in.read != c.read {
			t.Errorf("%+v: read %d rows", c, in.read)
		}
	}
}

func TestProject(t *testing.T) {
	expect(t, merge.Project(from(3, "1,a,x 2,b,-"), []int{2, 0, 0}), "x,1,1 -,2,2")
}

func TestCollectKeepsEmptyBytesApartFromNull(t *testing.T) {
	rows := collect(t, merge.Rows(2, [][]driver.Value{{[]byte{}, nil}}))
	if b, ok := rows[0][0].([]byte); !ok || b == nil || rows[0][1] != nil {
		t.Errorf("got %#v", rows)
	}
}

func TestDistinct(t *testing.T) {
	eachOrder(t, func(t *testing.T, text merge.Order) {
		keys := []merge.Key{key(0, text), key(1, text)}
		expect(t, merge.Distinct(from(3, "B,x,1 a,x,2 b,X,3 -,x,4 x,-,5 -,X,6 ab,c,7 a,bc,8 -,-,9 -,-,10"), keys, nil),
			"B,x,1 a,x,2 -,x,4 x,-,5 ab,c,7 a,bc,8 -,-,9")
	})
}

func TestDistinctStreams(t *testing.T) {
	in := from(1, "a a b c d")
	expect(t, merge.Limit(merge.Distinct(in, []merge.Key{key(0, caseBlind)}, nil), 0, 2), "a b")
	if in.read != 3 {
		t.Errorf("read %d rows", in.read)
	}
}
