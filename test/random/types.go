package random

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/federate/federate/internal/testdb"
)

// A flavour is the SQL that a server speaks.
type flavour struct {
	engine  testdb.Engine
	mariaDB bool
}

func (f flavour) postgres() bool { return f.engine == testdb.Postgres }
func (f flavour) mysql() bool    { return f.engine == testdb.MySQL }
func (f flavour) sqlite() bool   { return f.engine == testdb.SQLite }

type class int

const (
	integer class = iota
	decimal       // two digits after the point
	float         // a multiple of 0.25
	ratio         // an average or another number that takes no arithmetic, since its digits could then depend on the plan
	single        // a 4-byte float; likewise
	huge          // an integer past 2^53; likewise
	text
	date
	timestamp
	instant
	clock
	boolean
	blob
	uuid
	enum
)

func (c class) adds() bool    { return c <= float }
func (c class) numeric() bool { return c <= ratio }

// Values of one kind can take each other's place.
type kind struct {
	class     class
	collation string // "" for the default
	loose     bool   // equal values may be spelled differently
}

var integers = kind{class: integer}

// A columnType has a name, which all columns of the type share so that tables can join with USING.
type columnType struct {
	name string
	kind
	declared map[testdb.Engine]string // an engine that lacks the type is absent
	key      bool                     // it can be a shard key
}

const (
	// blind is a nondeterministic collation that each PostgreSQL database is given.
	blind = "blind"
	// padded stands for PostgreSQL's char(n), which compares like a collation of its own.
	padded = "padded"
	binary = "utf8mb4_bin"
)

var labels = []string{"sad", "ok", "happy", "Bored"}

func each(postgres, mysql, sqlite string) map[testdb.Engine]string {
	declared := map[testdb.Engine]string{}
	for e, name := range map[testdb.Engine]string{testdb.Postgres: postgres, testdb.MySQL: mysql, testdb.SQLite: sqlite} {
		if name != "" {
			declared[e] = name
		}
	}
	return declared
}

func everywhere(name string) map[testdb.Engine]string { return each(name, name, name) }

// portableTypes mean the same on every engine.
func (f flavour) portableTypes() []columnType {
	return []columnType{
		{"s", f.plainText(), everywhere("VARCHAR(12)"), true},
		{"m", kind{class: decimal, loose: f.sqlite()}, everywhere("DECIMAL(10,2)"), true},
		{"f", kind{class: float}, everywhere("DOUBLE PRECISION"), true},
		{"d", kind{class: date}, everywhere("DATE"), true},
		{"w", integers, everywhere("BIGINT"), true},
		{"x", kind{class: blob}, each("BYTEA", "VARBINARY(8)", "BLOB"), true},
	}
}

func (f flavour) plainText() kind { return kind{class: text, loose: f.mysql()} }

func (f flavour) types() []columnType {
	collated := func(name, collation string, loose, key bool) columnType {
		spelled := collation
		if f.postgres() {
			spelled = strconv.Quote(collation)
		}
		return columnType{name, kind{text, collation, loose}, everywhere("VARCHAR(12) COLLATE " + spelled), key}
	}
	enumerated := "ENUM('" + strings.Join(labels, "','") + "')"
	types := append(f.portableTypes(),
		columnType{"tx", f.plainText(), everywhere("TEXT"), true},
		columnType{"sm", integers, everywhere("SMALLINT"), true},
		columnType{"h", kind{class: huge}, each("BIGINT", "BIGINT UNSIGNED", "BIGINT"), true},
		columnType{"r", kind{class: single}, each("REAL", "FLOAT", "REAL"), false},
		columnType{"ts", kind{class: timestamp}, each("TIMESTAMP", "DATETIME(3)", "DATETIME"), true},
		columnType{"tm", kind{class: clock}, everywhere("TIME"), false},
		columnType{"b", kind{class: boolean}, everywhere("BOOLEAN"), true},
		columnType{"bl", kind{class: blob}, each("BYTEA", "BLOB", "BLOB"), true},
	)
	if !f.sqlite() {
		types = append(types, columnType{"e", kind{class: enum}, each("mood", enumerated, ""), true})
	}
	if f.postgres() || f.mariaDB {
		types = append(types, columnType{"u", kind{class: uuid}, everywhere("UUID"), true})
	}
	switch {
	case f.postgres():
		return append(types, collated("sc", "C", false, true), collated("sv", "sv-x-icu", false, true), collated("si", blind, true, false),
			columnType{"ch", kind{text, padded, true}, everywhere("CHAR(6)"), true},
			columnType{"tz", kind{class: instant}, everywhere("TIMESTAMPTZ"), true})
	case f.sqlite():
		return append(types, collated("si", "NOCASE", true, true), collated("sr", "RTRIM", true, true))
	}
	exact := "utf8mb4_0900_bin"
	if f.mariaDB {
		exact = "utf8mb4_nopad_bin"
	}
	return append(types, collated("sb", binary, true, true), collated("su", "utf8mb4_unicode_ci", true, true),
		collated("sl", "latin1_swedish_ci", true, true), collated("sn", exact, false, true),
		columnType{"ch", f.plainText(), everywhere("CHAR(6)"), true})
}

// prelude is what each database needs before its tables.
func (f flavour) prelude() []string {
	if !f.postgres() {
		return nil
	}
	return []string{
		"CREATE TYPE mood AS ENUM ('" + strings.Join(labels, "', '") + "')",
		"CREATE COLLATION " + blind + " (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
	}
}

