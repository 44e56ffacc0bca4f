package merge

import (
	"database/sql/driver"
	"io"
)

// Ordered merges inputs that are each sorted by keys; of rows that tie, an earlier input's come first.
// It holds one row of each input, or a bounded batch of each if a key needs Rank.
func Ordered(keys []SortKey, inputs ...Stream) Stream {
	o := over(inputs...)
	for _, k := range keys {
		o.require(k.Column)
	}
	switch {
	case len(inputs) <= 1:
		return &concat{operator: o}
	case needsRank(keys):
		return newRankedMerge(o, keys)
	default:
		return &ordered{operator: o, heads: heap{comparer: newComparer(keys, nil)}}
	}
}

type ordered struct {
	operator
	// heads has the current row of input i at position i.
	heads heap
}

func (s *ordered) Next(dest []driver.Value) error {
	if s.err == nil {
		s.err = s.advance()
	}
	if s.err == nil {
		copy(dest, s.heads.rows[s.heads.top()])
	}
	return s.err
}

// advance moves past the row that was given last. Doing so any sooner would overwrite its bytes.
func (s *ordered) advance() error {
	h := &s.heads
	if h.rows == nil {
		if err := s.start(); err != nil {
			return err
		}
	} else if err := s.inputs[h.top()].Next(h.rows[h.top()]); err == nil {
		h.replaceTop(h.top())
	} else if isEnd(err) {
		h.dropTop()
	} else {
		return err
	}
	if len(h.items) == 0 {
		return io.EOF
	}
	return nil
}

func (s *ordered) start() error {
	h := &s.heads
	for i, in := range s.inputs {
		h.rows = append(h.rows, make([]driver.Value, s.width))
		if err := in.Next(h.rows[i]); err == nil {
			h.items = append(h.items, i)
		} else if !isEnd(err) {
			return err
		}
	}
	h.arrange()
	return nil
}

// heap holds positions of a comparer's rows, the least on top.
type heap struct {
	*comparer
	items []int
}

func (h *heap) top() int { return h.items[0] }

func (h *heap) arrange() {
	for i := len(h.items)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}

func (h *heap) replaceTop(position int) {
	h.items[0] = position
	h.sink(0)
}

func (h *heap) dropTop() {
	last := len(h.items) - 1
	h.items[0] = h.items[last]
	h.items = h.items[:last]
	h.sink(0)
}

func (h *heap) sink(i int) {
	for child := 2*i + 1; child < len(h.items); i, child = child, 2*child+1 {
		if child+1 < len(h.items) && h.compare(h.items[child+1], h.items[child]) < 0 {
			child++
		}
		if h.compare(h.items[i], h.items[child]) < 0 {
			return
		}
		h.items[i], h.items[child] = h.items[child], h.items[i]
	}
}
