package translate

import (
	"database/sql/driver"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
)

// Presentable reports whether a Presenter can stand in for the home engine, which rewrites JSON and the text of other types.
func Presentable(t sqltype.Type) bool {
	return t.Engine == sqltype.SQLite || t.Class != sqltype.JSON && t.Class != sqltype.Other && t.Class != sqltype.Array
}

// Presenter returns the function that turns a converted value into what the home member's driver returns for a result
// column that it describes so, or nil if that is the same. parseTime and zone, which may be nil, are its options;
// for PostgreSQL zone is the session's.
func Presenter(home sqltype.Engine, databaseType string, parseTime bool, zone *time.Location) func(driver.Value) driver.Value {
	name := strings.ToLower(databaseType)
	isTime := name == "date" || name == "datetime" || name == "timestamp"
	switch {
	case home == sqltype.Postgres && name == "timestamptz" && zone != nil:
		return func(v driver.Value) driver.Value {
			if t, ok := v.(time.Time); ok {
				return t.In(zone)
			}
			return v
		}
	case home == sqltype.Postgres:
	case name == "boolean":
		return presentBool
	case home == sqltype.SQLite && isTime:
		return func(v driver.Value) driver.Value { return presentStoredTime(v, zone) }
	case home == sqltype.MySQL && parseTime && isTime:
		return func(v driver.Value) driver.Value { return presentClock(v, zone) }
	case home == sqltype.MySQL && name == "float":
		return presentFloat32
	}
	return nil
}

func presentBool(v driver.Value) driver.Value {
	if n, ok := v.(int64); ok {
		return n > 0
	}
	return v
}

func presentFloat32(v driver.Value) driver.Value {
	if f, ok := v.(float64); ok {
		return float32(f)
	}
	return v
}

func presentStoredTime(v driver.Value, zone *time.Location) driver.Value {
	t, err := toTime(v)
	switch {
	case err != nil:
		return v
	case zone != nil:
		return t.In(zone)
	}
	return t
}

func presentClock(v driver.Value, zone *time.Location) driver.Value {
	text, _ := v.([]byte)
	t, _, ok := parseTime(string(text))
	switch {
	case !ok:
		return v
	case zone != nil:
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
	}
	return t
}
