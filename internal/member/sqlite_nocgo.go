//go:build !cgo

package member

import "errors"

func newSQLite(*location, *pool) (Connector, error) {
	return nil, errors.New("go-sqlite3 needs cgo, and this program was built without it: build with CGO_ENABLED=1 and a C compiler")
}

func sqliteMessage(error) string { return "" }
