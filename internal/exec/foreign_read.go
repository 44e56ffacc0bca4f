package exec

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/plan"
	"github.com/federate/federate/internal/session"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/translate"
	"github.com/federate/federate/merge"
)

// compute runs a statement that needs none of the transaction's rows on a member, and reads all of its result.
func (x *execution) compute(m int, st dialect.Statement) (result session.Buffered, err error) {
	err = x.session.Inspect(x.request.ctx, m, x.private || x.uncommitted.Has(m), func(conn member.Conn) error {
		rows, err := conn.Query(x.request.ctx, st)
		if err != nil {
			return err
		}
		result.Types = rows.Types()
		result.Rows, err = merge.Collect(rows, "values for another engine", x.budget)
		return err
	})
	return result, err
}

// adapter makes a foreign member's answer to a translated statement look like that of a member of the home engine.
type adapter func(answer) answer

// adapters must be called before the members are asked, since a SQLite member has one connection.
func (x *execution) adapters(ask *plan.Ask, requests []session.Request) (adapters map[int]adapter, err error) {
	var types []member.ColumnType
	var present []func(driver.Value) driver.Value
	for _, request := range requests {
		how := ask.Translation(x.run, request.Member)
		if how == nil {
			continue
		}
		if adapters == nil {
			if types, err = x.columnsOf(ask, how, request.Member); err != nil {
				return nil, err
			}
			if present, err = x.presenters(types); err != nil {
				return nil, err
			}
			adapters = map[int]adapter{}
		}
		adapters[request.Member] = func(a answer) answer {
			a.rows = &decoded{Stream: a.rows, row: make([]driver.Value, a.rows.Width()), decode: ask.Decoder(x.run, a.member), present: present}
			a.names, a.types = bufferedRows(types, nil).Columns(), func() []member.ColumnType { return slices.Clone(types) }
			return a
		}
	}
	return adapters, nil
}

// columnsOf also has the home engine judge the statement, once for the plan.
func (x *execution) columnsOf(ask *plan.Ask, how *plan.Translation, m int) ([]member.ColumnType, error) {
	if types, known := how.Columns.Load().([]member.ColumnType); known {
		return types, nil
	}
	st, err := ask.Empty(x.run, m)
	if err != nil {
		return nil, err
	}
	empty, err := x.compute(how.Model, st)
	if err != nil {
		return nil, x.failed(err)
	}
	how.Columns.Store(empty.Types)
	return empty.Types, nil
}

// failed leaves the transaction as an error of the home engine's would.
func (x *execution) failed(err error) error {
	if !errors.Is(err, api.ErrUnsupported) && !errors.Is(err, api.ErrUnavailable) {
		x.session.Fail(err)
	}
	return err
}

func (x *execution) presenters(types []member.ColumnType) ([]func(driver.Value) driver.Value, error) {
	home, zone := x.federation.Dialects[x.home()].Engine(), x.federation.Zone
	if home == sqltype.Postgres && slices.ContainsFunc(types, func(t member.ColumnType) bool { return t.DatabaseType == "TIMESTAMPTZ" }) {
		now, err := x.compute(x.home(), dialect.Statement{SQL: "SELECT now()"})
		if err != nil {
			return nil, err
		}
		at, _ := now.Rows[0][0].(time.Time)
		zone = at.Location()
	}
	present := make([]func(driver.Value) driver.Value, len(types))
	for i, t := range types {
		present[i] = translate.Presenter(home, t.DatabaseType, x.federation.ParsesTime, zone)
	}
	return present, nil
}

type decoded struct {
	merge.Stream
	row     []driver.Value
	decode  func(dest, row []driver.Value) error
	present []func(driver.Value) driver.Value
}

func (d *decoded) Width() int { return len(d.present) }

func (d *decoded) Next(dest []driver.Value) error {
	if err := d.Stream.Next(d.row); err != nil {
		return err
	}
	if err := d.decode(dest, d.row); err != nil {
		return err
	}
	for i, present := range d.present {
		if present != nil {
			dest[i] = present(dest[i])
		}
	}
	return nil
}

func (x *execution) batches(step *plan.Batches) (stream, error) {
	for _, in := range step.Finish.Inputs() {
		if in == step.Input {
			continue
		}
		if err := x.load(in); err != nil {
			return stream{}, err
		}
	}
	in, err := x.open(step.Input.Step)
	if err != nil {
		return stream{}, err
	}
	b := &batches{execution: x, step: step, in: in}
	if err = b.fill(); err == nil && b.exhausted {
		if err = in.Close(); err == nil {
			return x.open(step.Finish)
		}
	}
	if err == nil {
		err = b.finish()
	}
	if err != nil {
		_ = in.Close() // err is the failure to report
		return stream{}, err
	}
	return stream{b, b.out.Types()}, nil
}

// batches finishes on a side connection, since the home member's own may be sending rows of the table.
type batches struct {
	*execution
	step      *plan.Batches
	in        merge.Stream
	out       member.Rows
	exhausted bool
}

// fill reads the next batch into the step's input.
func (b *batches) fill() error {
	const mostBytes, bytesPerValue = 2 << 20, 32
	var rows [][]driver.Value
	for room := min(mostBytes, b.options.MaxMemory/2); room > 0 && !b.exhausted; {
		row := make([]driver.Value, b.in.Width())
		if err := b.in.Next(row); errors.Is(err, io.EOF) {
			b.exhausted = true
			break
		} else if err != nil {
			return err
		}
		for i, v := range row {
			room -= bytesPerValue
			switch v := v.(type) {
			case []byte:
				row[i], room = bytes.Clone(v), room-int64(len(v))
			case string:
				room -= int64(len(v))
			}
		}
		rows = append(rows, row[:b.step.Input.Width()])
	}
	b.run.Rows[b.step.Input] = rows
	return nil
}

func (b *batches) finish() error {
	st, err := b.step.Finish.Statement(b.run, b.home())
	if err != nil {
		return err
	}
	conn, err := b.session.Side(b.request.ctx, b.home())
	if err != nil {
		return err
	}
	out, err := conn.Query(b.request.ctx, st)
	if err == nil {
		b.out = out
	}
	return b.explained(err)
}

func (b *batches) explained(err error) error {
	if lost := new(member.ConnError); errors.As(err, &lost) {
		return &api.MemberError{Member: b.federation.Names[b.home()], Step: "finish", Unavailable: true, Err: err}
	}
	return err
}

func (b *batches) Width() int { return b.out.Width() }

func (b *batches) Next(dest []driver.Value) error {
	for {
		err := b.out.Next(dest)
		if !errors.Is(err, io.EOF) || b.exhausted {
			return b.explained(err)
		}
		if err = b.out.Close(); err == nil {
			err = b.fill()
		}
		if err == nil {
			err = b.finish()
		}
		if err != nil {
			return b.explained(err)
		}
	}
}

func (b *batches) Close() error { return errors.Join(b.out.Close(), b.in.Close()) }
