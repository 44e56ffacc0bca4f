package member

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/federate/federate/internal/dialect"
)

// record is a row of a query of ours, as text. NULL is empty.
type record []string

func (r record) int64(i int) int64 {
	n, _ := strconv.ParseInt(r[i], 10, 64)
	return n
}

func (r record) int(i int) int { return int(r.int64(i)) }

func (r record) bool(i int) bool { return r[i] == "1" || r[i] == "true" }

// read returns all rows of a query of ours.
func (c *conn) read(ctx context.Context, sql string) ([]record, error) {
	return c.readStatement(ctx, dialect.Statement{SQL: sql})
}

func (c *conn) readOne(ctx context.Context, sql string) (record, error) {
	return first(c.read(ctx, sql))
}

func (c *conn) readStatement(ctx context.Context, st dialect.Statement) ([]record, error) {
	r, err := c.Query(ctx, st)
	if err != nil {
		return nil, err
	}
	return readRecords(r)
}

func first(records []record, err error) (record, error) {
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, errors.New("the member returned no row for a query about itself")
	}
	return records[0], nil
}

// readRecords reads and closes r.
func readRecords(r Rows) ([]record, error) {
	defer r.Close()
	var records []record
	values := make([]driver.Value, r.Width())
	for {
		if err := r.Next(values); err == io.EOF { //nolint:errorlint // a wrapped EOF is a lost connection
			return records, r.Close()
		} else if err != nil {
			return nil, err
		}
		rec := make(record, len(values))
		for i, v := range values {
			switch v := v.(type) {
			case nil:
			case []byte:
				rec[i] = string(v)
			default:
				rec[i] = fmt.Sprint(v)
			}
		}
		records = append(records, rec)
	}
}
