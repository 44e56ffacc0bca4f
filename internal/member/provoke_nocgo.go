//go:build !cgo

package member

// ProvokeSQLite returns the fault's error: without cgo there is no engine to run the script.
func ProvokeSQLite(_ string, fault Fault) error { return sqliteError(faults[fault].sqlite) }
