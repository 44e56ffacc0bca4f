//go:build !cgo

package member

import "fmt"

func sqliteError(extended int) error { return fmt.Errorf("SQLite error %d", extended) }

func sqliteCode(error) int { return 0 }
