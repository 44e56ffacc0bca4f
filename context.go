package federate

import (
	"context"

	"github.com/federate/federate/internal/api"
)

// Meta says where a statement's rows came from: Total counts the rows returned or affected, Sources names
// the members that answered, and FailedSources those that partialResults went on without.
type Meta = api.Meta

// WithMeta returns a context whose statements each fill meta. It is complete once the rows are read or closed.
// Do not share it between statements that run at once.
func WithMeta(ctx context.Context, meta *Meta) context.Context {
	call := api.CallOf(ctx)
	call.Meta = meta
	return api.WithCall(ctx, call)
}

// OnMember returns a context whose statements go unchanged to one member, given by name or 0-based index.
// They are in that member's dialect, see only its rows, and are not held to any placement rule.
func OnMember(ctx context.Context, name string) context.Context {
	call := api.CallOf(ctx)
	call.Member, call.Pinned = name, true
	return api.WithCall(ctx, call)
}
