package crash

import (
	"time"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

// fault is one way for a step to go wrong.
type fault struct {
	name string
	// onFiles means that it needs no request, and so applies to SQLite too.
	onFiles bool
	// strike takes the place of forwarding the request.
	strike func(*blow, request)
	// meanwhile, if set, runs once the worker has answered or died, and mend once strike has returned too.
	meanwhile, mend func(*blow)
}

// blow is one use of a fault.
type blow struct {
	*rig
	member int
	// release is closed after meanwhile.
	release chan struct{}
}

// answered forwards the request, and calls pass once the server has answered.
func (b *blow) answered(q request, pass func() bool) {
	over := make(chan struct{})
	q.forwardThen(func() bool {
		defer close(over)
		return pass()
	})
	select {
	case <-over:
	case <-time.After(5 * time.Second): // the link was lost just before
		if q.intercept.Swap(nil) == nil {
			<-over
		}
	}
}

func (b *blow) comeUp() { b.taps[b.member].down.Store(false) }

var (
	notSent   = fault{name: "not sent", strike: func(_ *blow, q request) { q.cut() }}
	replyLost = fault{name: "reply lost", strike: func(b *blow, q request) { b.answered(q, func() bool { return false }) }}

	notSentThenDown = fault{name: "not sent, then unreachable", mend: (*blow).comeUp,
		strike: func(b *blow, _ request) { b.taps[b.member].goDown() }}
	replyLostThenDown = fault{name: "reply lost, then unreachable", mend: (*blow).comeUp,
		strike: func(b *blow, q request) {
			b.answered(q, func() bool {
				b.taps[b.member].goDown()
				return false
			})
		}}

	// The request is still in the network while its sender gives up and another process recovers.
	arrivesLate = fault{name: "arrives late",
		strike: func(b *blow, q request) {
			_ = q.client.Close()
			<-b.release
			b.answered(q, func() bool { return false })
		},
		meanwhile: func(b *blow) {
			_, _ = federate.Recover(b.t.Context(), b.config(b.t)) // it may have to leave the transaction
		}}

	killedBefore = fault{name: "process killed before", onFiles: true,
		strike: func(b *blow, q request) {
			b.killWorker()
			if q.link != nil {
				q.cut()
			}
		}}
	killedAfter = fault{name: "process killed after",
		strike: func(b *blow, q request) {
			b.answered(q, func() bool {
				b.killWorker()
				return false
			})
		}}

	commitFaults   = []fault{notSent, replyLost, notSentThenDown, replyLostThenDown, arrivesLate, killedBefore, killedAfter}
	recoveryFaults = []fault{notSent, replyLost, killedBefore}
)

// serverFaults kill the server once it has carried out a step. To kill it before one is to kill it after the last.
func serverFaults(server *testdb.Private) []fault {
	killed := func(name string, delivered bool) fault {
		return fault{name: name, mend: func(b *blow) { server.Restart(b.t) }, strike: func(b *blow, q request) {
			b.answered(q, func() bool {
				server.Kill(b.t)
				return delivered
			})
		}}
	}
	return []fault{killed("server killed before its reply", false), killed("server killed after its reply", true)}
}

// inflict has the worker carry out an order with a fault at one step. It returns the worker's reply, or nil if
// that died, and whether the step was reached.
func (r *rig) inflict(p *process, o order, at step, f fault) (answer *reply, struck bool) {
	r.t.Helper()
	b := &blow{rig: r, member: at.member, release: make(chan struct{})}
	done := make(chan struct{})
	r.arm(at, func(q request) {
		defer close(done)
		f.strike(b, q)
	})
	o.Trace = true
	p.send(o)
	if got, alive := p.await(r.t); alive {
		answer = &got
	}
	if _, struck = r.disarm(); !struck {
		return answer, false
	}
	if f.meanwhile != nil {
		f.meanwhile(b)
	}
	close(b.release)
	<-done
	if f.mend != nil {
		f.mend(b)
	}
	return answer, true
}
