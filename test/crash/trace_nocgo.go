//go:build !cgo

package crash

// Without cgo no SQLite member can be opened, so there is nothing to trace.
func traceSQLite(func(file, sql string)) error { return nil }
