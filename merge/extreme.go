package merge

import (
	"cmp"
	"database/sql/driver"
	"slices"
)

// Extreme finds the row with the group's least key, or its greatest if largest is set, and gives that row's
// carry column. The first of equal rows wins. It skips NULL keys, and gives NULL if there are no others.
func Extreme(key Key, largest bool, carry int) Combiner {
	order := SortKey{Key: key, Desc: largest}
	return Combiner{[]int{key.Column, carry}, func(memory *account) accumulator {
		if key.Order.Compare == nil {
			return &rankedExtremes{order: order, carry: carry, pairs: newPairs(key, memory)}
		}
		return &extremes{order: order, carry: carry, memory: memory}
	}}
}

type extremes struct {
	order  SortKey
	carry  int
	memory *account
	best   []candidate
	rows   int64
}

type candidate struct {
	key, carry driver.Value
	row        int64 // its place in the input, which breaks ties between groups that turn out equal
}

func (c candidate) size() int64 { return valueSize(c.key) + valueSize(c.carry) + 8 }

func (a *extremes) open() error {
	a.best = append(a.best, candidate{})
	return a.memory.take(candidate{}.size())
}

func (a *extremes) add(group int, row []driver.Value) error {
	a.rows++
	c := candidate{key: row[a.order.Column], carry: row[a.carry], row: a.rows}
	if !a.beats(c, a.best[group]) {
		return nil
	}
	// A slab would keep every beaten value alive.
	c.key = clone(c.key)
	if a.carry == a.order.Column {
		c.carry = c.key
	} else {
		c.carry = clone(c.carry)
	}
	a.memory.give(a.best[group].size())
	a.best[group] = c
	return a.memory.take(c.size())
}

func (a *extremes) beats(c, best candidate) bool {
	return c.key != nil && cmp.Or(a.order.compare(c.key, best.key), cmp.Compare(c.row, best.row)) < 0
}

func (a *extremes) finish(owners []int) error {
	for group, owner := range owners {
		if owner != group && a.beats(a.best[group], a.best[owner]) {
			a.best[owner] = a.best[group]
		}
	}
	return nil
}

func (a *extremes) result(group int) (driver.Value, error) { return a.best[group].carry, nil }

func clone(v driver.Value) driver.Value {
	if b, ok := v.([]byte); ok {
		return slices.Clone(b)
	}
	return v
}

// rankedExtremes keeps each group's distinct keys, and has them all ranked at the end.
type rankedExtremes struct {
	order SortKey
	carry int
	*pairs
	carries []driver.Value // by pair
	winners map[int]int    // a group's pair
}

func (*rankedExtremes) open() error { return nil }

func (a *rankedExtremes) add(group int, row []driver.Value) error {
	if added, err := a.insert(group, row); err != nil || !added {
		return err
	}
	a.carries = append(a.carries, a.copies.value(row[a.carry]))
	return a.memory.take(valueSize(row[a.carry]))
}

func (a *rankedExtremes) finish(owners []int) error {
	ranks, err := a.rank(owners)
	if err != nil {
		return err
	}
	a.winners = map[int]int{}
	for i, p := range a.list {
		best, ok := a.winners[owners[p.group]]
		if !ok || a.order.directed(cmp.Compare(ranks[i], ranks[best])) < 0 {
			a.winners[owners[p.group]] = i
		}
	}
	return nil
}

func (a *rankedExtremes) result(group int) (driver.Value, error) {
	if winner, ok := a.winners[group]; ok {
		return a.carries[winner], nil
	}
	return nil, nil
}
