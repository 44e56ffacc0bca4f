package merge

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
)

var errClosed = errors.New("merge: stream is closed")

// operator is what all operators share: their inputs, their memory, and the error that ended them.
type operator struct {
	inputs []Stream
	width  int
	memory account
	// err is io.EOF or a failure. Once set, every Next returns it.
	err error
}

// over starts an operator as wide as its inputs, which must agree.
func over(inputs ...Stream) operator {
	o := operator{inputs: inputs}
	for i, in := range inputs {
		if i == 0 {
			o.width = in.Width()
		} else if in.Width() != o.width {
			o.err = fmt.Errorf("merge: input %d has %d columns, but input 0 has %d", i, in.Width(), o.width)
		}
	}
	return o
}

// require fails the operator if its inputs lack one of the columns.
func (o *operator) require(columns ...int) {
	for _, c := range columns {
		if o.err == nil && len(o.inputs) > 0 && (c < 0 || c >= o.inputs[0].Width()) {
			o.err = fmt.Errorf("merge: no column %d in a stream of %d columns", c, o.inputs[0].Width())
		}
	}
}

func (o *operator) Width() int { return o.width }

func (o *operator) Close() error {
	var errs []error
	for _, in := range o.inputs {
		if err := in.Close(); err != nil {
			errs = append(errs, err)
		}
	}
	o.inputs, o.err = nil, errClosed
	o.memory.release()
	if len(errs) == 1 {
		return errs[0] // unwrapped, for callers that assert an engine's error type
	}
	return errors.Join(errs...)
}

// isEnd reports whether err is the end of a stream. A failure that wraps io.EOF, as a lost connection's does, is not.
func isEnd(err error) bool {
	return err == io.EOF //nolint:errorlint // see above
}

// each calls visit with every remaining row of in. The row is valid during the call.
func each(in Stream, visit func(row []driver.Value) error) error {
	row := make([]driver.Value, in.Width())
	for {
		if err := in.Next(row); isEnd(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
}

// buffered is an operator that reads all its input, on the first Next, before it has any row to give.
type buffered struct {
	operator
	fill func() ([][]driver.Value, error)
	rows [][]driver.Value
}

func (s *buffered) Next(dest []driver.Value) error {
	if s.err == nil && s.fill != nil {
		s.rows, s.err = s.fill()
		s.fill = nil
	}
	if s.err != nil {
		return s.err
	}
	if len(s.rows) == 0 {
		return io.EOF
	}
	copy(dest, s.rows[0])
	s.rows = s.rows[1:]
	return nil
}

func (s *buffered) Close() error {
	s.rows, s.fill = nil, nil
	return s.operator.Close()
}
