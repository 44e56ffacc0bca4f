package route_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

// pool is a set of values, the bounds of a range that runs through them, and the column types to try them on.
type pool struct {
	values  func(*rand.Rand) []driver.Value
	bounds  string
	columns map[testdb.Engine][]string
}

type num = sqltype.Numeral

var pools = map[string]pool{
	"numbers": {numbers, "-1 0 1 3 7 8 127 9007199254740993", map[testdb.Engine][]string{
		testdb.Postgres: {"int", "bigint", "numeric", "numeric(6,2)", "numeric(6,-1)", "float8"},
		testdb.MySQL:    {"tinyint", "boolean", "mediumint", "bigint", "bigint unsigned", "decimal(4,2)", "decimal(30,10)", "double"},
		testdb.SQLite:   {"integer", "real", "numeric", ""},
	}},
	"numbers as text": {numbers, "0 7 8", map[testdb.Engine][]string{
		testdb.Postgres: {"text"}, testdb.MySQL: {"varchar(30)", "varbinary(30)"}, testdb.SQLite: {"text"},
	}},
	"text": {texts, "a bo c", map[testdb.Engine][]string{
		testdb.Postgres: {"text", `text COLLATE "C"`, `char(3) COLLATE "C"`, "varchar(2)", "name", "citext", "text COLLATE blind", "bytea"},
		testdb.MySQL: {
			"varchar(9) COLLATE utf8mb4_general_ci", "varchar(2) COLLATE utf8mb4_unicode_ci", "char(9) COLLATE utf8mb4_unicode_520_ci",
			"varchar(9) COLLATE {newest}", "varchar(9) CHARACTER SET latin1", "varchar(9) COLLATE latin1_bin", "varchar(9) COLLATE utf8mb3_general_ci",
			"varchar(9) COLLATE utf8mb4_bin", "varchar(9) COLLATE {nopad}", "char(9) COLLATE {nopad}", "varchar(9) COLLATE utf8mb4_turkish_ci",
			"binary(3)", "varbinary(2)",
		},
		testdb.SQLite: {"text", "text COLLATE NOCASE", "text COLLATE RTRIM", "blob", "numeric COLLATE NOCASE"},
	}},
	"times": {times, "2024-01-01 2024-01-02 2024-01-03", map[testdb.Engine][]string{
		testdb.Postgres: {"date", "timestamp", "timestamp(0)", "timestamptz", "timestamptz(2)"},
		testdb.MySQL:    {"date", "datetime", "datetime(3)", "datetime(6)", "timestamp NULL"},
		testdb.SQLite:   {"date", "datetime"},
	}},
	"uuids": {uuids, "80000000-0000-0000-0000-000000000000", map[testdb.Engine][]string{
		testdb.Postgres: {"uuid"}, testdb.MySQL: {"{uuid}"},
	}},
	"booleans": {func(*rand.Rand) []driver.Value {
		return []driver.Value{true, false, "t", " TRUE ", "off", "n", "1", "0", int64(1), int64(0), []byte("yes"), "tr"}
	}, "true", map[testdb.Engine][]string{testdb.Postgres: {"boolean"}, testdb.MySQL: {"boolean"}, testdb.SQLite: {"boolean"}}},
	"labels": {func(*rand.Rand) []driver.Value {
		return []driver.Value{"sad", "SAD", "sad ", "säd", "ok", []byte("ok"), "1", "2", "3", int64(1), int64(2), int64(3), int64(0), 2.0, "", "other"}
	}, "", map[testdb.Engine][]string{testdb.Postgres: {"mood"}, testdb.MySQL: {"enum('sad','ok','1')", "enum('sad','SAD','ok') COLLATE utf8mb4_bin"}}},
}