// samples are few, so that values tie and join. Those of a class that can be sharded by range ascend.
var samples = map[class][]string{
	decimal:   {"-12.50", "-1.00", "0.00", "0.25", "1.00", "2.00", "2.50", "3.00", "7.75", "10.00", "1234.25"},
	float:     {"-3.25", "-1.0", "0.0", "0.5", "1.0", "2.0", "2.5", "7.75", "100.0"},
	ratio:     {"0.5", "2", "4.25", "10"},
	single:    {"-2.7", "0.0", "0.1", "0.5", "1.5", "3.1415927", "1000.3"},
	huge:      {"0", "7", "9007199254740992", "9007199254740993", "9223372036854775806", "9223372036854775807"},
	text:      {"a", "A", "á", "a ", "b", "B", "ab", "Ab", "aB ", "a b", "e", "é", "É", "", "z", "Z", "10", "9", "it's", "_x"},
	date:      {"1969-12-31", "1999-12-31", "2023-06-15", "2024-01-01", "2024-01-02", "2024-02-29", "2025-10-05"},
	timestamp: {"1969-12-31 23:59:59", "2024-01-01 00:00:00", "2024-01-01 00:00:00.25", "2024-01-01 12:30:00", "2024-02-29 23:59:59.5"},
	instant:   {"1969-12-31 23:59:59+00", "2024-01-01 00:00:00+00", "2024-01-01 02:00:00+02", "2024-01-01 12:30:00.25-05"},
	clock:     {"00:00:00", "09:30:00", "12:00:01", "23:59:59"},
	boolean:   {"FALSE", "TRUE"},
	blob:      {"", "00", "0001", "41", "61", "6120", "c3", "ff00"},
	enum:      labels,
	uuid: {
		"00000000-0000-4000-8000-000000000002", "123e4567-e89b-12d3-a456-426614174000",
		"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "ffffffff-0000-4000-8000-000000000001",
	},
}

// sample returns a value as text. Integers fall in and just outside 1 to span, where the ids are.
func (t *tape) sample(c class, span int) string {
	if c != integer {
		return pick(t, samples[c]...)
	}
	if t.chance(12) {
		return strconv.Itoa(-t.below(3))
	}
	return strconv.Itoa(1 + t.below(span))
}

// literal spells a sample for a place that gives it its type, such as one side of a comparison.
func (f flavour) literal(c class, sample string) string {
	switch {
	case c == float && f.mysql():
		return sample + "e0"
	case c <= huge || c == boolean:
		return sample
	case c == blob && f.postgres():
		return `'\x` + sample + "'"
	case c == blob:
		return "x'" + sample + "'"
	}
	return "'" + strings.ReplaceAll(sample, "'", "''") + "'"
}

// typedLiteral spells a sample, or NULL for "NULL", so that it has its type anywhere.
func (f flavour) typedLiteral(c class, sample string) string {
	spelled := sample
	if sample != null {
		spelled = f.literal(c, sample)
	}
	if name := postgresNames[c]; f.postgres() && (sample == null || c > decimal) {
		return fmt.Sprintf("CAST(%s AS %s)", spelled, name)
	}
	if name, ok := mysqlCasts[c]; ok && f.mysql() && sample != null {
		return fmt.Sprintf("CAST(%s AS %s)", spelled, name)
	}
	return spelled
}

const null = "NULL"

var postgresNames = map[class]string{
	integer: "int", decimal: "numeric", float: "float8", ratio: "numeric", single: "real", huge: "bigint", text: "text", date: "date",
	timestamp: "timestamp", instant: "timestamptz", clock: "time", boolean: "boolean", blob: "bytea", uuid: "uuid", enum: "mood",
}

var mysqlCasts = map[class]string{date: "DATE", timestamp: "DATETIME(3)", clock: "TIME", uuid: "UUID"}

// argument returns a sample as a Go value. Where two Go types serve, native picks the one that is not a string.
func (f flavour) argument(c class, sample string, native bool) any {
	var v any
	var err error
	switch {
	case c == integer || c == huge:
		v, err = strconv.ParseInt(sample, 10, 64)
	case c == float || c == ratio || c == single || c == decimal && (native || f.sqlite()):
		v, err = strconv.ParseFloat(sample, 64)
	case c == boolean:
		v, err = strconv.ParseBool(sample)
	case c == blob:
		v, err = hex.DecodeString(sample)
	case c == timestamp && native && !f.sqlite():
		v, err = time.Parse(time.DateTime, sample)
	default:
		v = sample
	}
	if err != nil {
		panic(err)
	}
	return v
}

// comparable reports whether two values can be compared, with one right result.
func (f flavour) comparable(a, b value) bool {
	switch {
	case a.kind == b.kind:
		return true
	case a.class.numeric() && b.class.numeric():
		return true
	case a.vague || b.vague:
		return false
	case a.class != text || b.class != text:
		// MySQL converts too, but in a recursive CTE fails on the rows that its plan happens to compare.
		return (f.sqlite() || f.mariaDB) && (a.class == text && b.name == "n" && b.class == integer || b.class == text && a.name == "n" && a.class == integer)
	case f.postgres():
		return a.collation == "" || b.collation == ""
	case f.mysql():
		other := cmp.Or(strings.TrimPrefix(a.collation, binary), strings.TrimPrefix(b.collation, binary))
		return (a.collation == binary || b.collation == binary) && (other == "" || strings.HasSuffix(other, "_ci"))
	}
	return true
}
