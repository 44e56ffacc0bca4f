// Package api holds the errors and per-statement values that users see.
// It imports nothing of ours, so every layer can use it; the root package aliases it.
package api

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrUnsupported marks a refusal: nothing ran, because the one-database outcome could not be promised.
	ErrUnsupported = errors.New("federate: unsupported")
	// ErrNotAtomic marks a write that was refused or rolled back whole, because its members cannot commit together.
	ErrNotAtomic = errors.New("federate: not atomic")
	// ErrUnavailable marks a member that could not be reached, was lost, or did not answer in time.
	ErrUnavailable = errors.New("federate: member unavailable")
)

// Unsupportedf returns a refusal. The message names the construct and, where there is one, the way out.
func Unsupportedf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// MemberError is a failure that one database would not have had: it names the member and the step.
type MemberError struct {
	Member string
	Step   string
	// Unavailable makes the error match ErrUnavailable.
	Unavailable bool
	Err         error
}

func (e *MemberError) Error() string {
	return fmt.Sprintf("federate: member %q: %s: %v", e.Member, e.Step, e.Err)
}

// Unwrap returns the cause.
func (e *MemberError) Unwrap() error { return e.Err }

// Is reports whether target is ErrUnavailable and the member was.
func (e *MemberError) Is(target error) bool { return e.Unavailable && target == ErrUnavailable }

// PartialCommitError reports a write that is committed on some members and not on the others.
type PartialCommitError struct {
	Committed    []string
	NotCommitted []string
	Err          error
}

func (e *PartialCommitError) Error() string {
	return fmt.Sprintf("federate: partial commit: committed on %s but not on %s: %v",
		strings.Join(e.Committed, ", "), strings.Join(e.NotCommitted, ", "), e.Err)
}

// Unwrap returns the failure that stopped the write.
func (e *PartialCommitError) Unwrap() error { return e.Err }
