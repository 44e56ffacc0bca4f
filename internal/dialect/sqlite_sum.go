package dialect

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"sync"

	_ "github.com/mattn/go-sqlite3" // for sqliteOverflow

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

// Arithmetic ignores the type: a SQLite sum is an integer until it meets a float.
func (sqlite) Arithmetic(sqltype.Type, int) (merge.Arithmetic, bool) {
	return func() merge.Total { return new(sqliteTotal) }, true
}

// sqliteOverflow has a scratch database in memory overflow a sum, since only the driver can make its own error.
var sqliteOverflow = sync.OnceValue(func() error {
	db, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return db.QueryRow("SELECT sum(column1) FROM (VALUES (9223372036854775807), (1))").Scan(new(int64)) //nolint:noctx // takes microseconds
})

// sqliteTotal adds integers exactly, and floats with compensation for rounding.
type sqliteTotal struct {
	integer         int64
	float, residue  float64
	mixed, overflow bool
}

func (t *sqliteTotal) Add(v driver.Value) error {
	switch v := v.(type) {
	case int64:
		if overflows(t.integer, v) {
			t.overflow = true
			t.spill()
		}
		t.integer += v
	case float64:
		t.mixed = true
		t.addFloat(v)
	default:
		return badPartial(v)
	}
	return nil
}

// spill moves the integers into the float sum, in two parts that a float holds exactly.
func (t *sqliteTotal) spill() {
	low := t.integer % (1 << 14)
	t.addFloat(float64(t.integer - low))
	t.addFloat(float64(low))
	t.integer = 0
}

func (t *sqliteTotal) addFloat(f float64) {
	sum := t.float + f
	if math.Abs(t.float) > math.Abs(f) {
		t.residue += (t.float - sum) + f
	} else {
		t.residue += (f - sum) + t.float
	}
	t.float = sum
}

func (t *sqliteTotal) Sum() (driver.Value, error) {
	switch {
	case t.mixed:
		return t.Avg(1)
	case t.overflow:
		return nil, sqliteOverflow()
	default:
		return t.integer, nil
	}
}

func (t *sqliteTotal) Avg(count int64) (driver.Value, error) {
	all := *t
	all.spill()
	if !math.IsInf(all.residue, 0) && !math.IsNaN(all.residue) {
		all.float += all.residue
	}
	if math.IsNaN(all.float) {
		return nil, nil
	}
	return all.float / float64(count), nil
}
