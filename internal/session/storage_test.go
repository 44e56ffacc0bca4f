//go:build cgo

package session

import (
	"errors"
	"strings"
	"testing"

	"github.com/mattn/go-sqlite3"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/member"
)

// SQLite reports a failure to unlock or sync after the commit has taken effect.
func TestCommitThatFailsAfterItTookEffect(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pg, lite)
	p := c.open()
	s := p.client()
	s.say("BEGIN")
	check(t, s.writeAs(Rows, s.everywhere(add(1))...))
	p.setTap(func(i int, conn member.Conn, sql string) error {
		if i != 1 || sql != "COMMIT" {
			return nil
		}
		return errors.Join(conn.Commit(bg), sqlite3.Error{Code: sqlite3.ErrIoErr})
	})
	check(t, s.Commit(bg))
	want(t, "values", c.sums(), "101 101")
}

// The advice for members that have diverged would throw the stored writes away.
func TestFullDiskDuringReplayIsNoDivergence(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lite, lite)
	p := c.open()
	p.client().values()
	c.crashAfterDecision(addEverywhere)
	p.setTap(func(i int, _ member.Conn, sql string) error {
		if i == 1 && strings.HasPrefix(sql, "UPDATE") {
			return sqlite3.Error{Code: sqlite3.ErrFull}
		}
		return nil
	})
	if _, err := p.coordinator.Recover(bg); err == nil || errors.Is(err, api.ErrDiverged) {
		t.Errorf("Recover gave %v, want the disk's error", err)
	}
	p.setTap(nil)
	c.recoverAll(p)
	want(t, "values", c.sums(), "101 101")
}
