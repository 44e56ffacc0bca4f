package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/federate/federate/internal/api"
)

// ErrChurn is Wait's error when transactions kept committing in the middle of a read. Trying again may help.
var ErrChurn = errors.New("transactions kept committing across the members being read")

const (
	// missesBeforePause is how often a reader tries again before it holds up commits.
	missesBeforePause = 2
	// stuckAfter is how long one tear must last before the reader suspects that its committer is gone.
	stuckAfter    = 25 * time.Millisecond
	recoverAtMost = 200 * time.Millisecond
)

// Wait paces one reader's attempts to find snapshots that agree. The pause is only for progress;
// what the reader accepts rests on Compare alone.
type Wait struct {
	c         *Coordinator
	began     time.Time
	misses    int
	recovered time.Time
	// seen holds when each tear was first seen, and lasting those that recovery should have mended.
	seen, lasting map[Tear]time.Time
	// blocked is why recovery last could not finish.
	blocked error
	resume  func()
}

// NewWait returns the state for one read. The caller calls Done.
func (c *Coordinator) NewWait() *Wait {
	return &Wait{c: c, began: time.Now(), seen: map[Tear]time.Time{}}
}

// Misses counts the calls of Miss.
func (w *Wait) Misses() int { return w.misses }

// Miss notes an attempt that failed, for a tear or, if that is nil, for a commit in mid-read.
// It returns nil when the reader should try again. The reader should hold no snapshot meanwhile.
func (w *Wait) Miss(ctx context.Context, tear *Tear) error {
	w.misses++
	known := tear != nil && tear.by != 0
	if known {
		if _, lasts := w.lasting[*tear]; lasts {
			return fmt.Errorf("%w: members %s do not hold the same transactions, as when one is restored from a backup: %s",
				api.ErrDiverged, w.names(tear), resetAdvice)
		}
		if since, again := w.seen[*tear]; !again {
			w.seen[*tear] = time.Now()
		} else if time.Since(since) > stuckAfter && time.Since(w.recovered) > recoverAtMost {
			if w.recover(ctx, tear); errors.Is(w.blocked, api.ErrDiverged) {
				return w.blocked
			}
		}
	}
	if time.Since(w.began) > w.c.patience {
		if known && w.blocked != nil {
			return fmt.Errorf("%w: a transaction is committed on only one of members %s: %v", api.ErrUnavailable, w.names(tear), w.blocked)
		}
		return ErrChurn
	}
	if w.misses >= missesBeforePause {
		w.Pause(ctx)
	}
	if w.misses <= missesBeforePause {
		return ctx.Err()
	}
	return sleep(ctx, min(time.Since(w.began)/8, 20*time.Millisecond))
}

func (w *Wait) names(t *Tear) string {
	return fmt.Sprintf("%q and %q", w.c.sites[t.a].Name, w.c.sites[t.b].Name)
}

// recover runs a pass. If that leaves nothing decided and unfinished, no tear seen so far can come again.
func (w *Wait) recover(ctx context.Context, tear *Tear) {
	report, surveys := w.c.resolve(ctx)
	w.recovered, w.blocked = time.Now(), nil
	for _, v := range []*survey{surveys[tear.a], surveys[tear.b]} {
		for _, p := range report.Pending {
			if p.Member == v.Name && p.Err != nil {
				w.blocked = fmt.Errorf("transaction %s: %w", p.ID, p.Err)
			}
		}
		if v.err != nil {
			w.blocked = v.err
		} else if v.place.Load().standby {
			w.blocked = fmt.Errorf("member %q is a standby, and may be behind", v.Name)
		}
	}
	if w.blocked != nil {
		// Holding up other commits would not help.
		w.Done()
		return
	}
	w.lasting = maps.Clone(w.seen)
	maps.DeleteFunc(w.lasting, func(t Tear, _ time.Time) bool { return t.a != tear.a || t.b != tear.b })
}

// Pause holds up new commits across members until Done, and for half the lock timeout at most.
// It passes over members where it cannot.
func (w *Wait) Pause(ctx context.Context) {
	if w.resume != nil || w.blocked != nil {
		return
	}
	limit := w.c.patience / 2
	ctx, cancel := context.WithTimeout(ctx, min(limit, time.Second))
	defer cancel()
	var releases []func()
	// In member order, so that two readers do not wait for each other.
	for _, s := range w.c.sites {
		if release := s.pause(ctx, limit); release != nil {
			releases = append(releases, release)
		}
	}
	releaseAll := sync.OnceFunc(func() {
		each(releases, func(_ int, release func()) error {
			release()
			return nil
		})
	})
	timer := time.AfterFunc(limit, releaseAll)
	w.resume = func() {
		timer.Stop()
		releaseAll()
	}
}

func (s *site) pause(ctx context.Context, limit time.Duration) (release func()) {
	engine, gated := s.Engine.(preparer)
	if !gated || s.id.Load() == nil || s.place.Load().standby {
		return nil
	}
	conn, _, err := s.borrow(ctx)
	if err != nil {
		return nil
	}
	release = func() {
		ctx, cancel := detach(ctx)
		defer cancel()
		if engine.resume(ctx, conn, s.place.Load()) != nil {
			conn.Close()
		}
		s.giveBack(conn)
	}
	if engine.pause(ctx, conn, s.place.Load(), limit) != nil {
		release()
		return nil
	}
	return release
}

// Done ends the pause, if there is one.
func (w *Wait) Done() {
	if w.resume != nil {
		w.resume()
		w.resume = nil
	}
}
