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

// InUTC returns the URL with its sessions in UTC, unless it names a zone itself. A member of another dialect needs
// that: MySQL prints a TIMESTAMP without its offset, and a default of the current time must be the same everywhere.
func (u URL) InUTC() URL {
	zone, ok := map[sqltype.Engine]param{sqltype.Postgres: {"timezone", "UTC"}, sqltype.MySQL: {"time_zone", "'+00:00'"}}[u.Engine()]
	if !ok || slices.ContainsFunc(u.at.params, func(p param) bool { return strings.EqualFold(p.key, zone.key) }) {
		return u
	}
	at := *u.at
	at.params = append(slices.Clip(at.params), zone)
	return URL{&at}
}
