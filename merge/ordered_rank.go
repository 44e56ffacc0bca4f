package merge

import (
	"database/sql/driver"
	"io"
	"slices"
)

// The rows of one input that take part in a round.
const (
	minWindow      = 64
	firstWindow    = 2 << 10
	maxWindow      = 8 << 10
	maxWindowBytes = 1 << 20
)

// rankedMerge merges in rounds. A round ranks a window of rows from each input in one call for each key, and gives
// rows until it uses up the window of an input that has more, since that input's next row has no rank.
type rankedMerge struct {
	operator
	keys    []SortKey
	feeds   []*feed
	round   heap
	ownerOf []*feed // by position in the round
}

// feed is an input and the rows read from it but not yet given.
type feed struct {
	in     Stream
	ended  bool
	copies slab
	queue  [][]driver.Value
	bytes  int64
	// window follows how many rows the last round took, so that rows that wait long are not all sent again and again.
	window int
	// offered and taken count the feed's rows in this round.
	offered, taken int
}

func newRankedMerge(o operator, keys []SortKey) *rankedMerge {
	s := &rankedMerge{operator: o, keys: keys}
	for _, in := range o.inputs {
		s.feeds = append(s.feeds, &feed{in: in, window: firstWindow})
	}
	return s
}

func (s *rankedMerge) Next(dest []driver.Value) error {
	if s.err == nil {
		s.err = s.next(dest)
	}
	return s.err
}

func (s *rankedMerge) next(dest []driver.Value) error {
	if len(s.round.items) == 0 {
		if err := s.startRound(); err != nil {
			return err
		}
	}
	position := s.round.top()
	f := s.ownerOf[position]
	copy(dest, f.take())
	switch {
	case f.taken < f.offered:
		s.round.replaceTop(position + 1)
	case f.exhausted():
		s.round.dropTop()
	default:
		s.round.items = nil
	}
	return s.round.err
}

func (s *rankedMerge) startRound() error {
	var (
		rows  [][]driver.Value
		heads []int
	)
	s.ownerOf = s.ownerOf[:0]
	for _, f := range s.feeds {
		if err := f.refill(); err != nil {
			return err
		}
		if f.offered > 0 {
			heads = append(heads, len(rows))
			rows = append(rows, f.queue[:f.offered]...)
			s.ownerOf = append(s.ownerOf, slices.Repeat([]*feed{f}, f.offered)...)
		}
	}
	if len(heads) == 0 {
		return io.EOF
	}
	s.round = heap{comparer: newComparer(s.keys, rows), items: heads}
	s.round.arrange()
	return s.round.err
}

func (f *feed) refill() error {
	if f.offered > 0 {
		f.window = min(max(4*f.taken, minWindow), maxWindow)
	}
	row := make([]driver.Value, f.in.Width())
	for !f.ended && len(f.queue) < f.window && f.bytes < maxWindowBytes {
		if err := f.in.Next(row); isEnd(err) {
			f.ended = true
		} else if err != nil {
			return err
		} else {
			f.queue = append(f.queue, f.copies.row(row))
			f.bytes += rowSize(row)
		}
	}
	f.offered, f.taken = min(len(f.queue), f.window), 0
	return nil
}

func (f *feed) take() []driver.Value {
	row := f.queue[0]
	f.queue[0] = nil
	f.queue = f.queue[1:]
	f.bytes -= rowSize(row)
	f.taken++
	return row
}

func (f *feed) exhausted() bool { return f.ended && len(f.queue) == 0 }
