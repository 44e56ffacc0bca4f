package merge

import "database/sql/driver"

// Project gives the listed columns of each row, in the order listed. A column may be listed twice.
func Project(in Stream, columns []int) Stream {
	s := &project{operator: over(in), columns: columns, row: make([]driver.Value, in.Width())}
	s.require(columns...)
	s.width = len(columns)
	return s
}

type project struct {
	operator
	columns []int
	row     []driver.Value
}

func (s *project) Next(dest []driver.Value) error {
	if s.err == nil {
		s.err = s.inputs[0].Next(s.row)
	}
	if s.err != nil {
		return s.err
	}
	for i, c := range s.columns {
		dest[i] = s.row[c]
	}
	return nil
}
