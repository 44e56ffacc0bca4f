package translate

import (
	"sort"
	"time"

	"github.com/federate/federate/internal/sqltype"
)

func compareMoment(c Column, op operator, v plain) condition {
	if c.Logical.Engine == sqltype.SQLite {
		return compareMomentText(c, op, v)
	}
	t, ok := asTime(c.Logical, v)
	if !ok || !inRange(t.Add(-2*day)) || !inRange(t.Add(2*day)) {
		return notNull(c).loosely()
	}
	if t.Nanosecond()%1000 == 0 {
		return compareTime(c, op, t)
	}
	// Some servers round a finer constant and some cut it.
	t = t.Truncate(time.Microsecond)
	return anyOf(compareTime(c, op, t), compareTime(c, op, t.Add(time.Microsecond))).loosely()
}

func compareTime(c Column, op operator, t time.Time) condition {
	constant := spellingOf(c.Actual.Engine).moment(t, c.Actual.Class)
	if c.Actual.Engine != sqltype.SQLite {
		return op.of(raw(c.SQL), constant)
	}
	return allOf(storedNear(c, op, t), op.of(storedMicroseconds(c.SQL), constant))
}

// storedNear narrows a comparison of SQLite's stored times down to days, in a way that an index can serve.
// An offset moves the date of a text by a day at most, and integers sort before all text.
func storedNear(c Column, op operator, t time.Time) condition {
	column := raw(c.SQL)
	from, until := bind(t.Add(-day).Format(time.DateOnly)), bind(t.Add(2*day).Format(time.DateOnly))
	switch op {
	case less, atMost:
		return less.of(column, until)
	case greater, atLeast:
		return anyOf(atLeast.of(column, from), less.of(column, raw("''")))
	case equal:
		return anyOf(allOf(atLeast.of(column, from), less.of(column, until)), less.of(column, raw("''")))
	}
	return always
}

// compareMomentText serves a SQLite home, which compares the text of a server's time. That text grows with the time,
// so a search finds the first time whose text is not below the constant.
func compareMomentText(c Column, op operator, v plain) condition {
	text, ok := asText(c.Logical, v)
	if !ok || !ordersBytewise(c.Logical) || c.Logical.Collation.PadSpace {
		return notNull(c).loosely()
	}
	step := tick(c.Actual).Microseconds()
	nth := func(i int) (time.Time, string) {
		t := time.UnixMicro(firstMoment.UnixMicro() + int64(i)*step).UTC()
		spelled, _ := moment{t, c.Actual.Class}.sqliteText()
		return t, spelled
	}
	count := int((lastMoment.UnixMicro()-firstMoment.UnixMicro())/step) + 1
	i := sort.Search(count, func(i int) bool {
		_, spelled := nth(i)
		return spelled >= text
	})
	if i == 0 || i == count {
		return notNull(c).loosely()
	}
	t, spelled := nth(i)
	if spelled != text {
		var answer condition
		if op, answer, ok = op.between(c); !ok {
			return answer
		}
	}
	return compareTime(c, op, t)
}
