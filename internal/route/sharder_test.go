package route_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
)

var (
	pgInt      = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Int, Name: "bigint", Bits: 64}
	pgMoney    = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Decimal, Name: "numeric(12,2)", Precision: 12, Scale: 2}
	pgFloat    = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Float64, Name: "double precision"}
	pgBool     = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Bool, Name: "boolean"}
	pgText     = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Text, Name: "text", Collation: sqltype.Collation{Comparison: sqltype.Linguistic}}
	pgBytes    = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Bytes, Name: "bytea"}
	pgUUID     = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.UUID, Name: "uuid"}
	pgEnum     = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Enum, Name: "mood", Labels: "sad\x00ok\x00"}
	pgDate     = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Date, Name: "date"}
	pgTime     = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Timestamp, Name: "timestamp"}
	pgInstant  = sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.Instant, Name: "timestamptz"}
	myInt      = sqltype.Type{Engine: sqltype.MySQL, Class: sqltype.Int, Name: "bigint unsigned", Bits: 64, Unsigned: true}
	myTime     = sqltype.Type{Engine: sqltype.MySQL, Class: sqltype.Timestamp, Name: "datetime"}
	liteInt    = sqltype.Type{Engine: sqltype.SQLite, Class: sqltype.Int, Name: "INTEGER", Affinity: sqltype.IntegerAffinity}
	liteText   = sqltype.Type{Engine: sqltype.SQLite, Class: sqltype.Text, Name: "TEXT", Affinity: sqltype.TextAffinity}
	liteNoCase = sqltype.Type{Engine: sqltype.SQLite, Class: sqltype.Text, Affinity: sqltype.TextAffinity, Collation: sqltype.Collation{Comparison: sqltype.ASCIIFold}}

	hash = route.Method{}
	mod  = route.Method{Kind: route.Mod}
)

func myText(collation string) sqltype.Type {
	return sqltype.Type{Engine: sqltype.MySQL, Class: sqltype.Text, Name: "varchar(40)", Length: 40,
		Collation: sqltype.Collation{Name: collation, Comparison: sqltype.Folding, PadSpace: true}}
}

func rangeOf(bounds ...string) route.Method { return route.Method{Kind: route.Range, Bounds: bounds} }

func listOf(groups ...string) route.Method {
	m := route.Method{Kind: route.List}
	for _, group := range groups {
		m.Groups = append(m.Groups, strings.Split(group, "|"))
	}
	return m
}

