//go:build cgo

package member

import (
	"errors"

	"github.com/mattn/go-sqlite3"
)

// ProvokeSQLite returns the error with which a script fails in an empty database, or else the fault's.
// Only the engine can make an error of its driver's type that carries a message.
func ProvokeSQLite(script string, fault Fault) error {
	fallback := sqliteError(faults[fault].sqlite)
	conn, err := new(sqlite3.SQLiteDriver).Open(":memory:")
	if err != nil {
		return fallback
	}
	defer conn.Close()
	var own sqlite3.Error
	if _, err = conn.(*sqlite3.SQLiteConn).Exec(script, nil); errors.As(err, &own) && own.Code == sqlite3.ErrConstraint {
		return own
	}
	return fallback
}
