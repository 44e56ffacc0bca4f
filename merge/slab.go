package merge

import (
	"database/sql/driver"
	"time"
)

// Estimates of what Go spends beyond a value's own bytes.
const (
	sliceCost    = 24
	valueCost    = 16
	mapEntryCost = 48
)

// A slab's blocks double up to these sizes, so that a small result stays small.
const (
	maxBlockBytes  = 64 << 10
	maxBlockValues = 4 << 10
)

// slab copies rows out of a driver's reused buffers into a few large blocks.
type slab struct {
	bytes  []byte
	values []driver.Value
}

func (s *slab) row(row []driver.Value) []driver.Value {
	out := s.blank(len(row))
	for i, v := range row {
		out[i] = s.value(v)
	}
	return out
}

// blank returns room for a row.
func (s *slab) blank(width int) []driver.Value { return carve(&s.values, width, maxBlockValues) }

func (s *slab) value(v driver.Value) driver.Value {
	b, ok := v.([]byte)
	if !ok || b == nil {
		return v
	}
	out := carve(&s.bytes, len(b), maxBlockBytes)
	copy(out, b)
	return out
}

// reuse lets later copies overwrite earlier ones.
func (s *slab) reuse() { s.bytes, s.values = s.bytes[:0], s.values[:0] }

// carve cuts n elements from a block, starting a new one if it is full. The result is never nil.
func carve[T any](block *[]T, n, maxBlock int) []T {
	if n > maxBlock/4 {
		return make([]T, n)
	}
	if *block == nil || cap(*block)-len(*block) < n {
		*block = make([]T, 0, min(max(2*cap(*block), 4*n), maxBlock))
	}
	start := len(*block)
	*block = (*block)[:start+n]
	return (*block)[start : start+n : start+n]
}

func rowSize(row []driver.Value) int64 {
	size := int64(sliceCost)
	for _, v := range row {
		size += valueSize(v)
	}
	return size
}

func valueSize(v driver.Value) int64 {
	switch v := v.(type) {
	case nil, bool:
		return valueCost
	case []byte:
		return valueCost + sliceCost + int64(len(v))
	case string:
		return 2*valueCost + int64(len(v))
	case time.Time:
		return valueCost + sliceCost
	default:
		return valueCost + 8
	}
}
