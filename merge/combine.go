package merge

import (
	"database/sql/driver"
	"fmt"
)

// totalCost estimates the memory of a Total.
const totalCost = 96

// First gives the column's value in the group's first row, NULL or not.
func First(column int) Combiner {
	return Combiner{[]int{column}, func(memory *account) accumulator { return &firsts{column: column, memory: memory} }}
}

type firsts struct {
	column int
	memory *account
	copies slab
	values []driver.Value
}

func (*firsts) open() error { return nil }

func (a *firsts) add(group int, row []driver.Value) error {
	if group < len(a.values) {
		return nil
	}
	a.values = append(a.values, a.copies.value(row[a.column]))
	return a.memory.take(valueSize(row[a.column]))
}

func (*firsts) finish([]int) error { return nil }

func (a *firsts) result(group int) (driver.Value, error) {
	if group == len(a.values) { // the one group of an empty input
		return nil, nil
	}
	return a.values[group], nil
}

// Count adds up partial counts, which are int64 or NULL.
func Count(column int) Combiner {
	return Combiner{[]int{column}, func(memory *account) accumulator { return &counts{column: column, memory: memory} }}
}

type counts struct {
	column int
	memory *account
	counts []int64
}

func (a *counts) open() error {
	a.counts = append(a.counts, 0)
	return a.memory.take(8)
}

func (a *counts) add(group int, row []driver.Value) error {
	n, ok := row[a.column].(int64)
	if !ok && row[a.column] != nil {
		return fmt.Errorf("merge: a partial count is %T, not int64", row[a.column])
	}
	a.counts[group] += n
	return nil
}

func (a *counts) finish(owners []int) error {
	for group, owner := range owners {
		if owner != group {
			a.counts[owner] += a.counts[group]
		}
	}
	return nil
}

func (a *counts) result(group int) (driver.Value, error) { return a.counts[group], nil }

// Sum adds up partial sums. It gives NULL if they are all NULL.
func Sum(column int, arithmetic Arithmetic) Combiner {
	return Combiner{[]int{column}, func(memory *account) accumulator {
		return &sums{column: column, arithmetic: arithmetic, memory: memory}
	}}
}

type sums struct {
	column     int
	arithmetic Arithmetic
	memory     *account
	totals     []Total // nil until the group has a value
}

func (a *sums) open() error {
	a.totals = append(a.totals, nil)
	return a.memory.take(totalCost)
}

func (a *sums) add(group int, row []driver.Value) error { return a.addValue(group, row[a.column]) }

func (a *sums) addValue(group int, v driver.Value) error {
	if v == nil {
		return nil
	}
	if a.totals[group] == nil {
		a.totals[group] = a.arithmetic()
	}
	return a.totals[group].Add(v)
}

func (a *sums) finish(owners []int) error {
	for group, owner := range owners {
		if owner == group {
			continue
		}
		sum, err := a.result(group)
		if err != nil {
			return err
		}
		if err := a.addValue(owner, sum); err != nil {
			return err
		}
	}
	return nil
}

func (a *sums) result(group int) (driver.Value, error) {
	if a.totals[group] == nil {
		return nil, nil
	}
	return a.totals[group].Sum()
}

// Avg divides the total of partial sums by that of partial counts. It gives NULL if they count nothing.
func Avg(sumColumn, countColumn int, arithmetic Arithmetic) Combiner {
	return Combiner{[]int{sumColumn, countColumn}, func(memory *account) accumulator {
		return &averages{
			sums:   sums{column: sumColumn, arithmetic: arithmetic, memory: memory},
			counts: counts{column: countColumn, memory: memory},
		}
	}}
}

type averages struct {
	sums   sums
	counts counts
}

func (a *averages) open() error {
	if err := a.sums.open(); err != nil {
		return err
	}
	return a.counts.open()
}

func (a *averages) add(group int, row []driver.Value) error {
	if err := a.sums.add(group, row); err != nil {
		return err
	}
	return a.counts.add(group, row)
}

func (a *averages) finish(owners []int) error {
	if err := a.sums.finish(owners); err != nil {
		return err
	}
	return a.counts.finish(owners)
}

func (a *averages) result(group int) (driver.Value, error) {
	total, count := a.sums.totals[group], a.counts.counts[group]
	if total == nil || count <= 0 {
		return nil, nil
	}
	return total.Avg(count)
}
