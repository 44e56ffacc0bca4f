package translate

import (
	"database/sql/driver"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/federate/federate/internal/sqltype"
)

// moment is a date, a timestamp or an instant, as its class says. Its time is in UTC.
type moment struct {
	time.Time
	class sqltype.Class
}

// clock is a time of day.
type clock time.Duration

const (
	day = 24 * time.Hour
	// maxUnixSeconds is where the SQLite driver starts to read a stored integer as milliseconds.
	maxUnixSeconds = 1e12
	microLayout    = "2006-01-02 15:04:05.999999"
)

var (
	firstMoment = time.Date(1, time.January, 1, 0, 0, 0, 0, time.UTC)
	lastMoment  = time.Date(9999, time.December, 31, 23, 59, 59, 999999000, time.UTC)
	// unnamedUTC is the zone that lib/pq gives a value without one.
	unnamedUTC = time.FixedZone("", 0)
	// isoText is what SQLite's date functions and both servers read alike.
	isoText   = regexp.MustCompile(`^(\d{4})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(Z|[+-](?:0\d|1[0-4]):[0-5]\d)?)?$`)
	clockText = regexp.MustCompile(`^([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,6}))?)?$`)
)

// parseTime reads ISO 8601 text. A time without an offset is in UTC.
func parseTime(text string) (t time.Time, zoned, ok bool) {
	m := isoText.FindStringSubmatch(text)
	if m == nil {
		return t, false, false
	}
	zone := time.UTC
	if offset := m[8]; len(offset) > 1 {
		zone = time.FixedZone("", digits(offset[:3])*3600+digits(offset[:1]+offset[4:])*60)
	}
	t = time.Date(digits(m[1]), time.Month(digits(m[2])), digits(m[3]), digits(m[4]), digits(m[5]), digits(m[6]), nanoseconds(m[7]), zone)
	// time.Date would make February 30 a day in March.
	ok = int(t.Month()) == digits(m[2]) && t.Day() == digits(m[3]) && t.Minute() == digits(m[5]) && t.Second() == digits(m[6])
	return t, m[8] != "", ok
}

func parseClock(text string) (clock, bool) {
	m := clockText.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	return clock(time.Duration(digits(m[1])*3600+digits(m[2])*60+digits(m[3]))*time.Second + time.Duration(nanoseconds(m[4]))), true
}

// digits reads a number that a pattern has matched, and an absent one as zero.
func digits(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func nanoseconds(fraction string) int { return digits(fraction + "000000000"[len(fraction):]) }

// wall returns the time in UTC whose clock reads as t's does.
func wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func decodeTime(s sqltype.Type, v driver.Value) (plain, error) {
	t, ok := v.(time.Time)
	if text, isText := v.(string); isText {
		if s.Class == sqltype.Time {
			if c, ok := parseClock(text); ok {
				return c, nil
			}
			return nil, errRange
		}
		if t, _, ok = parseTime(text); !ok {
			return nil, errRange // infinity, 0000-00-00
		}
	}
	switch {
	case !ok:
		return nil, errKind
	case s.Class == sqltype.Time:
		if t.Day() != 1 {
			return nil, errRange // 24:00
		}
		return clock(wall(t).Sub(wall(t).Truncate(day))), nil
	case s.Class == sqltype.Instant || s.Engine == sqltype.SQLite:
		return moment{t.UTC(), sqltype.Instant}, nil
	}
	return moment{wall(t), s.Class}, nil
}

// toTime also reads SQLite's stored forms. Go programs store nanoseconds there, which it rounds as a server would have.
func toTime(p plain) (time.Time, error) {
	switch v := p.(type) {
	case moment:
		return v.Time, nil
	case string:
		if t, _, ok := parseTime(v); ok {
			return t.UTC().Round(time.Microsecond), nil
		}
	case int64:
		if v > maxUnixSeconds || v < -maxUnixSeconds {
			return time.UnixMilli(v).UTC(), nil
		}
		return time.Unix(v, 0).UTC(), nil
	}
	return time.Time{}, errKind
}

func inRange(t time.Time) bool { return !t.Before(firstMoment) && !t.After(lastMoment) }

// tick is the distance between neighbouring values of a server's temporal type.
func tick(t sqltype.Type) time.Duration {
	if t.Class == sqltype.Date {
		return day
	}
	return time.Duration(math.Pow10(9 - min(t.Scale, maxFraction)))
}

// fraction is the layout of that many digits of a second, or of as few as are needed if scale is negative.
func fraction(scale int) string {
	switch {
	case scale < 0:
		return ".999999"
	case scale == 0:
		return ""
	}
	return "." + strings.Repeat("0", min(scale, maxFraction))
}

func encodeMoment(t sqltype.Type, p plain) (driver.Value, error) {
	at, err := toTime(p)
	switch {
	case err != nil:
		return nil, err
	case !inRange(at), t.Engine == sqltype.MySQL && t.Class == sqltype.Instant && (at.Unix() < 1 || at.Unix() > math.MaxInt32):
		return nil, errRange
	case !at.Truncate(tick(t)).Equal(at):
		return nil, errDigits
	case t.Engine == sqltype.Postgres && t.Class == sqltype.Instant:
		return at, nil
	case t.Engine == sqltype.Postgres:
		return at.In(unnamedUTC), nil
	case t.Class == sqltype.Date:
		return at.AppendFormat(nil, time.DateOnly), nil
	}
	return at.AppendFormat(nil, time.DateTime+fraction(t.Scale)), nil
}

func encodeClock(t sqltype.Type, p plain) (driver.Value, error) {
	c, ok := p.(clock)
	if text, isText := p.(string); isText {
		c, ok = parseClock(text)
	}
	switch {
	case !ok:
		return nil, errKind
	case time.Duration(c)%tick(t) != 0:
		return nil, errDigits
	case t.Engine == sqltype.Postgres:
		return c.time(), nil
	}
	return []byte(c.text(t.Scale)), nil
}

func (c clock) time() time.Time {
	return time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c))
}

func (c clock) text(scale int) string { return c.time().Format(time.TimeOnly + fraction(scale)) }

// sqliteText spells a date or timestamp as SQLite's own functions do, and an instant as its Go driver does.
// Within a class, the order of the texts is that of the times.
func (m moment) sqliteText() (string, error) {
	switch {
	case !inRange(m.Time):
		return "", errRange
	case m.class == sqltype.Date:
		return m.Format(time.DateOnly), nil
	case m.class == sqltype.Instant:
		return m.Format(microLayout) + "+00:00", nil
	}
	return m.Format(microLayout), nil
}

func unixSeconds(m moment) (driver.Value, error) {
	if m.Nanosecond() != 0 {
		return nil, errDigits
	}
	return m.Unix(), nil
}
