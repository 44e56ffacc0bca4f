package crash

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

// shortWait is how long a committer asks for a decision before it reports the commit as in doubt.
const shortWait = "lockTimeout=300ms"

// write is a kind of commit to sweep.
type write struct {
	name string
	form form
	// first means that federate has yet to create its tables.
	first bool
}

var (
	inTransaction = write{name: "transaction", form: asTransaction}
	writes        = []write{inTransaction, {name: "statement", form: asUpdate}, {name: "first statement", form: asInsert, first: true}}
)

func TestSweep_Commit(t *testing.T) {
	eachLayout(t, allLayouts, func(t *testing.T, l layout) {
		r := newRig(t, newBank(t, l), shortWait)
		swept := writes
		if !testdb.Long() && !slices.Contains(mainLayouts, l) {
			swept = writes[:1]
		}
		for _, w := range swept {
			r.sweep(w.name, r.trials(r.record(w), commitFaults, 4), func(c trial) (string, bool) { return r.failCommit(w, c) })
		}
	})
}

func TestSweep_Recovery(t *testing.T) {
	layouts := mainLayouts
	if testdb.Long() {
		layouts = append([]layout{onTwoFiles}, layouts...)
	}
	eachLayout(t, layouts, func(t *testing.T, l layout) {
		r := newRig(t, newBank(t, l), shortWait)
		for _, w := range r.wrecks() {
			r.sweep(w.name(), r.trials(w.recovery, recoveryFaults, 2), func(c trial) (string, bool) { return r.failRecovery(w, c) })
		}
	})
}

// Only one member is on the server that is killed, so the others go on with their part.
func TestSweep_ServerKilled(t *testing.T) {
	t.Parallel()
	type victim struct {
		layout layout
		member int
	}
	for engine, victims := range map[testdb.Engine][]victim{
		testdb.Postgres: {{onPostgres, 0}, {onPostgres, 1}, {onMixed, 0}},
		testdb.MySQL:    {{onMySQL, 0}, {onMySQL, 1}, {onMixed, 1}},
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			server := testdb.StartPrivate(t, engine)
			faults := serverFaults(server)
			swept := writes[:2]
			if !testdb.Long() {
				victims, swept = victims[:2], writes[:1]
			}
			for _, v := range victims {
				t.Run(fmt.Sprint(v.layout.name, "-", v.member), func(t *testing.T) {
					placed := make([]*testdb.DB, members)
					placed[v.member] = server.New(t)
					r := newRig(t, newBank(t, v.layout, placed...), shortWait)
					r.bare[v.member].SetMaxIdleConns(0)
					own := func(steps []step) []step {
						return slices.DeleteFunc(steps, func(s step) bool { return s.member != v.member })
					}
					for _, w := range swept {
						r.sweep(w.name, r.trials(own(r.record(w)), faults, 1), func(c trial) (string, bool) { return r.failCommit(w, c) })
					}
					if !testdb.Long() || v.layout.name == onMixed.name {
						return
					}
					for _, w := range r.wrecks() {
						r.sweep(w.name(), r.trials(own(w.recovery), faults[:1], 0), func(c trial) (string, bool) { return r.failRecovery(w, c) })
					}
				})
			}
		})
	}
}

// trial is one fault at one step.
type trial struct {
	at    step
	fault fault
}

// trials pairs each step with each fault. Unless the run is long it keeps a sample, most of it where a transaction ends.
func (r *rig) trials(steps []step, faults []fault, sample int) []trial {
	var decisive, others []trial
	for _, s := range steps {
		for _, f := range faults {
			switch {
			case r.taps[s.member] == nil && !f.onFiles:
			case s.ends():
				decisive = append(decisive, trial{s, f})
			default:
				others = append(others, trial{s, f})
			}
		}
	}
	if len(decisive) == 0 {
		r.t.Fatalf("no step ends a transaction: %v", steps)
	}
	if testdb.Long() {
		return append(decisive, others...)
	}
	random := rand.New(rand.NewPCG(uint64(len(steps)), uint64(len(r.t.Name()))))
	pick := func(from []trial, n int) []trial {
		random.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
		return from[:min(n, len(from))]
	}
	return append(pick(decisive, sample-sample/3), pick(others, sample/3)...)
}

// sweep runs the trials and logs how they ended. try reports whether it reached the step.
func (r *rig) sweep(name string, trials []trial, try func(trial) (ending string, struck bool)) {
	r.t.Helper()
	endings, steps, missed := map[string]int{}, map[step]bool{}, 0
	for _, c := range trials {
		steps[c.at] = true
		func() {
			defer func() {
				if r.t.Failed() {
					r.t.Fatalf("in %s, with %s at %v", name, c.fault.name, c.at)
				}
			}()
			// Members are asked at once, and a timer runs beside them, so a step is not always taken.
			for range 4 {
				if ending, struck := try(c); struck {
					endings[ending]++
					return
				}
			}
			missed++
			r.t.Logf("%s: never reached %v", name, c.at)
		}()
	}
	r.t.Logf("%s: %d steps, %d faults struck, %d missed: %v", name, len(steps), len(trials)-missed, missed, endings)
	if missed > 1+len(trials)/10 {
		r.t.Errorf("%s: %d of %d trials never reached their step", name, missed, len(trials))
	}
}

// committer returns a worker that is ready for the write.
func (r *rig) committer(w write) *process {
	r.t.Helper()
	p, fresh := r.process()
	if w.first {
		for _, db := range r.bare {
			run(r.t, db, "DROP TABLE IF EXISTS federate_txn", "DROP TABLE IF EXISTS federate_outcome", "DROP TABLE IF EXISTS federate_redo")
		}
	}
	if fresh || w.first {
		p.do(r.t, order{Verb: openVerb, DSN: r.dsn})
	}
	if fresh && !w.first {
		p.do(r.t, order{Verb: writeVerb, Transfer: r.next(w.form)})
	}
	return p
}

