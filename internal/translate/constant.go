package translate

import (
	"database/sql/driver"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// constant returns the value of a literal or an argument as the home engine receives it, before it meets a column:
// nil, an int64, *apd.Decimal, float64, string, []byte, time.Time or, for a typed literal, moment.
// PostgreSQL receives each argument as text, whose type the column then decides.
func (p *Printer) constant(e syntax.Expr) (v plain, ok bool) {
	switch e := syntax.Unparen(e).(type) {
	case *syntax.Literal:
		return p.literal(e)
	case *syntax.Param:
		v, ok := p.argument(p.Arg(e))
		return v, ok && !p.typedElsewhere(e, v)
	case *syntax.Unary:
		if l, ok := syntax.Unparen(e.X).(*syntax.Literal); ok && e.Op == "-" && l.Kind == syntax.NumberLiteral {
			return p.numberLiteral("-" + l.Value)
		}
	case *syntax.Cast:
		return p.cast(e)
	}
	return nil, false
}

// typedElsewhere reports an argument whose value may depend on the type that PostgreSQL infers at another of its uses:
// a time is cut beside a date, and text is trimmed beside a char(n).
func (p *Printer) typedElsewhere(param *syntax.Param, v plain) bool {
	_, sensitive := v.(time.Time)
	if text, isText := v.(string); isText {
		sensitive = strings.HasSuffix(text, " ") || isoText.MatchString(text)
	}
	if !sensitive || p.home() != sqltype.Postgres {
		return false
	}
	if p.uses == nil {
		p.uses = map[int]int{}
		for _, other := range p.Source.Params {
			p.uses[other.Index]++
		}
	}
	return p.uses[param.Index] > 1
}

func (p *Printer) literal(l *syntax.Literal) (plain, bool) {
	switch l.Kind {
	case syntax.NullLiteral:
		return nil, true
	case syntax.BoolLiteral:
		return boolNumber(l.Value == "true"), true
	case syntax.NumberLiteral:
		return p.numberLiteral(l.Value)
	case syntax.StringLiteral:
		return l.Value, true
	case syntax.BytesLiteral:
		return hexLiteral(l.Value), true
	}
	return nil, false
}

// hexLiteral is X'…', which MySQL reads as a number beside one.
type hexLiteral []byte

func (p *Printer) numberLiteral(text string) (plain, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	if !isNumeral(text) || len(text) > maxMySQLDigits {
		return nil, false
	}
	n, err := parseNumber(text)
	if err != nil {
		return nil, false
	}
	if p.home() == sqltype.SQLite || p.home() == sqltype.MySQL && strings.ContainsAny(text, "eE") {
		f, err := strconv.ParseFloat(text, 64)
		return f, err == nil
	}
	return n, true
}

func (p *Printer) argument(v driver.Value) (plain, bool) {
	switch v := v.(type) {
	case nil, int64, string:
		return v, true
	case bool:
		return boolNumber(v), true
	case uint64:
		return p.numberLiteral(strconv.FormatUint(v, 10))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, false
		}
		if p.home() == sqltype.Postgres {
			return strconv.FormatFloat(v, 'f', -1, 64), true
		}
		return v, true
	case []byte:
		if v == nil {
			return nil, true
		}
		return v, true
	case time.Time:
		switch {
		case p.home() == sqltype.SQLite:
			return v.Format("2006-01-02 15:04:05.999999999-07:00"), true
		case p.home() == sqltype.Postgres:
			return v, true
		case p.Zone == nil:
			return v.UTC(), !v.IsZero() // the driver sends the zero time as 0000-00-00
		}
		return v.In(p.Zone), !v.IsZero()
	}
	return nil, false
}

