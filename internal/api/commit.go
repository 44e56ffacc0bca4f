package api

import (
	"errors"
	"fmt"
)

// ErrDiverged marks a read of members that disagree for good about which transactions committed,
// as they do after one is restored from a backup.
var ErrDiverged = errors.New("federate: members have diverged")

// InDoubtError reports a commit whose outcome is not known, because the member that decides it was lost.
// The transaction will end up on all its members or on none; ID can be used to ask which.
type InDoubtError struct {
	ID string
	// Member names the member that decides.
	Member string
	Err    error
}

func (e *InDoubtError) Error() string {
	return fmt.Sprintf("federate: transaction %s is in doubt until member %q answers: %v", e.ID, e.Member, e.Err)
}

// Unwrap returns the failure that hid the outcome.
func (e *InDoubtError) Unwrap() error { return e.Err }
