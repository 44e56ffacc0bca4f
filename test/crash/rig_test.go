package crash

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/federate/federate/internal/testdb"
)

// step is the nth time that an order sends one text to one member.
type step struct {
	member int
	text   string
	nth    int
}

func (s step) String() string {
	text := s.text
	if len(text) > 70 {
		text = text[:30] + " … " + text[len(text)-37:]
	}
	return fmt.Sprintf("member %d, %q #%d", s.member, text, s.nth)
}

// ends reports a step that prepares, commits or rolls back.
func (s step) ends() bool { return ending.MatchString(s.text) }

var (
	ending = regexp.MustCompile(`\b(PREPARE|COMMIT|ROLLBACK)\b`)
	// Ids, tokens and the lengths of lists differ from one run to the next.
	varying = regexp.MustCompile(`[0-9a-f]{8,}|-?\d+`)
	listed  = regexp.MustCompile(`(, \(?'(peer:)?#'\)?)+`)
	xid     = regexp.MustCompile(`^XA START '(.*)'`)
)

// rig is a bank whose workers can be stopped at any step.
type rig struct {
	*bank
	t   *testing.T
	dsn string
	// taps is nil for a file.
	taps   [members]*tap
	lastID int64

	mu sync.Mutex // guards the fields below
	// worker is the process that takes the next order, if it is alive.
	worker *process
	seen   []step
	target step
	// strike is called in place of the target step, once. For a file it gets no request.
	strike func(request)
	struck chan struct{}
	xids   map[string]bool
}

func newRig(t *testing.T, b *bank, options ...string) *rig {
	t.Helper()
	r := &rig{bank: b, t: t, xids: map[string]bool{}}
	urls := b.urls
	for i, db := range b.dbs {
		if db.Engine != testdb.SQLite {
			r.taps[i] = newTap(t, db.Engine, b.urls[i], func(q request) {
				if !r.reach(i, q) {
					q.forward()
				}
			})
			urls[i] = r.taps[i].url
		}
	}
	r.dsn = dsnOf(urls, options...)
	t.Cleanup(r.killWorker)
	return r
}

// reach notes a step, and reports whether it was the target.
func (r *rig) reach(member int, q request) bool {
	text := listed.ReplaceAllString(varying.ReplaceAllString(strings.Join(strings.Fields(q.text), " "), "#"), "")
	r.mu.Lock()
	s := step{member: member, text: text, nth: 1}
	for slices.Contains(r.seen, s) {
		s.nth++
	}
	r.seen = append(r.seen, s)
	if match := xid.FindStringSubmatch(q.text); match != nil {
		r.xids[match[1]] = true
	}
	strike := r.strike
	if s != r.target || strike == nil {
		r.mu.Unlock()
		return false
	}
	r.strike = nil
	close(r.struck)
	r.mu.Unlock()
	strike(q)
	return true
}

// arm starts counting steps. The channel is closed when the target is reached.
func (r *rig) arm(target step, strike func(request)) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen, r.target, r.strike, r.struck = nil, target, strike, make(chan struct{})
	return r.struck
}

// disarm returns the steps since arm, and whether the target was among them.
func (r *rig) disarm() (steps []step, struck bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	steps, struck = r.seen, r.strike == nil
	r.seen, r.strike = nil, nil
	return steps, struck
}

// process returns a live worker, and whether it is new.
func (r *rig) process() (p *process, fresh bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if fresh = r.worker == nil || !r.worker.alive(); fresh {
		r.worker = spawn(r.t, func(file, sql string) {
			// The temporary directory may be behind a link, and is the only part of the path that differs.
			folder := filepath.Base(filepath.Dir(file))
			if i := slices.IndexFunc(r.dbs[:], func(db *testdb.DB) bool { return filepath.Base(filepath.Dir(db.Name)) == folder }); i >= 0 {
				r.reach(i, request{text: sql})
			}
		})
	}
	return r.worker, fresh
}

func (r *rig) killWorker() {
	r.mu.Lock()
	p := r.worker
	r.mu.Unlock()
	if p != nil {
		p.kill()
	}
}

func (r *rig) next(f form) transfer {
	r.lastID++
	return everywhere(r.lastID, f)
}

// awaitQuiet gives the recovery that a new worker starts in the background the time to end.
func (r *rig) awaitQuiet() {
	for r.arm(step{}, nil); ; {
		time.Sleep(100 * time.Millisecond)
		if steps, _ := r.disarm(); len(steps) == 0 {
			return
		}
	}
}

// checkXA makes sure that no branch that a worker began is still prepared, even one that holds no lock.
func (r *rig) checkXA() {
	r.t.Helper()
	eventually(r.t, func() error {
		for _, db := range r.dbs {
			if db.Engine != testdb.MySQL {
				continue
			}
			for _, id := range db.Prepared(r.t) {
				r.mu.Lock()
				ours := r.xids[id]
				r.mu.Unlock()
				if ours {
					return fmt.Errorf("XA branch %s is still prepared", id)
				}
			}
		}
		return nil
	})
}

// common returns the steps that both recordings have, which leaves out those of the driver's timer.
func common(a, b []step) []step {
	return slices.DeleteFunc(a, func(s step) bool { return !slices.Contains(b, s) })
}

// hold starts a transfer and stops it before a step. The function that it returns lets it finish.
func (r *rig) hold(at step, tr transfer) (release func() reply) {
	r.t.Helper()
	return r.holdOrder(r.committer(inTransaction), at, order{Verb: writeVerb, Transfer: tr})
}

func (r *rig) holdOrder(p *process, at step, o order) (release func() reply) {
	r.t.Helper()
	released := make(chan struct{})
	letGo := sync.OnceFunc(func() { close(released) })
	r.t.Cleanup(letGo)
	reached := r.arm(at, func(q request) {
		if <-released; q.link != nil {
			q.forward()
		}
	})
	o.Trace = true
	p.send(o)
	select {
	case <-reached:
	case answer := <-p.replies:
		r.t.Fatalf("%s ended before %v: %+v", o.Verb, at, answer)
	}
	return func() reply {
		r.t.Helper()
		letGo()
		answer, alive := p.await(r.t)
		if !alive || answer.Err != "" {
			r.t.Fatalf("%s, after it was held: alive %t, error %q", o.Verb, alive, answer.Err)
		}
		return answer
	}
}
