//go:build cgo

package member

import "github.com/mattn/go-sqlite3"

func sqliteError(extended int) error {
	return sqlite3.Error{Code: sqlite3.ErrNo(extended & 0xff), ExtendedCode: sqlite3.ErrNoExtended(extended)}
}

// sqliteCode returns the extended code of SQLite's own error, or zero.
func sqliteCode(err error) int {
	e, _ := err.(sqlite3.Error)
	return int(e.ExtendedCode)
}