func numbers(r *rand.Rand) []driver.Value {
	values := []driver.Value{
		nil, []byte(nil), true, false, int64(0), int64(7), int64(-7), int64(127), int64(128), int64(1 << 53), int64(1<<53 + 1), int64(math.MaxInt64),
		int64(math.MinInt64), uint64(math.MaxUint64), "7", "07", " 7 ", "+7", "7.", "7x", "x", "", "7e0", "2.5", "-0", []byte("7.00"), "9007199254740993",
		"9007199254740993.0", "7.00000000000000000001", "NaN", "Infinity", 7.0, 2.5, 7.5, -0.5, 1.005, float64(1 << 53), 1e19, float32(0.1), math.Copysign(0, -1),
		math.NaN(), math.Inf(1), num("7.0"), num("2.5"), num("25e-1"), num("6.999"), num("0.004"), num("0.0004"), num("0.6"), num("0.1"), num("1.005"), num("1e19"),
		num("9223372036854775808"), num("7.00000000000000000001"),
	}
	for range 4 {
		text := fmt.Sprintf("%.*f", r.IntN(4), r.NormFloat64()*10)
		values = append(values, text, num(text), r.Int64N(300)-150, math.Round(r.NormFloat64()*1e4)/1e3)
	}
	return values
}

func texts(r *rand.Rand) []driver.Value {
	values := []driver.Value{
		"", " ", "a", "a\t", "bo", "Bo", "BÖ", "bo\u0308", "bo ", "bo\u00a0", "bo\t", "bo\x00", "bob", "b-o", "ｂｏ", "𝐛o", "😀o", "?o", []byte("bo"), "\xff",
		"ß", "s", "ss", "ü", "y", "ue", "I", "ı", "İ", "å", "[", "й", "и\u0306", "한", "\u1112\u1161\u11ab", "カ", "か", "01", "1", int64(0), `\x626f`,
	}
	alphabet := []rune("aAábBoÖøsßy 1")
	for range 12 {
		values = append(values, string([]rune{alphabet[r.IntN(len(alphabet))], alphabet[r.IntN(len(alphabet))]}))
	}
	return values
}

func times(r *rand.Rand) []driver.Value {
	midnight := time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)
	values := []driver.Value{
		"2024-01-02", "2024-1-2", []byte("2024-01-02 00:00:00"), "2024-01-02T00:00", "2024-01-02 00:00:00+00:00", "2024-01-02 03:00:00+05", "2024-01-02T00:00:00Z",
		"2024-01-01 23:59:59.5", "2024-01-01 23:59:59.9999996", "2024-01-02 00:00:00.0000004", "2024-01-01 24:00:00", "2024-02-30", "20240102", int64(20240102),
		"infinity", "-infinity", "0000-00-00", "1969-12-31 23:59:59.5", "2025-06-01 12:00:00", time.Time{}, midnight, midnight.In(time.FixedZone("", -5*3600)),
	}
	for _, step := range []time.Duration{400, 500, time.Millisecond / 2, time.Second / 2, time.Duration(r.Int64N(1e9)), time.Duration(r.Int64N(1e14))} {
		values = append(values, midnight.Add(step), midnight.Add(-step), midnight.Add(-step).In(time.FixedZone("", 9*3600)))
	}
	return values
}

func uuids(r *rand.Rand) []driver.Value {
	values := []driver.Value{"", "x", int64(0)}
	for range 5 {
		plain := fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64())
		usual := strings.Join([]string{plain[:8], plain[8:12], plain[12:16], plain[16:20], plain[20:]}, "-")
		values = append(values, plain, []byte(usual), strings.ToUpper(usual), "{"+usual+"}", plain[:4]+"-"+plain[4:], usual+" ")
	}
	return values
}

// bench is one real database.
type bench struct {
	*testdb.DB
	conn *sql.Conn
}