func sharder(t testing.TB, m route.Method, column sqltype.Type, members int) *route.Sharder {
	t.Helper()
	s, err := route.NewSharder(m, column, members)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSharder_Owner(t *testing.T) {
	tokyo := route.Method{Kind: route.Range, Bounds: []string{"2024-01-01", "2024-01-02"}, Clocks: []route.Clock{{Zone: time.FixedZone("", 9*3600)}}}
	for _, c := range []struct {
		method route.Method
		column sqltype.Type
		value  driver.Value
		want   string
	}{
		{mod, pgInt, int64(-1), "2"},
		{mod, pgInt, int64(math.MinInt64), "1"},
		{mod, myInt, uint64(math.MaxUint64 - 1), "2"},
		{mod, pgInt, num("1.5"), "2"},
		{mod, pgMoney, num("1.5"), "only integers"},
		{mod, liteInt, "seven", "only integers"},
		{hash, pgInt, nil, "0"},
		{hash, pgInt, "7x", "not a plain number"},
		{hash, pgInt, num("1e999999999"), "not a plain number"},
		{hash, myInt, 2.5, "how the engine rounds"},
		{hash, pgText, 1.5, "give a string"},
		{hash, pgInstant, "2024-01-02 00:00:00", "time zone"},
		{hash, pgDate, "tomorrow", "give a time.Time"},
		{hash, myText("utf8mb4_turkish_ci"), "ç", "U+00E7"},
		{hash, myText("latin1_swedish_ci"), "я", "character set latin1"},
		{rangeOf("10", "20"), pgInt, int64(9), "0"},
		{rangeOf("10", "20"), pgInt, int64(10), "1"},
		{rangeOf("10", "20"), pgMoney, "19.995", "2"},
		{rangeOf("10", "20"), liteInt, "text", "2"},
		{rangeOf("g", "n"), pgText, "Zoe", "2"},
		{rangeOf("g", "n"), pgText, "Émile", "0"},
		{rangeOf("g", "n"), liteText, "Zoe", "0"},
		{rangeOf("2024-01-01", "2025-01-01"), pgInstant, "2024-06-01 00:00:00", "1"},
		{rangeOf("2024-01-01", "2025-01-01"), myTime, time.Date(2024, 6, 1, 0, 0, 0, 999, time.UTC), "1"},
		{rangeOf("2024-01-01", "2025-01-01"), myTime, "2024-12-31 23:59:59.7", "how the engine rounds"},
		{tokyo, myTime, time.Date(2024, 1, 1, 20, 0, 0, 0, time.UTC), "2"},
		{listOf("de|fr", "us", "jp"), myText("utf8mb4_general_ci"), "US ", "1"},
		{listOf("de|fr", "us", "jp"), pgText, "US", `shard key "US" is not in list(de|fr,us,jp)`},
		{listOf("1.5", "2|3", "4"), pgMoney, "1.50", "0"},
		{listOf("0x00", "0xFF", "a"), pgBytes, []byte{0xff}, "1"},
	} {
		member, err := sharder(t, c.method, c.column, 3).Owner(c.value)
		if err == nil && fmt.Sprint(member) != c.want || err != nil && (len(c.want) == 1 || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s by %v: Owner(%#v) = %d, %v; want %s", c.column.Name, c.method, c.value, member, err, c.want)
		}
		if err != nil && errors.Is(err, api.ErrUnsupported) == strings.Contains(c.want, "is not in list") {
			t.Errorf("only doubt is ErrUnsupported: %v", err)
		}
	}
}

func TestSharder_Prunes(t *testing.T) {
	tens := sharder(t, rangeOf("10", "20"), pgInt, 3)
	names := sharder(t, rangeOf("g", "n"), pgText, 3)
	for i, c := range []struct {
		got  route.Set
		want []int
	}{
		{tens.Equal("10"), []int{1}},
		{tens.Equal(nil), nil},
		{tens.Null(), []int{0}},
		{tens.Compare("<", int64(10)), []int{0}},
		{tens.Compare("<=", int64(10)), []int{0, 1}},
		{tens.Compare("<", num("10.5")), []int{0, 1}},
		{tens.Compare(">", int64(10)), []int{1, 2}},
		{tens.Compare(">=", int64(20)), []int{2}},
		{tens.Compare(">", nil), nil},
		{names.Equal("Hugo"), []int{1}},
		{names.Compare("<", "b"), []int{0, 1, 2}},
		{sharder(t, mod, pgInt, 3).Compare("<", int64(1)), []int{0, 1, 2}},
		{sharder(t, hash, myText("utf8mb4_bin"), 3).Equal(int64(7)), []int{0, 1, 2}},
		{sharder(t, listOf("a", "b"), pgText, 2).Equal("unlisted"), []int{0, 1}},
	} {
		if got := slices.Collect(c.got.All()); !slices.Equal(got, c.want) {
			t.Errorf("case %d asks %v, want %v", i, got, c.want)
		}
	}
	if !tens.Ranged() || names.Ranged() {
		t.Errorf("Ranged: %v for integers and %v for linguistic text", tens.Ranged(), names.Ranged())
	}
}

func TestNewSharder_Refuses(t *testing.T) {
	for _, c := range []struct {
		method route.Method
		column sqltype.Type
		want   string
	}{
		{mod, pgText, "mod needs integers"},
		{hash, sqltype.Type{Engine: sqltype.Postgres, Class: sqltype.JSON, Name: "jsonb"}, `"jsonb" cannot be sharded`},
		{hash, sqltype.Type{Engine: sqltype.MySQL, Class: sqltype.Float32}, "no exact canonical form"},
		{rangeOf("1"), pgInt, "3 member(s) need 2"},
		{rangeOf("10", "9"), pgInt, "ascending"},
		{rangeOf("9", "10"), liteText, "ascending"},
		{rangeOf("a", "b"), liteInt, "not a plain number"},
		{rangeOf("2024-01-01", "2024-13-01"), pgDate, `bound "2024-13-01"`},
		{rangeOf("ok", "sad"), pgEnum, "use list"},
		{listOf("a", "b"), pgText, "2 group(s) for 3"},
		{listOf("de", "us", "DE"), myText("utf8mb4_general_ci"), "one group"},
	} {
		if _, err := route.NewSharder(c.method, c.column, 3); !errors.Is(err, api.ErrUnsupported) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s by %v: got %v, want %q", c.column.Name, c.method, err, c.want)
		}
	}
}

func TestSharder_Aligned(t *testing.T) {
	for i, c := range []struct {
		m, n route.Method
		a, b sqltype.Type
		want bool
	}{
		{hash, hash, pgInt, pgMoney, true},
		{hash, hash, pgInt, liteInt, true},
		{hash, hash, pgDate, pgTime, true},
		{rangeOf("7"), rangeOf("7.0"), pgInt, pgMoney, true},
		{listOf("a|b", "c"), listOf("b|a", "c"), pgText, pgText, true},
		{listOf("a", "b"), listOf("b", "a"), pgText, pgText, false},
		{rangeOf("7"), rangeOf("8"), pgInt, pgInt, false},
		{hash, mod, pgInt, pgInt, false},
		{hash, hash, pgInt, pgFloat, false},
		{hash, hash, pgTime, pgInstant, false},
		{hash, hash, liteInt, liteText, false},
		{hash, hash, liteText, liteNoCase, false},
		{hash, hash, myText("utf8mb4_bin"), myText("utf8mb4_general_ci"), false},
	} {
		if got := sharder(t, c.m, c.a, 2).Aligned(sharder(t, c.n, c.b, 2)); got != c.want {
			t.Errorf("case %d: Aligned = %v", i, got)
		}
	}
}

func TestSharder_NewMemberOnlyTakesKeys(t *testing.T) {
	three, four := sharder(t, hash, pgInt, 3), sharder(t, hash, pgInt, 4)
	counts := make([]int, 4)
	for id := range int64(8000) {
		before, after := three.Equal(id).First(), four.Equal(id).First()
		if before != after && after != 3 {
			t.Fatalf("key %d moves from member %d to %d", id, before, after)
		}
		counts[after]++
	}
	if slices.Min(counts) < 1850 {
		t.Errorf("8000 keys lie as %v", counts)
	}
}

func TestSharder_EqualDoesNotAllocate(t *testing.T) {
	var key driver.Value = int64(123456789)
	for _, column := range []sqltype.Type{pgInt, pgMoney, myInt, liteInt} {
		for _, m := range []route.Method{hash, mod, rangeOf("10"), listOf("1", "123456789")} {
			s := sharder(t, m, column, 2)
			if allocations := testing.AllocsPerRun(10, func() { s.Equal(key) }); allocations != 0 {
				t.Errorf("%s by %v: %v allocations", column.Name, m, allocations)
			}
		}
	}
}

func TestRules(t *testing.T) {
	var rules route.Rules
	rules.Add("", "Orders", route.Rule{Placement: route.Routed, Member: 1})
	rules.Add("Archive", "orders", route.Rule{Placement: route.Routed, Member: 2})
	if earlier, added := rules.Add("", "ORDERS", route.Rule{}); added || earlier.Member != 1 {
		t.Errorf("a second rule gave %+v, %v", earlier, added)
	}
	for namespace, want := range map[string]int{"": 1, "public": 1, "archive": 2} {
		if rule, _ := rules.Rule(namespace, "orDers"); rule.Member != want {
			t.Errorf("%s.orders is on member %d, want %d", namespace, rule.Member, want)
		}
	}
	rules.Colocate("Users")
	if _, found := rules.Rule("", "users"); found || !rules.Colocated("USERS") || rules.Colocated("pets") {
		t.Error("only users is colocated, and it has no rule")
	}
}

// Whatever the text, as a bound or as a value, nothing panics, and a number's or a time's member is among those asked.
func FuzzSharder(f *testing.F) {
	for _, seed := range []string{"7", "-1.50e2", "2024-01-02 03:04:05.678+05:30", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "Bö ", "-infinity", "0x00"} {
		f.Add(seed)
	}
	columns := []sqltype.Type{pgInt, pgMoney, pgFloat, pgBool, pgText, pgBytes, pgUUID, pgDate, pgTime, pgInstant, myInt, myTime, liteInt, liteNoCase, myText("utf8mb4_general_ci")}
	f.Fuzz(func(t *testing.T, text string) {
		for _, column := range columns {
			for _, m := range []route.Method{hash, mod, rangeOf(text), listOf("1", text)} {
				s, err := route.NewSharder(m, column, 2)
				if err != nil {
					continue
				}
				for _, v := range []driver.Value{text, num(text)} {
					owner, err := s.Owner(v)
					keptAsGiven := column.Length == 0 && !column.Class.IsNumber()
					if asked := s.Equal(v); asked.Empty() || err == nil && keptAsGiven && !asked.Has(owner) {
						t.Errorf("%s by %v: %#v is stored on member %d, but Equal asks %v", column.Name, m, v, owner, asked)
					}
					s.Compare("<", v)
				}
			}
		}
	})
}

func BenchmarkSharder_Equal(b *testing.B) {
	for _, c := range []struct {
		column sqltype.Type
		key    driver.Value
	}{{pgInt, int64(123456789)}, {pgUUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}, {myText("utf8mb4_general_ci"), "Zoë.Müller@example.com"}} {
		s := sharder(b, hash, c.column, 8)
		b.Run(c.column.Name, func(b *testing.B) {
			for b.Loop() {
				s.Equal(c.key)
			}
		})
	}
}
