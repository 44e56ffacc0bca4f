// Package catalog remembers what each member holds.
package catalog

import (
	"strings"
	"time"

	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/syntax"
)

// Reading is the outcome of reading one member's catalog.
type Reading struct {
	Schema *Schema
	Mode   syntax.Mode
	// DivPrecision is MySQL's div_precision_increment.
	DivPrecision int
	Zone         Zone
	// Database is the same for members that reach one database, as those with a schema each do. It may be empty.
	Database string
}

// Zone is the time zone that a member's sessions start in.
type Zone struct {
	// ID is the same for members whose zones are.
	ID string
	// Set is the statement that puts another member's session in it, if there is one. Name is what that sets.
	Set, Name string
}

// Snapshot is what is known of all members at one time. It never changes.
type Snapshot struct {
	// Version differs between snapshots that could give a statement different plans, also across caches.
	Version uint64
	members []entry
	read    route.Set
}

type entry struct {
	Reading
	// byName maps a lower-case name to places in Schema.Tables.
	byName  map[string][]int
	expires time.Time
	// epoch counts the times that the entry was forgotten, so that a read begun before then is dropped.
	epoch uint64
}

// Read returns the members whose catalog is known.
func (s *Snapshot) Read() route.Set { return s.read }

// Member returns what is known of a member. Its Schema is nil if nothing is.
func (s *Snapshot) Member(member int) Reading { return s.members[member].Reading }

// Find looks a table up on one member and estimates its rows. An empty namespace means the bare name.
// With fold, or on a member that ignores case, a name in another case matches if none matches exactly.
func (s *Snapshot) Find(member int, namespace, name string, fold bool) (*Table, int64) {
	e := &s.members[member]
	if e.Schema == nil {
		return nil, 0
	}
	fold = fold || e.Schema.FoldsNames
	found := -1
	for _, i := range e.byName[strings.ToLower(name)] {
		t := e.Schema.Tables[i]
		reached := t.Namespace == namespace || (namespace == "" && t.Visible) ||
			(fold && strings.EqualFold(t.Namespace, namespace))
		if reached && (t.Name == name || (fold && found < 0)) {
			found = i
		}
	}
	if found < 0 {
		return nil, 0
	}
	return e.Schema.Tables[found], e.Schema.Rows[found]
}

// Named reports whether any namespace of the member has a table of that name, in any case.
func (s *Snapshot) Named(member int, name string) bool {
	return len(s.members[member].byName[strings.ToLower(name)]) > 0
}

// Expired returns those of members that were never asked, or not lately.
func (s *Snapshot) Expired(members route.Set, now time.Time) route.Set {
	var expired route.Set
	for m := range members.All() {
		if !now.Before(s.members[m].expires) {
			expired = expired.With(m)
		}
	}
	return expired
}

func indexByName(schema *Schema) map[string][]int {
	byName := make(map[string][]int, len(schema.Tables))
	for i, t := range schema.Tables {
		name := strings.ToLower(t.Name)
		byName[name] = append(byName[name], i)
	}
	return byName
}
