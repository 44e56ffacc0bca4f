package txn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/federate/federate/internal/api"
)

// The anchor holds at most one row of writes for each other file, since nothing is written to a
// file until it has caught up. The file's own ledger counts the rows of writes that it has.

func storeRedo(ctx context.Context, anchor Conn, at *place, p *party) error {
	return anchor.Exec(ctx, "INSERT OR REPLACE INTO "+at.redo()+" (member, address, txn, sequence, marker, writes) VALUES (?, ?, ?, ?, ?, ?)",
		p.ledger.id, p.site.address(), p.marker.txn, p.ledger.applied+1, p.marker.insert(p.site.place.Load()), p.redo)
}

func markApplied(ctx context.Context, conn Conn, at *place, sequence int64) error {
	return conn.Exec(ctx, updateSelf(at, "token = ?"), sequence)
}

// MayLag reports whether a member may lack writes that the anchor has committed for it.
func (c *Coordinator) MayLag(member int) bool {
	s := c.sites[member]
	if member == c.anchor || !s.Engine.traits().replays {
		return false
	}
	return !c.InMemory(member) && !c.InMemory(c.anchor)
}

// InMemory reports whether a member is known to be a database in memory.
func (c *Coordinator) InMemory(member int) bool {
	p := c.sites[member].place.Load()
	return p != nil && p.volatile
}

// Lags reports whether CatchUp must run before anything is written to a member. The caller holds
// the member's write lock on own, and anchor is a connection to the anchor without an older snapshot.
func (c *Coordinator) Lags(ctx context.Context, member int, own, anchor Conn) (bool, error) {
	a, s := c.sites[c.anchor], c.sites[member]
	stored, err := a.storedRedo(ctx, anchor)
	if err != nil || len(stored) == 0 {
		return false, a.verdict(ctx, "read federate_redo", anchor, err)
	}
	at := s.place.Load()
	self, err := own.Query(ctx, "SELECT members, token FROM "+at.ledger()+" WHERE id = '"+selfKey+"'")
	if err != nil && Classify(err) != NoTable {
		return false, s.verdict(ctx, "read federate_txn", own, err)
	}
	id, applied := "", int64(0)
	if len(self) == 1 {
		id, applied = text(self[0][0]), integer(self[0][1])
	}
	r := s.redoFor(stored, id)
	return r != nil && r.sequence > applied, nil
}

// storedRedo is a row of federate_redo without its writes.
type storedRedo struct {
	tag, txn string
	sequence int64
}

func (s *site) storedRedo(ctx context.Context, conn Conn) ([]storedRedo, error) {
	at := s.place.Load()
	if s.id.Load() == nil {
		if there, err := holds(ctx, conn, s.Engine.hasTables(at)); !there {
			return nil, err
		}
	}
	rows, err := conn.Query(ctx, "SELECT member || address, txn, sequence FROM "+at.redo())
	if Classify(err) == NoTable {
		s.forget()
		return nil, nil
	}
	stored := make([]storedRedo, len(rows))
	for i, row := range rows {
		stored[i] = storedRedo{tag: text(row[0]), txn: text(row[1]), sequence: integer(row[2])}
		if !isHex(stored[i].tag, tagDigits) || !isHex(stored[i].txn, txnDigits) {
			return nil, errDamaged
		}
	}
	return stored, err
}

// redoFor finds the member's row. A file that missed the very transaction that gave it its id is known by its address.
func (s *site) redoFor(stored []storedRedo, id string) *storedRedo {
	for i, r := range stored {
		if r.tag[:idDigits] == id || id == "" && strings.HasSuffix(r.tag, s.address()) {
			return &stored[i]
		}
	}
	return nil
}

// CatchUp replays the writes that a member lacks, if any, and returns their transaction's id.
// The caller holds no lock on the member.
func (c *Coordinator) CatchUp(ctx context.Context, member int) (string, error) {
	a, s := c.sites[c.anchor], c.sites[member]
	var before *ledger
	err := s.with(ctx, "read federate_txn", func(conn Conn) (err error) {
		before, err = s.readCommitted(ctx, conn)
		return err
	})
	if err != nil {
		return "", err
	}
	var r *storedRedo
	var point, marker string
	var writes []byte
	err = a.with(ctx, "read federate_redo", func(conn Conn) error {
		stored, err := a.storedRedo(ctx, conn)
		if r = s.redoFor(stored, before.id); err != nil || r == nil || r.sequence <= before.applied {
			return err
		}
		at := a.place.Load()
		rows, err := conn.Query(ctx, "SELECT r.marker, r.writes, t.members FROM "+at.redo()+" r, "+at.ledger()+
			" t WHERE r.member = ? AND r.txn = ? AND t.id = '"+selfKey+"'", r.tag[:idDigits], r.txn)
		if len(rows) == 1 {
			marker, writes, point = text(rows[0][0]), []byte(text(rows[0][1])), text(rows[0][2])
		}
		return err
	})
	if err != nil || writes == nil {
		return "", err
	}
	id := publicID(r.txn, point)
	// The writes bring their own settings, so the connection is not one to keep.
	conn, err := s.dial(ctx)
	if err != nil {
		return "", s.failure("replay", nil, err)
	}
	defer conn.Close()
	replayed, err := s.replay(ctx, conn, r, before, marker, writes)
	switch fault := Classify(err); {
	case err == nil && replayed:
		return id, nil
	case err == nil || ctx.Err() != nil || fault == LockWait || fault == Denied || fault == Storage:
		return "", s.failure("replay", conn, err)
	}
	return "", fmt.Errorf("%w: member %q lacks transaction %s, which does not repeat there (%v); its writes are in federate_redo on member %q: %s",
		api.ErrDiverged, s.Name, id, err, a.Name, resetAdvice)
}

func (s *site) replay(ctx context.Context, conn Conn, r *storedRedo, before *ledger, marker string, writes []byte) (replayed bool, err error) {
	apply, err := conn.Load(ctx, writes)
	if err != nil {
		return false, err
	}
	at := s.place.Load()
	err = s.inTx(ctx, conn, func() error {
		now, err := s.read(ctx, conn)
		switch {
		case err != nil || now.applied != before.applied:
			return err // its committer, or another recoverer, got there first
		case now.applied != r.sequence-1:
			return errors.New("the file is older than the one that it was written to")
		}
		if err := apply(ctx); err != nil {
			return err
		}
		if now.id == "" {
			if _, err := s.create(ctx, conn, r.tag[:idDigits]); err != nil {
				return err
			}
		}
		replayed = true
		if err := conn.Exec(ctx, marker); err != nil {
			return err
		}
		return markApplied(ctx, conn, at, r.sequence)
	})
	return replayed, err
}

// dropRedo deletes the stored writes of transactions that all their files have.
func (c *Coordinator) dropRedo(ctx context.Context, txns []string) error {
	if c.anchor < 0 || len(txns) == 0 {
		return nil
	}
	a := c.sites[c.anchor]
	return a.with(ctx, "clear federate_redo", func(conn Conn) error {
		stored, err := a.storedRedo(ctx, conn)
		if err != nil || len(stored) == 0 {
			return err
		}
		return conn.Exec(ctx, "DELETE FROM "+a.place.Load().redo()+" WHERE txn IN ('"+strings.Join(txns, "', '")+"')")
	})
}