// record returns the steps of a write that nothing disturbs.
func (r *rig) record(w write) []step {
	r.t.Helper()
	// The first commit of all takes steps of its own.
	r.committer(inTransaction)
	once := func() []step {
		r.killWorker()
		p := r.committer(w)
		r.awaitQuiet()
		r.arm(step{}, nil)
		p.do(r.t, order{Verb: writeVerb, Transfer: r.next(w.form), Trace: true})
		steps, _ := r.disarm()
		return steps
	}
	return common(once(), once())
}

func (r *rig) failCommit(w write, c trial) (ending string, struck bool) {
	t := r.t
	t.Helper()
	p := r.committer(w)
	before, tr := r.holdings(t), r.next(w.form)
	answer, struck := r.inflict(p, order{Verb: writeVerb, Transfer: tr}, c.at, c.fault)
	early := federate.OutcomeUndecided
	if answer != nil && answer.InDoubt != "" {
		early = r.outcome(t, answer.InDoubt)
	}
	present := r.wholeOrAbsent(before, tr)
	switch {
	case answer == nil:
		ending = "killed"
	case answer.Err == "":
		if ending = "acknowledged"; !present {
			t.Error("an acknowledged commit is absent")
		}
	case answer.InDoubt != "":
		r.checkOutcome(t, answer.InDoubt, present)
		if ending = "in doubt"; early != federate.OutcomeUndecided && present != (early == federate.OutcomeCommitted) {
			t.Errorf("before recovery the outcome was %v, and the write's presence is %t", early, present)
		}
	default:
		if ending = "failed"; present || !answer.Expected {
			t.Errorf("the write failed with %q, and its presence is %t; want it absent, with ErrUnavailable", answer.Err, present)
		}
	}
	if p.alive() {
		// The pool that met the fault must still serve.
		before, tr = r.holdings(t), r.next(w.form)
		p.do(t, order{Verb: writeVerb, Transfer: tr})
		if r.holdings(t) != before.after(tr) && !r.wholeOrAbsent(before, tr) {
			t.Error("the write after the fault is absent")
		}
	}
	if present {
		return ending + " and whole", struck
	}
	return ending + " and absent", struck
}

// wholeOrAbsent recovers, and reports whether the transfer is there.
func (r *rig) wholeOrAbsent(before holdings, tr transfer) bool {
	r.t.Helper()
	r.settle(r.t)
	r.checkXA()
	got := r.holdings(r.t)
	if got != before && got != before.after(tr) {
		r.t.Fatalf("the members hold %v, want %v or %v", got, before, before.after(tr))
	}
	return got != before
}

// wreck is a commit whose process is killed at a step that leaves work for recovery.
type wreck struct {
	at       step
	present  bool
	recovery []step
}

func (w wreck) name() string {
	if w.present {
		return "recovery that commits"
	}
	return "recovery that rolls back"
}

// wrecks returns the last that must be rolled back, if files alone do not rule that out, and the first that must commit.
func (r *rig) wrecks() []wreck {
	r.t.Helper()
	var undecided []wreck
	for _, at := range r.record(inTransaction) {
		// The decision is one of the commits.
		if ending.FindString(at.text) != "COMMIT" {
			continue
		}
		w, finished := r.recordRecovery(at)
		if finished == 0 {
			continue
		}
		again, _ := r.recordRecovery(at)
		if w.recovery = common(w.recovery, again.recovery); w.present {
			return append(undecided, w)
		}
		undecided = []wreck{w}
	}
	r.t.Fatal("no kill left a transaction for recovery to commit")
	return nil
}

func (r *rig) recordRecovery(at step) (w wreck, finished int) {
	r.t.Helper()
	before, tr := r.crash(at)
	p, _ := r.process()
	r.arm(step{}, nil)
	finished = p.do(r.t, order{Verb: recoverVerb, DSN: r.dsn, Trace: true}).Finished
	steps, _ := r.disarm()
	p.kill()
	return wreck{at: at, recovery: steps, present: r.wholeOrAbsent(before, tr)}, finished
}

// crash kills a committer before a step, and returns once its connections have ended.
func (r *rig) crash(at step) (before holdings, tr transfer) {
	r.t.Helper()
	eventually(r.t, func() error {
		p := r.committer(inTransaction)
		// With earlier markers out of the way, each recovery has the same work.
		r.settle(r.t)
		before, tr = r.holdings(r.t), r.next(asTransaction)
		if answer, _ := r.inflict(p, order{Verb: writeVerb, Transfer: tr}, at, killedBefore); answer != nil {
			return fmt.Errorf("the committer was not killed at %v: %+v", at, answer)
		}
		return nil
	})
	r.awaitDisconnect(r.t)
	return before, tr
}

func (r *rig) failRecovery(w wreck, c trial) (ending string, struck bool) {
	r.t.Helper()
	before, tr := r.crash(w.at)
	decided := r.holdings(r.t) != before
	p, _ := r.process()
	answer, struck := r.inflict(p, order{Verb: recoverVerb, DSN: r.dsn}, c.at, c.fault)
	p.kill()
	if present := r.wholeOrAbsent(before, tr); present != decided {
		r.t.Errorf("the write's presence is %t, and before recovery its presence on some member was %t", present, decided)
	}
	switch {
	case answer == nil:
		return "killed", struck
	case answer.Err != "":
		return "failed", struck
	}
	return "returned", struck
}
