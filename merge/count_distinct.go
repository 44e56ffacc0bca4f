package merge

import "database/sql/driver"

// CountDistinct counts the different values of key in the group, NULL aside. It holds them all.
func CountDistinct(key Key) Combiner {
	return Combiner{[]int{key.Column}, func(memory *account) accumulator {
		return &distinctCounts{pairs: newPairs(key, memory)}
	}}
}

type distinctCounts struct {
	*pairs
	counts []int64
}

func (a *distinctCounts) open() error {
	a.counts = append(a.counts, 0)
	return a.memory.take(8)
}

func (a *distinctCounts) add(group int, row []driver.Value) error {
	_, err := a.insert(group, row)
	return err
}

func (a *distinctCounts) finish(owners []int) error {
	var ranks []int64
	if a.key.Order.AppendKey == nil {
		var err error
		if ranks, err = a.rank(owners); err != nil {
			return err
		}
	}
	clear(a.seen)
	for i, p := range a.list {
		p.group = owners[p.group]
		if ranks != nil {
			p.value = ranks[i]
		}
		if !a.seen[p] {
			a.seen[p] = true
			a.counts[p.group]++
		}
	}
	return nil
}

func (a *distinctCounts) result(group int) (driver.Value, error) { return a.counts[group], nil }
