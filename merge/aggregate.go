package merge

import "database/sql/driver"

// Combiner makes one output column of Aggregate from the rows of a group. It holds no state and can be shared.
type Combiner struct {
	columns []int
	start   func(memory *account) accumulator
}

// accumulator is a Combiner's state for all the groups of one run.
type accumulator interface {
	// open adds an empty group.
	open() error
	add(group int, row []driver.Value) error
	// finish folds each group into its owner, which is itself or an earlier one.
	finish(owners []int) error
	result(group int) (driver.Value, error)
}

// Aggregate gives a row for each value of groups, in the order first seen, with a column for each output.
// Without groups it gives one row, even for no input. The input may be in any order. It holds each group's
// key and running results, and the distinct values of a key that needs Rank, but no input rows.
func Aggregate(in Stream, groups []Key, outputs []Combiner, b *Budget) Stream {
	s := &aggregate{buffered: buffered{operator: over(in)}}
	s.memory = account{budget: b, step: "grouping"}
	s.groups = newGrouper(groups, &s.memory)
	for _, k := range groups {
		s.require(k.Column)
	}
	for _, c := range outputs {
		s.require(c.columns...)
		s.outputs = append(s.outputs, c.start(&s.memory))
	}
	s.width = len(outputs)
	s.fill = s.readAll
	return s
}

type aggregate struct {
	buffered
	groups  *grouper
	outputs []accumulator
}

func (s *aggregate) readAll() ([][]driver.Value, error) {
	if len(s.groups.keys) == 0 {
		if _, err := s.groupOf(nil); err != nil {
			return nil, err
		}
	}
	if err := each(s.inputs[0], s.add); err != nil {
		return nil, err
	}
	owners, err := s.groups.owners()
	if err != nil {
		return nil, err
	}
	for _, out := range s.outputs {
		if err := out.finish(owners); err != nil {
			return nil, err
		}
	}
	return s.results(owners)
}

func (s *aggregate) groupOf(row []driver.Value) (int, error) {
	group, first, err := s.groups.find(row)
	if err != nil || !first {
		return group, err
	}
	for _, out := range s.outputs {
		if err := out.open(); err != nil {
			return 0, err
		}
	}
	return group, s.memory.take(sliceCost + valueCost*int64(s.width)) // its row of the result
}

func (s *aggregate) add(row []driver.Value) error {
	group, err := s.groupOf(row)
	if err != nil {
		return err
	}
	for _, out := range s.outputs {
		if err := out.add(group, row); err != nil {
			return err
		}
	}
	return nil
}

// results computes every row before one is given, so that an overflow in any group fails the whole result.
func (s *aggregate) results(owners []int) ([][]driver.Value, error) {
	var room slab
	rows := make([][]driver.Value, 0, len(owners))
	for group, owner := range owners {
		if owner != group {
			continue
		}
		row := room.blank(s.width)
		for i, out := range s.outputs {
			var err error
			if row[i], err = out.result(group); err != nil {
				return nil, err
			}
		}
		rows = append(rows, row)
	}
	s.groups, s.outputs = nil, nil
	return rows, nil
}
