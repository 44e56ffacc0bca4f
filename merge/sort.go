package merge

import (
	"database/sql/driver"
	"slices"
)

// How many rows beyond those it keeps a top-N sort gathers before it drops the losers.
// Dropping costs a call to the engine under Rank, so there it waits longer.
const (
	sortSlack       = 256
	rankedSortSlack = 64 << 10
)

// Sort orders its input by keys; rows that tie stay in input order. If keep is negative it holds every row.
// Otherwise it gives only the first keep rows, and needs little more of the budget than they do.
func Sort(in Stream, keys []SortKey, keep int64, b *Budget) Stream {
	s := &sorter{buffered: buffered{operator: over(in)}, keys: keys, keep: keep, slack: max(keep, sortSlack)}
	if needsRank(keys) {
		s.slack = max(keep, rankedSortSlack)
	}
	for _, k := range keys {
		s.require(k.Column)
	}
	s.memory = account{budget: b, step: "sorting"}
	s.fill = func() ([][]driver.Value, error) {
		if keep == 0 {
			return nil, nil
		}
		if err := each(in, s.add); err != nil {
			return nil, err
		}
		return s.sorted()
	}
	return s
}

type sorter struct {
	buffered
	keys        []SortKey
	keep, slack int64
	copies      slab
	// cutoff is the last of the rows kept so far, once losers have been dropped.
	cutoff []driver.Value
}

func (s *sorter) add(row []driver.Value) error {
	if s.loses(row) {
		return nil
	}
	size := rowSize(row)
	err := s.memory.take(size)
	// Short of memory, dropping must free a fair share, or the sort would repeat it for every row.
	if surplus := int64(len(s.rows)) - s.keep; s.keep > 0 && (surplus >= s.slack || err != nil && surplus > s.keep/8) {
		if err := s.dropLosers(); err != nil {
			return err
		}
		err = s.memory.take(size)
	}
	if err != nil {
		return err
	}
	s.rows = append(s.rows, s.copies.row(row))
	return nil
}

// loses reports whether Go alone can tell that row comes after the cutoff.
func (s *sorter) loses(row []driver.Value) bool {
	if s.cutoff == nil {
		return false
	}
	for i := range s.keys {
		k := &s.keys[i]
		if k.Order.Compare == nil {
			return false
		}
		if order := k.compare(row[k.Column], s.cutoff[k.Column]); order != 0 {
			return order > 0
		}
	}
	return true
}

// dropLosers leaves the operator charged for the winners alone.
func (s *sorter) dropLosers() error {
	rows, err := s.sorted()
	if err != nil {
		return err
	}
	s.copies = slab{} // a winner would otherwise keep its whole block alive
	var size int64
	for i, row := range rows {
		rows[i] = s.copies.row(row)
		size += rowSize(row)
	}
	s.memory.give(s.memory.held - size)
	s.rows, s.cutoff = rows, rows[len(rows)-1]
	return nil
}

func (s *sorter) sorted() ([][]driver.Value, error) {
	c := newComparer(s.keys, s.rows)
	order := positions(len(s.rows))
	slices.SortFunc(order, c.compare)
	if s.keep >= 0 && s.keep < int64(len(order)) {
		order = order[:s.keep]
	}
	rows := make([][]driver.Value, len(order))
	for i, from := range order {
		rows[i] = s.rows[from]
	}
	return rows, c.err
}
