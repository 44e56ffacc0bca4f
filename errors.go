package federate

import "github.com/federate/federate/internal/api"

// An error that one database would raise comes back as its driver's own value. These mark the others, for [errors.Is].
var (
	// ErrUnsupported marks a refusal: the one-database outcome could not be promised, and nothing was changed.
	ErrUnsupported = api.ErrUnsupported
	// ErrNotAtomic marks a write that was refused or rolled back whole, because its members cannot commit together.
	ErrNotAtomic = api.ErrNotAtomic
	// ErrUnavailable marks a member that could not be reached, was lost, or did not answer in time.
	ErrUnavailable = api.ErrUnavailable
)

// PartialCommitError reports a write that is committed on some members and not on the others.
type PartialCommitError = api.PartialCommitError
