package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/txn"
)

// explain names the member in the error of a connection that failed. It leaves other errors as they are.
func (f *Federation) explain(i int, step string, err error) error {
	if lost, ok := err.(*member.ConnError); ok {
		return &api.MemberError{Member: f.Name(i), Step: step, Unavailable: true, Err: lost}
	}
	return err
}

// failure is a statement's error on one member, with what the transaction needs to know of it.
type failure struct {
	link *link
	err  error
	// deadlock means that a lock wait reached the limit of a transaction that spans members.
	deadlock bool
}

// failure explains err. began is when a statement whose lock waits are limited was sent, and otherwise zero.
func (l *link) failure(step string, err error, began time.Time) *failure {
	f := l.session.federation
	// A wait that ends sooner was the user's own NOWAIT or lock timeout.
	if !began.IsZero() && txn.Classify(err) == txn.LockWait && time.Since(began) >= l.engine.lockWait(f.options.LockTimeout)*9/10 {
		reason := fmt.Sprintf("federate: a transaction that spans members waited too long for a lock on member %q: see lockTimeout", f.Name(l.member))
		return &failure{link: l, err: f.home().traits().protocol.Deadlock(reason), deadlock: true}
	}
	return &failure{link: l, err: f.explain(l.member, step, err)}
}

// mayRetry reports whether err is that of a connection that died, with nothing done that cannot be done again.
func mayRetry(err error, repeatable bool) bool {
	if err == nil {
		return false
	}
	var lost *member.ConnError
	return errors.As(err, &lost) && (repeatable || !lost.Sent)
}
