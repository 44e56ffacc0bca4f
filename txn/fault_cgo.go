//go:build cgo

package txn

import (
	"errors"
	"strings"

	"github.com/mattn/go-sqlite3"
)

var (
	errSQLiteBusy       error = sqlite3.Error{Code: sqlite3.ErrBusy, ExtendedCode: sqlite3.ErrNoExtended(sqlite3.ErrBusy)}
	errSQLiteForeignKey error = sqlite3.Error{Code: sqlite3.ErrConstraint, ExtendedCode: sqlite3.ErrConstraintForeignKey}
)

func classifySQLite(err error) Fault {
	var e sqlite3.Error
	switch {
	case !errors.As(err, &e):
		return NotEngine
	case e.ExtendedCode == sqlite3.ErrConstraintPrimaryKey || e.ExtendedCode == sqlite3.ErrConstraintUnique:
		return Duplicate
	case e.Code == sqlite3.ErrBusy:
		return LockWait
	case e.Code == sqlite3.ErrReadonly:
		return Denied
	case e.Code == sqlite3.ErrIoErr || e.Code == sqlite3.ErrFull || e.Code == sqlite3.ErrNomem || e.Code == sqlite3.ErrCantOpen:
		return Storage
	case strings.HasPrefix(e.Error(), "no such table"):
		return NoTable
	}
	return Ordinary
}

// KeepsEarlierRows reports an error after which SQLite may keep what the statement had written: under OR FAIL.
func KeepsEarlierRows(err error) bool {
	var e sqlite3.Error
	return errors.As(err, &e) && e.Code == sqlite3.ErrConstraint
}
