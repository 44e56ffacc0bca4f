package merge

import (
	"database/sql/driver"
	"io"
)

// Concat gives the rows of each input in turn. It holds none.
func Concat(inputs ...Stream) Stream { return &concat{operator: over(inputs...)} }

type concat struct {
	operator
	current int
}

func (s *concat) Next(dest []driver.Value) error {
	for s.err == nil {
		if s.current == len(s.inputs) {
			return io.EOF
		}
		err := s.inputs[s.current].Next(dest)
		switch {
		case err == nil:
			return nil
		case isEnd(err):
			s.current++
		default:
			s.err = err
		}
	}
	return s.err
}
