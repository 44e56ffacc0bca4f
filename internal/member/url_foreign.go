package member

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
)

// Times is how a member's driver reads and writes times that have no zone.
type Times struct {
	// Parsed is MySQL's parseTime.
	Parsed bool
	// Zone is MySQL's loc or SQLite's _loc, or nil.
	Zone *time.Location
}

// Times reads the URL's options. Those that are not valid are left for the driver to report.
func (u URL) Times() Times {
	parse, _ := u.at.param("parseTime")
	loc, _ := u.at.param("loc")
	sqliteLoc, _ := u.at.param("_loc")
	var t Times
	t.Parsed, _ = strconv.ParseBool(parse)
	if name := cmp.Or(loc, sqliteLoc); strings.EqualFold(name, "auto") {
		t.Zone = time.Local
	} else if name != "" {
		t.Zone, _ = time.LoadLocation(name)
	}
	return t
}

// CountsMatches reports whether MySQL counts the rows that an UPDATE matches, rather than those that it changes.
func (u URL) CountsMatches() bool {
	found, _ := u.at.param("clientFoundRows")
	matches, _ := strconv.ParseBool(found)
	return matches
}

var foreignParams = map[sqltype.Engine][]param{
	sqltype.Postgres: {{"timezone", "UTC"}},
	sqltype.MySQL:    {{"time_zone", "'+00:00'"}, {"clientFoundRows", "true"}},
}

// AsForeign returns the URL for a member whose engine is not the home member's. Its sessions are in UTC, since MySQL
// prints a TIMESTAMP without its offset, and count the rows that an UPDATE matches, as the other engines do.
func (u URL) AsForeign() URL {
	at := *u.at
	at.params = slices.Clone(at.params)
	for _, forced := range foreignParams[u.Engine()] {
		at.params = append(slices.DeleteFunc(at.params, func(p param) bool { return strings.EqualFold(p.key, forced.key) }), forced)
	}
	return URL{&at}
}
