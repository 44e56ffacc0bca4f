package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

const (
	deadline = 10 * time.Minute
	// burst is how long a side repeats a quick workload in one round.
	burst = 10 * time.Millisecond
	// checkedRepetitions is enough for a workload with a key to reach every member. A run of few rounds checks fewer.
	checkedRepetitions = 16
)

// contender is a runner and its timings.
type contender struct {
	runner
	samples []time.Duration
	spent   time.Duration
}

// measure returns each side's median time for a workload, once all have given the same answers.
func (s *site) measure(ctx context.Context, w workload, o options) (map[string]time.Duration, error) {
	var field []*contender
	for _, side := range s.sides {
		if !side.runs(w) {
			continue
		}
		c := &contender{runner: runner{side: side, workload: w, layout: s.layout, sql: s.engine.bind(w.sql)}}
		defer c.close()
		if err := c.prepare(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		field = append(field, c)
	}
	if err := check(ctx, w, field, int64(min(checkedRepetitions, o.rounds*members))); err != nil {
		return nil, err
	}

	runtime.GC()
	n := int64(checkedRepetitions) // shared, so that no side finds its keys warmed by another
	for round := range o.rounds {
		for i := range field {
			c := field[(round+i)%len(field)]
			// A side that is ahead of its budget sits the round out, so its few rounds are still spread among the others'.
			if c.spent > o.budget*time.Duration(round)/time.Duration(o.rounds) {
				continue
			}
			var err error
			pprof.Do(ctx, pprof.Labels("engine", s.name, "workload", w.name, "side", c.name), func(ctx context.Context) {
				err = c.round(ctx, &n)
			})
			if err := errors.Join(err, c.undo(ctx)); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	times := map[string]time.Duration{}
	for _, c := range field {
		if best, ok := times[c.name]; !ok || median(c.samples) < best {
			times[c.name] = median(c.samples)
		}
	}
	return times, nil
}

// check compares every side with the first, which is one database. It also warms them up.
func check(ctx context.Context, w workload, field []*contender, repetitions int64) error {
	if w.calls == nil {
		repetitions = 1
	}
	found := false
	for n := int64(1); n <= repetitions; n++ {
		var want *answer
		for _, c := range field {
			got, err := c.answer(ctx, n)
			if want == nil {
				want = got
			} else if err == nil {
				err = got.diff(want, c.agreement())
			}
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		found = found || len(want.rows) > 0
	}
	if !found {
		return errors.New("no side found a row, so nothing was compared; raise -scale")
	}
	return nil
}

func (c *contender) agreement() agreement {
	switch {
	case !c.workload.ordered:
		return sameRows
	case c.name == hand:
		return unmerged
	default:
		return sameOrder
	}
}

// round times repetitions from n on, one by one, for a burst.
func (c *contender) round(ctx context.Context, n *int64) error {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	for end := c.spent + burst; c.spent < end; {
		*n++
		calls := c.workload.callsOf(c.layout, *n)
		start := time.Now()
		if err := c.do(ctx, calls, nil); err != nil {
			return err
		}
		took := time.Since(start)
		c.samples = append(c.samples, took)
		c.spent += took
	}
	return nil
}

func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
