//go:build cgo

package crash

// int trace_new_connections(void);
import "C"

import "errors"

var onStatement func(file, sql string)

// traceSQLite calls f before each statement of every SQLite connection that the process opens from now on.
func traceSQLite(f func(file, sql string)) error {
	onStatement = f
	if C.trace_new_connections() != 0 {
		return errors.New("sqlite3_auto_extension failed")
	}
	return nil
}

//export statementBegins
func statementBegins(file, sql *C.char) { onStatement(C.GoString(file), C.GoString(sql)) }
