package merge

import (
	"database/sql/driver"
	"io"
)

// Limit skips offset rows and gives the next count, or all the rest if count is negative.
// It reads no further than it must, and holds no rows.
func Limit(in Stream, offset, count int64) Stream {
	return &limit{operator: over(in), skip: offset, left: count}
}

type limit struct {
	operator
	skip, left int64
}

func (s *limit) Next(dest []driver.Value) error {
	if s.err == nil && s.left == 0 {
		return io.EOF
	}
	for ; s.err == nil && s.skip > 0; s.skip-- {
		s.err = s.inputs[0].Next(dest)
	}
	if s.err == nil {
		s.err = s.inputs[0].Next(dest)
		s.left--
	}
	return s.err
}
