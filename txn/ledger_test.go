package txn

import (
	"strings"
	"testing"
)

// The protocol itself is tested on real servers, with the sessions that drive it.

func FuzzLedgerRow(f *testing.F) {
	id, tag := randomHex(idDigits), randomHex(tagDigits)
	f.Add(selfKey, id, "")
	f.Add(peerPrefix+tag[:idDigits], tag, "")
	f.Add(newTxnID(), tag+","+tag, id)
	f.Add(newTxnID(), tag[:tagDigits-1]+"'", id)
	f.Fuzz(func(t *testing.T, id, members, point string) {
		l := &ledger{peers: map[string]peer{}}
		if !l.add(id, members, 1, 1, point, "") {
			return
		}
		kept := l.id
		for _, m := range l.markers {
			l.credit(m)
			age(m.txn)
			kept += m.txn + m.point
		}
		for id, p := range l.peers {
			kept += id + p.tag
		}
		if strings.Trim(kept, "0123456789abcdef") != "" {
			t.Errorf("kept %q, which is not safe in SQL", kept)
		}
	})
}

func TestCompare(t *testing.T) {
	c := NewCoordinator([]Member{{Name: "a", Engine: SQLite}, {Name: "b", Engine: SQLite}, {Name: "c", Engine: SQLite}}, 0)
	r := &round{c: c, txn: newTxnID()}
	for _, s := range c.sites {
		s.place.Store(&place{})
		r.parties = append(r.parties, &party{site: s, ledger: &ledger{id: randomHex(idDigits)}})
	}
	r.point = r.parties[0]
	r.deal()
	// A letter for each member: it has the transaction (y), lacks it (n), lacks even an id (0), or is not read (-).
	for seen, torn := range map[string]bool{
		"yyy": false, "nnn": false, "yy-": false, "-nn": false, "000": false, "n0-": false,
		"yyn": true, "ynn": true, "y-n": true, "-ny": true, "y0-": true,
	} {
		var snapshots []*Sums
		for i, p := range r.parties {
			l := &ledger{id: p.ledger.id, peers: map[string]peer{}}
			switch seen[i] {
			case '-':
				continue
			case '0':
				l.id = ""
			case 'y':
				l.credit(p.marker)
			}
			snapshots = append(snapshots, &Sums{Total: l.share, member: i, id: l.id, peers: l.peers})
		}
		if got := c.Compare(snapshots) != nil; got != torn {
			t.Errorf("%s: torn is %v, want %v", seen, got, torn)
		}
	}
}
