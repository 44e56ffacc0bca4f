package merge

import "database/sql/driver"

// Distinct gives the first row that has each value of keys, in input order. It streams and holds only the keys,
// unless one of them needs Rank: then it holds a row for each set of identical keys until the input ends.
func Distinct(in Stream, keys []Key, b *Budget) Stream {
	o := over(in)
	for _, k := range keys {
		o.require(k.Column)
	}
	o.memory = account{budget: b, step: "removing duplicates"}
	s := &distinct{buffered: buffered{operator: o}}
	s.groups = newGrouper(keys, &s.memory)
	if s.groups.ranked {
		s.fill = s.readAll
	}
	return s
}

type distinct struct {
	buffered
	groups *grouper
}

func (s *distinct) Next(dest []driver.Value) error {
	if s.groups.ranked {
		return s.buffered.Next(dest)
	}
	for first := false; s.err == nil && !first; {
		if s.err = s.inputs[0].Next(dest); s.err == nil {
			_, first, s.err = s.groups.find(dest)
		}
	}
	return s.err
}

func (s *distinct) readAll() ([][]driver.Value, error) {
	var (
		copies slab
		rows   [][]driver.Value
	)
	err := each(s.inputs[0], func(row []driver.Value) error {
		if _, first, err := s.groups.find(row); err != nil || !first {
			return err
		}
		rows = append(rows, copies.row(row))
		return s.memory.take(rowSize(row))
	})
	if err != nil {
		return nil, err
	}
	owners, err := s.groups.owners()
	kept := rows[:0]
	for group, owner := range owners {
		if owner == group {
			kept = append(kept, rows[group])
		}
	}
	return kept, err
}
