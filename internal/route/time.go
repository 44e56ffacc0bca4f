package route

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
)

// maxZoneOffset is how far a session's time zone may be from UTC.
const maxZoneOffset = 16 * time.Hour

var (
	timeSyntax = regexp.MustCompile(`^(\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?` +
		` ?(Z|UTC|([+-])(\d\d)(?::?(\d\d))?)?)?$`)
	errNotTime = errors.New("it is not a time of the years 1 to 9999: give a time.Time, or text such as 2024-01-31 or 2024-01-31 09:30:00")
)

// timeDomain is a date or timestamp column of PostgreSQL or MySQL. A time without a zone is held as if in UTC.
type timeDomain struct {
	sqltype.Type
	clocks []Clock
	// unit is the smallest step of time that the column keeps.
	unit time.Duration
}

func newTimeDomain(t sqltype.Type, clocks []Clock) timeDomain {
	d := timeDomain{Type: t, clocks: clocks, unit: time.Second / time.Duration(math.Pow10(min(max(t.Scale, 0), 6)))}
	if t.Engine == sqltype.Postgres && !strings.Contains(t.Name, "(") {
		d.unit = time.Microsecond
	}
	if len(clocks) == 0 {
		d.clocks = []Clock{{Zone: time.UTC}}
	}
	return d
}

func (d timeDomain) traits() traits {
	if d.Class == sqltype.Instant {
		return traits{family: "instant", ordered: true}
	}
	return traits{family: "wall clock", ordered: true}
}

// parseTime reads ISO text. zoned reports whether it had an offset.
func parseTime(text string) (t time.Time, zoned bool, err error) {
	parts := timeSyntax.FindStringSubmatch(strings.Trim(text, " "))
	if parts == nil {
		return t, false, errNotTime
	}
	parts[7] += strings.Repeat("0", 9-len(parts[7]))
	field := func(i int) int {
		n, _ := strconv.Atoi(parts[i]) // an absent field is zero
		return n
	}
	offset := field(10)*3600 + field(11)*60
	if parts[9] == "-" {
		offset = -offset
	}
	t = time.Date(field(1), time.Month(field(2)), field(3), field(4), field(5), field(6), field(7), time.FixedZone("", offset))
	if int(t.Month()) != field(2) || t.Day() != field(3) || t.Hour() != field(4) || t.Minute() != field(5) {
		return t, false, errNotTime
	}
	return t, parts[8] != "", nil
}

func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// read returns the earliest and the latest time that the engine may take v for, before it rounds.
func (d timeDomain) read(v driver.Value) (low, high time.Time, err error) {
	t, isTime := v.(time.Time)
	zoned := isTime
	if !isTime {
		text, _ := asText(v)
		if t, zoned, err = parseTime(text); err != nil {
			return t, t, err
		}
	}
	low, high = wallClock(t), wallClock(t)
	switch {
	case t.Year() < 1 || t.Year() > 9999:
		return t, t, errNotTime
	case d.Engine == sqltype.Postgres:
		if zoned && d.Class == sqltype.Instant {
			return t, t, nil
		}
	case isTime && t.IsZero():
		return t, t, errors.New("the zero time.Time is sent as 0000-00-00, which is not a date")
	case isTime:
		low, high = d.onClocks(t)
	case zoned:
		return t, t, errors.New("MySQL and MariaDB read an offset differently: leave it out, or give a time.Time")
	}
	if d.Class == sqltype.Instant {
		return low.Add(-maxZoneOffset), high.Add(maxZoneOffset), nil
	}
	return low, high, nil
}

// onClocks returns the earliest and the latest wall clock that a MySQL member's driver sends for t.
func (d timeDomain) onClocks(t time.Time) (low, high time.Time) {
	for i, clock := range d.clocks {
		sent := wallClock(t.In(clock.Zone).Truncate(clock.Truncate))
		if i == 0 || sent.Before(low) {
			low = sent
		}
		if i == 0 || sent.After(high) {
			high = sent
		}
	}
	return low, high
}

func (d timeDomain) key(t time.Time) key {
	if d.Class == sqltype.Date {
		return key{kind: dateKey, n: t.UnixMicro()}
	}
	return key{kind: timeKey, n: t.UnixMicro()}
}

// infinite recognises PostgreSQL's two infinities.
func (d timeDomain) infinite(v driver.Value) (key, bool) {
	text, _ := asText(v)
	k := d.key(time.Time{})
	k.n = math.MaxInt64
	if strings.HasPrefix(text, "-") {
		k.n = math.MinInt64
	}
	return k, d.Engine == sqltype.Postgres && strings.EqualFold(strings.TrimPrefix(text, "-"), "infinity")
}

// keep returns the least and the most that the column may keep of the times from low to high.
// PostgreSQL rounds, ties either way; MySQL rounds and MariaDB cuts, each unless sql_mode says otherwise.
func (d timeDomain) keep(low, high time.Time) (least, most time.Time) {
	least, most = low.Truncate(d.unit), high.Round(time.Microsecond).Round(d.unit)
	if d.Engine == sqltype.Postgres {
		least = low.Add(-1).Round(time.Microsecond).Add(-1).Round(d.unit)
	}
	if d.Class != sqltype.Date {
		return least, most
	}
	if d.Engine == sqltype.Postgres {
		least, most = low, high
	}
	return least.Truncate(24 * time.Hour), most.Truncate(24 * time.Hour)
}

func (d timeDomain) stored(v driver.Value) (span, error) {
	if k, isInfinite := d.infinite(v); isInfinite {
		return exactly(k), nil
	}
	low, high, err := d.read(v)
	least, most := d.keep(low, high)
	return span{d.key(least), d.key(most)}, err
}

// compared covers v both as it is given and as the column would keep it: engines do either, by the plan.
func (d timeDomain) compared(v driver.Value) (span, error) {
	if k, isInfinite := d.infinite(v); isInfinite {
		return exactly(k), nil
	}
	low, high, err := d.read(v)
	least, most := d.keep(low, high)
	return span{d.key(least), d.key(most)}.cover(span{d.key(low), d.key(high.Round(time.Microsecond))}), err
}

// written takes a bound without an offset to be in UTC, so that a rule means the same in every session.
func (d timeDomain) written(text string) (key, error) {
	t, _, err := parseTime(text)
	if d.Class != sqltype.Instant {
		t = wallClock(t)
	}
	if d.Class == sqltype.Date && !t.Equal(t.Truncate(24*time.Hour)) {
		err = cmp.Or(err, errors.New("a date has no time of day"))
	}
	return d.key(t), err
}
