package txn

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// foldBatch is how many finished transactions gather on a member before they are folded.
	foldBatch = 32
	// tidyAfter is how many folded markers make it worth reclaiming their space.
	tidyAfter = 2048
	// retention is how long a decision can be asked for if its committer did not see it through.
	retention = 7 * 24 * time.Hour
)

// fold replaces markers by their sums, in the transaction that is open on conn. No reader can tell.
// With remember, it keeps the fact that the transactions decided here committed.
func (s *site) fold(ctx context.Context, conn Conn, txns []string, remember bool) error {
	p := s.place.Load()
	// The lock on this row makes folders take turns.
	if err := conn.Exec(ctx, updateSelf(p, "share = share")); err != nil {
		return err
	}
	l, err := readLedger(ctx, conn, p)
	if err != nil {
		return err
	}
	slices.Sort(txns)
	var keys, decisions []string
	changed := map[string]bool{}
	for _, m := range l.markers {
		if _, found := slices.BinarySearch(txns, m.txn); !found {
			continue
		}
		l.credit(m)
		keys = append(keys, m.txn)
		for _, tag := range m.others {
			changed[tag[:idDigits]] = true
		}
		if remember && m.point == l.id {
			decisions = append(decisions, m.txn)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	var sums []string
	for id := range changed {
		keys = append(keys, peerPrefix+id)
		sums = append(sums, ledgerRow(peerPrefix+id, l.peers[id].tag, l.peers[id].token, 0, "", ""))
	}
	statements := []string{
		fmt.Sprintf(s.Engine.traits().deleteByKey, p.ledger()) + " WHERE id IN ('" + strings.Join(keys, "', '") + "')",
		insertRows(p, sums...),
		updateSelf(p, fmt.Sprintf("share = %d", l.share)),
	}
	if len(decisions) > 0 {
		statements = append(statements,
			"INSERT INTO "+p.outcomes()+" (id) VALUES ('"+strings.Join(decisions, "'), ('")+"')",
			// A day's margin keeps a clock that is ahead from erasing what another still asks for.
			"DELETE FROM "+p.outcomes()+" WHERE id < '"+timePrefix(time.Now().Add(-retention-24*time.Hour))+"'")
	}
	return execAll(ctx, conn, statements...)
}

// foldAside folds on a connection of our own.
func (s *site) foldAside(ctx context.Context, txns []string, remember bool) error {
	if len(txns) == 0 {
		return nil
	}
	return s.with(ctx, "fold federate_txn", func(conn Conn) error {
		err := s.inTx(ctx, conn, func() error { return s.fold(ctx, conn, txns, remember) })
		if Classify(err) == NoTable {
			s.forget()
			return nil
		}
		if tidy := s.Engine.traits().tidy; err == nil && tidy != "" && s.needsTidying(len(txns)) {
			return conn.Exec(ctx, fmt.Sprintf(tidy, s.place.Load().ledger()))
		}
		return err
	})
}

func (s *site) needsTidying(folded int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folded += folded; s.folded < tidyAfter {
		return false
	}
	s.folded = 0
	return true
}

// noteFinished queues a marker for folding, and reports whether a batch is full.
func (s *site) noteFinished(txn string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = append(s.finished, txn)
	return len(s.finished) >= foldBatch
}

// takeFinished empties the queue if it has at least that many. If folding them fails, recovery does it later.
func (s *site) takeFinished(atLeast int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.finished) < atLeast {
		return nil
	}
	txns := s.finished
	s.finished = nil
	return txns
}
