package merge_test

import (
	"context"
	"database/sql/driver"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/federate/federate/merge"
)

// then calls next in place of reporting the end of its rows.
type then struct {
	*source
	next func() error
}

func (s then) Next(dest []driver.Value) error {
	if s.read == len(s.rows) {
		return s.next()
	}
	return s.source.Next(dest)
}

func TestPrefetchKeepsRowsIntact(t *testing.T) {
	rows := words(5000) + strings.Repeat("x", 300<<10) + " last"
	expect(t, merge.Prefetch(from(1, rows), func() { t.Error("interrupted an input that had ended") }), rows)
}

func TestPrefetchReadsAheadWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := from(1, words(20_000))
		interrupted := false
		s := merge.Prefetch(in, func() { interrupted = true })
		for row, taken := make([]driver.Value, 1), 0; taken < 5000; taken++ {
			synctest.Wait()
			if ahead := in.read - taken; ahead < 1 || ahead > 2000 {
				t.Fatalf("%d rows ahead", ahead)
			}
			if err := s.Next(row); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.Close(); err != nil || !interrupted {
			t.Errorf("Close gave %v; interrupted: %v", err, interrupted)
		}
	})
}

func TestPrefetchCloseInterruptsABlockedInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		in := then{from(1, "a"), func() error { <-ctx.Done(); return ctx.Err() }}
		in.closeErr = context.Canceled
		s := merge.Prefetch(in, cancel)
		synctest.Wait()
		expect(t, merge.Limit(s, 0, 1), "a")
		if in.closed != 1 {
			t.Errorf("input closed %d times", in.closed)
		}
	})
}

func TestPrefetchTurnsAPanicIntoAnError(t *testing.T) {
	for rows := range 3 {
		s := merge.Prefetch(then{from(1, words(rows)), func() error { panic("bad packet") }}, nil)
		if _, err := merge.Collect(s, "test", nil); err == nil || !strings.Contains(err.Error(), "bad packet") {
			t.Errorf("after %d rows: got %v", rows, err)
		}
	}
}
