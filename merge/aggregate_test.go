package merge_test

import (
	"database/sql/driver"
	"errors"
	"strings"
	"testing"

	"github.com/federate/federate/merge"
)

// combiners reads rows of a group, a sum, a count and a text.
func combiners(text merge.Order) []merge.Combiner {
	return []merge.Combiner{
		merge.First(0), merge.Sum(1, integers), merge.Count(2), merge.Avg(1, 2, integers),
		merge.Extreme(key(3, text), false, 3), merge.Extreme(key(3, text), true, 1), merge.CountDistinct(key(3, text)),
	}
}

func TestAggregate(t *testing.T) {
	const rows = "b,1,1,z A,2,1,y -,5,2,q B,4,2,M c,-,0,- a,-,-,- b,7,1,m B,3,1,Z -,1,1,Q"
	eachOrder(t, func(t *testing.T, text merge.Order) {
		groups := []merge.Key{key(0, text)}
		expect(t, merge.Aggregate(from(4, rows), groups, combiners(text), nil),
			"b,15,5,3,M,1,2 A,2,1,2,y,2,1 -,6,3,2,q,5,1 c,-,0,-,-,-,0")
		expect(t, merge.Aggregate(from(4, "b,1,1,z a,2,3,Y"), nil, combiners(text), nil), "b,3,4,0.75,Y,1,2")
		expect(t, merge.Aggregate(from(4, ""), nil, combiners(text), nil), "-,-,0,-,-,-,0")
		expect(t, merge.Aggregate(from(4, ""), groups, combiners(text), nil), "")
	})
	t.Run("only groups ranked", func(t *testing.T) {
		groups := []merge.Key{key(0, new(ranker).order())}
		expect(t, merge.Limit(merge.Aggregate(from(4, rows), groups, combiners(caseBlind), nil), 0, 1), "b,15,5,3,M,1,2")
	})
}

func TestAggregateMemoryFollowsDistinctValues(t *testing.T) {
	eachOrder(t, func(t *testing.T, text merge.Order) {
		in := from(4, strings.Repeat("a,1,1,x A,1,1,y b,1,1,X ", 5000))
		expect(t, merge.Aggregate(in, []merge.Key{key(0, text)}, combiners(text), merge.NewBudget(8000)),
			"a,10000,10000,1,x,1,2 b,5000,5000,1,X,1,1")
	})
}

func TestOrderWithoutAppendKeyGroupsByCompare(t *testing.T) {
	groups := []merge.Key{key(0, merge.Order{Compare: caseBlind.Compare})}
	expect(t, merge.Aggregate(from(2, "b,1 a,1 B,1"), groups, []merge.Combiner{merge.First(0), merge.Count(1)}, nil), "b,2 a,1")
}

var errOverflow = errors.New("overflow")

type smallTotal struct{ intTotal }

func (t *smallTotal) Sum() (driver.Value, error) {
	if t.intTotal > 9 {
		return nil, errOverflow
	}
	return t.intTotal.Sum()
}

func TestOverflowInALaterGroupFailsTheFirstRow(t *testing.T) {
	sum := merge.Sum(1, func() merge.Total { return new(smallTotal) })
	s := merge.Aggregate(from(2, "1,1 2,5 2,5"), []merge.Key{key(0, numbers)}, []merge.Combiner{sum}, nil)
	if _, err := merge.Collect(merge.Limit(s, 0, 1), "test", nil); !errors.Is(err, errOverflow) {
		t.Errorf("got %v", err)
	}
}
