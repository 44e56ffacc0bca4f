//go:build !cgo

package txn

import "errors"

// Without cgo no SQLite member can be opened.
var (
	errSQLiteBusy       = errors.New("database is locked")
	errSQLiteForeignKey = errors.New("FOREIGN KEY constraint failed")
)

func classifySQLite(error) Fault { return NotEngine }

// KeepsEarlierRows reports an error after which SQLite may keep what the statement had written: under OR FAIL.
func KeepsEarlierRows(error) bool { return false }
