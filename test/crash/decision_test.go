package crash

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

// The file that decides is busy with another writer, which must not make its decision unknown.
func TestDecisionOfABusyFile(t *testing.T) {
	t.Parallel()
	l := onMixed
	l.fileOptions = "?_busy_timeout=50"
	r := newRig(t, newBank(t, l))
	tr := transfer{ID: 100, Form: asTransaction, Legs: []leg{{0, -5}, {2, 5}}}
	r.inflict(r.committer(inTransaction), order{Verb: writeVerb, Transfer: tr}, r.lastCommit(tr), killedBefore)
	r.awaitDisconnect(t)
	writer := begin(t, r.bare[2], nil)
	run(t, writer, "DELETE FROM ledger WHERE transfer < 0")
	must(t, totals[0](t.Context(), r.open(t)))
}

// A member that has committed its part shows the decision as well as the commit point would.
func TestDecisionOfAMemberThatIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, newBank(t, onPostgres))
	at := r.lastCommit(r.next(asTransaction))
	before, tr := r.holdings(t), r.next(asTransaction)
	r.hold(at, tr)
	eventually(t, func() error {
		return expect(t.Context(), r.bare[3-at.member], "SELECT COUNT(*) FROM ledger", before[0].entries+1)
	})
	r.killWorker()
	r.taps[0].goDown()
	config, err := federate.ParseDSN(dsnOf([...]string{r.taps[0].url, r.urls[1], r.urls[2]}))
	must(t, err)
	report, err := federate.Recover(t.Context(), config)
	if !errors.Is(err, federate.ErrUnavailable) || len(report.Committed) != 1 || r.holdings(t) != before.after(tr) {
		t.Errorf("Recover = %+v, %v; want the transaction committed, and the member named as down", report, err)
	}
}

// Recovery lists a branch, and then its committer finishes and clears away the decision.
func TestRecoveryReportsOnlyWhatItEnded(t *testing.T) {
	t.Parallel()
	b := newBank(t, onPostgres)
	committer, recoverer := newRig(t, b), newRig(t, b)
	tr := between(5, 0, 1)
	committer.lastCommit(tr)
	finish := committer.hold(step{member: 0, text: "COMMIT", nth: 1}, tr)

	p, _ := recoverer.process()
	recoverer.arm(step{}, nil)
	p.do(t, order{Verb: recoverVerb, DSN: recoverer.dsn})
	steps, _ := recoverer.disarm()
	ask := steps[slices.IndexFunc(steps, func(s step) bool { return strings.HasPrefix(s.text, "INSERT") })]
	resume := recoverer.holdOrder(p, ask, order{Verb: recoverVerb, DSN: recoverer.dsn})

	finish()
	committer.committer(inTransaction).do(t, order{Verb: openVerb, DSN: committer.dsn})
	if answer := resume(); answer.Finished != 0 {
		t.Errorf("recovery claims to have ended %d transactions", answer.Finished)
	}
}

// InnoDB shows a commit while its log is still being written. Putting off the write stands in for a slow disk.
func TestDecisionThatIsNotYetDurable(t *testing.T) {
	t.Parallel()
	server := testdb.StartPrivate(t, testdb.MySQL)
	r := newRig(t, newBank(t, onMySQL, server.New(t)))
	r.bare[0].SetMaxIdleConns(0)
	tr := between(5, 0, 1)
	at := r.lastCommit(tr)
	r.settle(t)
	before := r.holdings(t)
	run(t, r.bare[0], "SET GLOBAL innodb_flush_log_at_timeout = 2700, GLOBAL innodb_flush_log_at_trx_commit = 0")
	r.inflict(r.committer(inTransaction), order{Verb: writeVerb, Transfer: tr}, at, killedBefore)
	r.awaitDisconnect(t)
	run(t, r.bare[0], "SET GLOBAL innodb_flush_log_at_trx_commit = 1")
	// Unlike Recover, a reader folds nothing, which would write the log too.
	must(t, totals[0](t.Context(), r.open(t)))
	server.Kill(t)
	server.Restart(t)
	if !r.wholeOrAbsent(before, tr) {
		t.Error("a write that was read is absent")
	}
}
