package exec

import (
	"errors"
	"slices"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/route"
)

// failures are the members that have lately not answered. A routed read has no timeout of its own,
// so where several members could answer it, it avoids these.
type failures struct {
	members route.Set
	until   time.Time
}

const suspicion = 30 * time.Second

func (e *Engine) suspects() route.Set {
	if f := e.failures.Load(); f != nil && time.Now().Before(f.until) {
		return f.members
	}
	return route.Set{}
}

func (e *Engine) suspect(members route.Set) {
	if !members.Empty() {
		e.failures.Store(&failures{members: members.Union(e.suspects()), until: time.Now().Add(suspicion)})
	}
}

func (e *Engine) suspectCause(err error) {
	var failed *api.MemberError
	if errors.As(err, &failed) && failed.Unavailable {
		if m := slices.Index(e.federation.Names, failed.Member); m >= 0 {
			e.suspect(route.Only(m))
		}
	}
}
