//go:build !unix

package member

// hasInput cannot tell on this system.
func (l *link) hasInput() bool { return false }