// cast allows the typed literals DATE '…' and TIMESTAMP '…'.
func (p *Printer) cast(e *syntax.Cast) (plain, bool) {
	l, isLiteral := syntax.Unparen(e.X).(*syntax.Literal)
	if !isLiteral || l.Kind != syntax.StringLiteral || p.home() == sqltype.SQLite {
		return nil, false
	}
	t, zoned, ok := parseTime(l.Value)
	if !ok || zoned || t.Nanosecond() != 0 {
		return nil, false
	}
	switch e.Type {
	case "date":
		return moment{t.Truncate(day), sqltype.Date}, true
	case "timestamp", "datetime":
		return moment{t, sqltype.Timestamp}, true
	}
	return nil, false
}

var simpleArray = regexp.MustCompile(`^\{(("[^"\\]*"|[\w.+-]+)(,("[^"\\]*"|[\w.+-]+))*)?\}$`)

var arrayItem = regexp.MustCompile(`"[^"]*"|[\w.+-]+`)

// array returns the items of ARRAY[…], or of array text without nesting and escapes, as pq.Array writes it.
func (p *Printer) array(e syntax.Expr) (items []plain, ok bool) {
	if a, isArray := syntax.Unparen(e).(*syntax.Array); isArray {
		items, ok = p.constants(a.Items)
		return items, ok && p.comparedAlike(a.Items...)
	}
	v, _ := p.constant(e)
	text, ok := v.(string)
	if !ok || !simpleArray.MatchString(text) {
		return nil, false
	}
	for _, item := range arrayItem.FindAllString(text, -1) {
		if strings.EqualFold(item, "null") {
			items = append(items, nil)
		} else {
			items = append(items, strings.Trim(item, `"`))
		}
	}
	return items, true
}

func (p *Printer) constants(list []syntax.Expr) (values []plain, ok bool) {
	values = make([]plain, len(list))
	for i, e := range list {
		if values[i], ok = p.constant(e); !ok {
			return nil, false
		}
	}
	return values, true
}

var postgresBooleans = map[string]int64{"t": 1, "true": 1, "f": 0, "false": 0}

// asNumber returns the number that a column of the logical type t is compared with. approximate means that the home
// engine compares as floats do.
func asNumber(t sqltype.Type, v plain) (d *apd.Decimal, approximate, ok bool) {
	if text, isText := v.(string); isText {
		if n, isWord := postgresBooleans[text]; isWord && t.Engine == sqltype.Postgres && t.Class == sqltype.Bool {
			return apd.New(n, 0), false, true
		}
		if !isNumeral(text) || len(text) > maxMySQLDigits || t.Engine == sqltype.SQLite && !hasNumericAffinity(t) {
			return nil, false, false
		}
		v, _ = parseNumber(text)
		approximate = t.Engine != sqltype.Postgres
	}
	_, isFloat := v.(float64)
	d, err := toDecimal(v)
	return d, approximate || isFloat, err == nil
}

// asText returns the text that a column of the logical type t is compared with.
func asText(t sqltype.Type, v plain) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, t.Engine != sqltype.SQLite || !hasNumericAffinity(t) || !mayBeNumber.MatchString(v)
	case int64:
		return strconv.FormatInt(v, 10), t.Affinity == sqltype.TextAffinity
	}
	return "", false
}

// mayBeNumber matches at least the texts that numeric affinity turns into numbers.
var mayBeNumber = regexp.MustCompile(`^[\s\v]*[+-]?[\d.]*([eE][+-]?\d*)?[\s\v]*$`)

// asTime returns the time that a server's column of the logical type t is compared with.
func asTime(t sqltype.Type, v plain) (time.Time, bool) {
	at, zoned := v.(time.Time)
	switch v := v.(type) {
	case moment:
		return v.Time, t.Class != sqltype.Instant
	case string:
		var ok bool
		if at, zoned, ok = parseTime(v); !ok || zoned && t.Engine == sqltype.MySQL {
			return at, false
		}
	default:
		if !zoned {
			return at, false
		}
	}
	switch {
	case t.Engine == sqltype.Postgres && t.Class == sqltype.Instant:
		return at.UTC(), zoned // without an offset it is in the session's zone
	case t.Engine == sqltype.Postgres && t.Class == sqltype.Date:
		return wall(at).Truncate(day), true
	}
	return wall(at), true
}
