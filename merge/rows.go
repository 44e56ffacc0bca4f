package merge

import "database/sql/driver"

// Rows returns a stream of rows that are already in memory. It neither copies nor changes them.
func Rows(width int, rows [][]driver.Value) Stream {
	return &buffered{operator: operator{width: width}, rows: rows}
}

// Collect copies all the rows of in and closes it. They stay charged to the budget, under the name of the step.
func Collect(in Stream, step string, b *Budget) ([][]driver.Value, error) {
	var (
		memory = account{budget: b, step: step}
		copies slab
		rows   [][]driver.Value
	)
	err := each(in, func(row []driver.Value) error {
		if err := memory.take(rowSize(row)); err != nil {
			return err
		}
		rows = append(rows, copies.row(row))
		return nil
	})
	if closeErr := in.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		memory.release()
		return nil, err
	}
	return rows, nil
}