func newBench(t *testing.T, e testdb.Engine) (bench, *strings.Replacer) {
	b := bench{DB: testdb.New(t, e)}
	var err error
	if b.conn, err = b.Open(t).Conn(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.conn.Close() })
	for _, statement := range map[testdb.Engine][]string{
		testdb.Postgres: {
			"CREATE EXTENSION citext", "CREATE TYPE mood AS ENUM ('sad', 'ok', '1')", "SET TIME ZONE 'Asia/Tokyo'", "SET synchronous_commit = off",
			"CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1-ka-shifted-kn', deterministic = false)",
		},
		// Without strict mode the server cuts and clamps what it would otherwise refuse.
		testdb.MySQL:  {"SET sql_mode = ''", "SET time_zone = '+09:00'"},
		testdb.SQLite: {"PRAGMA synchronous = OFF"},
	}[e] {
		if _, err := b.conn.ExecContext(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
	if version, _ := b.query("SELECT VERSION()"); len(version) > 0 && strings.Contains(fmt.Sprintf("%s", version), "MariaDB") {
		return b, strings.NewReplacer("{newest}", "utf8mb4_uca1400_ai_ci", "{nopad}", "utf8mb4_nopad_bin", "{uuid}", "uuid")
	}
	return b, strings.NewReplacer("{newest}", "utf8mb4_0900_ai_ci", "{nopad}", "utf8mb4_0900_bin", "{uuid}", "char(36)")
}

func (b bench) query(text string, args ...any) (all [][]any, err error) {
	rows, err := b.conn.QueryContext(context.Background(), text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, _ := rows.Columns()
	for rows.Next() {
		row, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// queryWith puts v in place of each @: as a literal, or else as an argument.
func (b bench) queryWith(text string, v driver.Value, literal bool) ([][]any, error) {
	switch s := v.(type) {
	case num:
		return b.query(strings.ReplaceAll(text, "@", string(s)))
	case int64:
		if literal {
			return b.query(strings.ReplaceAll(text, "@", fmt.Sprint(s)))
		}
	case string:
		if literal && !strings.ContainsAny(s, "\x00\\") {
			return b.query(strings.ReplaceAll(text, "@", "'"+s+"'"))
		}
	}
	if b.Engine == testdb.Postgres {
		return b.query(strings.ReplaceAll(text, "@", "$1"), v)
	}
	return b.query(strings.ReplaceAll(text, "@", "?"), slices.Repeat([]any{v}, strings.Count(text, "@"))...)
}

// keyTypes reads the type of each table's key as the driver does.
func (b bench) keyTypes(t *testing.T) map[string]sqltype.Type {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	u, err := member.ParseURL(b.URL)
	must(err)
	connector, err := member.NewConnector(u, member.Options{})
	must(err)
	defer connector.Close()
	conn, err := connector.Connect(t.Context())
	must(err)
	defer conn.Close()
	schema, err := conn.Schema(t.Context())
	must(err)
	types := map[string]sqltype.Type{}
	for _, table := range schema.Tables {
		types[table.Name] = table.Columns[len(table.Columns)-1].Type
	}
	return types
}

// placed is a sharder and the member that it gave each stored row, by id.
type placed struct {
	*route.Sharder
	owners map[int64]int
}

// The engine says which rows match a value; each must lie on a member that the sharder would have asked.
func TestSharder_FindsWhatTheEngineFinds(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		for name, p := range pools {
			if p.columns[e] == nil {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				b, dialect := newBench(t, e)
				for i, column := range p.columns[e] {
					b.Exec(t, fmt.Sprintf("CREATE TABLE t%d (id int, k %s)", i, dialect.Replace(column)))
					b.Exec(t, fmt.Sprintf("CREATE INDEX i%d ON t%d (k)", i, i))
				}
				types, values := b.keyTypes(t), p.values(rand.New(rand.NewPCG(1, 2)))
				tables := make([][]placed, len(p.columns[e]))
				for i, column := range p.columns[e] {
					table := fmt.Sprint("t", i)
					t.Run(column, func(t *testing.T) {
						tables[i] = b.store(t, table, shardersFor(t, types[table], p.bounds), values)
						b.checkLookups(t, table, tables[i], values)
					})
				}
				b.checkJoins(t, p.columns[e], tables)
			})
		}
	})
}

func shardersFor(t *testing.T, column sqltype.Type, bounds string) []placed {
	all := []placed{{Sharder: sharder(t, route.Method{}, column, 61)}}
	if s, err := route.NewSharder(route.Method{Kind: route.Mod}, column, 5); err == nil {
		all = append(all, placed{Sharder: s})
	}
	if m := rangeOf(strings.Fields(bounds)...); bounds != "" {
		all = append(all, placed{Sharder: sharder(t, m, column, len(m.Bounds)+1)})
	}
	return all
}

func (b bench) store(t *testing.T, table string, sharders []placed, values []driver.Value) []placed {
	for i := range sharders {
		sharders[i].owners = map[int64]int{}
	}
	for id := range 2 * len(values) {
		v := values[id/2]
		if _, err := b.queryWith(fmt.Sprintf("INSERT INTO %s VALUES (%d, @)", table, id), v, id%2 == 0); err != nil {
			continue // the engine refuses it
		}
		for _, s := range sharders {
			if owner, err := s.Owner(v); err == nil {
				s.owners[int64(id)] = owner
			}
		}
	}
	if len(sharders[len(sharders)-1].owners) < 2 {
		t.Error("hardly a value was placed")
	}
	return sharders
}

func (b bench) checkLookups(t *testing.T, table string, sharders []placed, values []driver.Value) {
	pruned := 0
	check := func(op string, v driver.Value, ids ...int64) {
		for _, s := range sharders {
			asked := s.Equal(v)
			if v == nil {
				asked = s.Null()
			} else if op != "=" {
				asked = s.Compare(op, v)
			}
			for _, id := range ids {
				owner, stored := s.owners[id]
				if stored && !asked.Has(owner) {
					t.Fatalf("%v: the row of %#v is on member %d, but k %s %#v asks %v", s, values[id/2], owner, op, v, slices.Collect(asked.All()))
				}
				if stored && asked.Len() == 1 {
					pruned++
				}
			}
		}
	}
	held, err := b.query("SELECT id, " + map[bool]string{true: "+k", false: "k"}[b.Engine == testdb.SQLite] + " FROM " + table)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range held {
		check("=", row[1], row[0].(int64))
	}
	// One branch an operator lets the engine use its index, which may convert the value in another way than a scan.
	operators := []string{"=", "<", "<=", ">", ">=", "="}
	branches := []string{fmt.Sprintf("SELECT id, 5 FROM %s WHERE (k = @) IS TRUE", table)}
	for i, op := range operators[:5] {
		if op == "=" || sharders[len(sharders)-1].Ranged() {
			branches = append(branches, fmt.Sprintf("SELECT id, %d FROM %s WHERE k %s @", i, table, op))
		}
	}
	for i := range 2 * len(values) {
		matches, _ := b.queryWith(strings.Join(branches, " UNION ALL "), values[i/2], i%2 == 0) // a refusal matches nothing
		ids := map[string][]int64{}
		for _, row := range matches {
			op := operators[row[1].(int64)]
			ids[op] = append(ids[op], row[0].(int64))
		}
		for op := range ids {
			check(op, values[i/2], ids[op]...)
		}
	}
	if pruned == 0 {
		t.Error("no lookup went to one member")
	}
}

func (b bench) checkJoins(t *testing.T, columns []string, tables [][]placed) {
	for i, left := range tables {
		for j, right := range tables[:i+1] {
			pairs, _ := b.query(fmt.Sprintf("SELECT a.id, b.id FROM t%d a JOIN t%d b ON a.k = b.k", i, j)) // some collations do not mix
			for _, l := range left {
				for _, r := range right {
					if l.Sharder == r.Sharder && !l.Aligned(r.Sharder) {
						t.Errorf("%s by %v is not aligned with itself", columns[i], l)
					}
					if l.Aligned(r.Sharder) && slices.ContainsFunc(pairs, func(pair []any) bool {
						a, hasA := l.owners[pair[0].(int64)]
						b, hasB := r.owners[pair[1].(int64)]
						return hasA && hasB && a != b
					}) {
						t.Errorf("%s and %s by %v are aligned, but equal keys lie apart", columns[i], columns[j], l)
					}
				}
			}
		}
	}
}
