package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
)

type keyFeed struct {
	input  *Input
	column int
	// probe means that the input was cut short if it has more than maxProbe rows.
	probe bool
}

// maxKeys is the most keys that are sent to look rows up by.
const maxKeys = 100_000

// decideLookups gives each fetch the keys that narrow it, now that it is known which tables are fetched anyway.
func (p *planner) decideLookups() error {
	// A table this small is cheaper to read than to ask for keys first.
	const small = 500
	for i := 0; i < len(p.fetches); i++ {
		f := p.fetches[i]
		z := p.sizes[f.source]
		if f.keys != nil || z.keysFrom == nil || slices.ContainsFunc(z.keysFrom, func(r ref) bool {
			if r.source == f.source {
				return !slices.Contains(f.columns, r.column) || f.limit > 0
			}
			return !p.fetchesColumn(r) && (!p.sizes[r.source].isFew() || (z.own <= small && !p.givesKeys(f.source)))
		}) {
			continue
		}
		f.keyColumn = z.column
		for _, r := range z.keysFrom {
			if r.source == f.source {
				f.follows, f.input.Step = append(f.follows, slices.Index(f.columns, r.column)), &Follow{Ask: f.ask}
				continue
			}
			feed, err := p.keysOf(r)
			if err != nil {
				return err
			}
			f.keys = append(f.keys, feed)
		}
	}
	return nil
}

// givesKeys reports whether another table is looked up by src's rows.
func (p *planner) givesKeys(src *source) bool {
	for _, z := range p.sizes {
		if slices.ContainsFunc(z.keysFrom, func(r ref) bool { return r.source == src }) {
			return true
		}
	}
	return false
}

func (p *planner) fetchesColumn(r ref) bool {
	f := p.shipped[r.source]
	return f != nil && slices.Contains(f.columns, r.column)
}

func (p *planner) keysOf(r ref) (keyFeed, error) {
	if f := p.shipped[r.source]; p.fetchesColumn(r) {
		return keyFeed{input: f.input, column: slices.Index(f.columns, r.column)}, nil
	}
	probe, err := p.newFetch(r.source, []int{r.column})
	if err != nil {
		return keyFeed{}, err
	}
	probe.limit = maxProbe + 1
	return keyFeed{input: probe.input, probe: true}, nil
}

// lookup is the keys that a fetch asks for in one execution.
type lookup struct {
	// used is false if there are too many, so that the fetch reads without them.
	used   bool
	values []driver.Value
	seen   map[string]bool
}

func (f *fetch) keyType() sqltype.Type {
	t := f.source.table.columns[f.keyColumn].Type
	// The keys are written in a type that holds them all: the column's own may be narrower than theirs.
	switch {
	case t.Engine == sqltype.SQLite:
	case len(f.keys) == 1 && f.follows == nil:
		return f.keys[0].input.columns[f.keys[0].column].Type
	case t.Class == sqltype.Int && !t.Unsigned:
		return sqltype.Declared(t.Engine, "bigint")
	}
	return t
}

// add appends the values in a column of rows that the lookup has not seen.
func (l *lookup) add(f *fetch, rows [][]driver.Value, column int) {
	appendKey := f.dialect().Order(f.keyType()).AppendKey
	var key []byte
	for _, row := range rows {
		v := row[column]
		if v == nil {
			continue
		}
		if appendKey != nil {
			key = appendKey(key[:0], v)
		} else {
			key = fmt.Appendf(key[:0], "%v", v)
		}
		if !l.seen[string(key)] {
			l.seen[string(key)], l.values = true, append(l.values, v)
		}
	}
}

func (f *fetch) lookup(run *Run) lookup {
	l, ok := run.keys[f]
	if ok || len(f.keys) == 0 {
		return l
	}
	l = lookup{used: true, seen: map[string]bool{}}
	for _, feed := range f.keys {
		rows := run.Rows[feed.input]
		if l.used = l.used && (!feed.probe || len(rows) <= maxProbe); l.used {
			l.add(f, rows, feed.column)
		}
	}
	l.used = l.used && len(l.values) <= maxKeys
	run.setKeys(f, l)
	return l
}

func (run *Run) setKeys(f *fetch, l lookup) {
	if run.keys == nil {
		run.keys = map[*fetch]lookup{}
	}
	run.keys[f] = l
}

// Advance sets the keys for the next round from the rows of the last, and reports whether there is one.
// With restart, the next round reads the table without keys and replaces all earlier ones.
func (s *Follow) Advance(run *Run, rows [][]driver.Value, round int) (more, restart bool) {
	// Each round is a round trip, so a long chain is cheaper to read at once.
	const maxRounds = 200
	f := s.Ask.fetch
	l := f.lookup(run)
	if !l.used {
		return false, false
	}
	l.values = nil
	for _, column := range f.follows {
		l.add(f, rows, column)
	}
	more = len(l.values) > 0
	l.used = round < maxRounds && len(l.seen) <= maxKeys
	run.setKeys(f, l)
	return more, more && !l.used
}

// members returns the members that can hold rows with the keys.
func (f *fetch) members(run *Run) route.Set {
	t, l := f.source.table, f.lookup(run)
	if !l.used || t.sharder == nil || t.key != f.keyColumn {
		return t.holders
	}
	var members route.Set
	for _, v := range l.values {
		members = members.Union(t.sharder.Equal(v))
	}
	return members
}
