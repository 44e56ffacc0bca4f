package route_test

import (
	"database/sql/driver"
	"math"
	"testing"
	"time"

	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
)

// A failure here means that rows already stored would no longer be found. Fix the code, never the vector.
// Each member is jump(xxhash64(form), 512), worked out apart from this package.
func TestStoredFormat(t *testing.T) {
	moment := time.Date(2024, 1, 2, 3, 4, 5, 25e7, time.FixedZone("", 3600))
	for _, vector := range []struct {
		form   string
		member int
		column sqltype.Type
		values []driver.Value
	}{
		{"7", 160, pgInt, []driver.Value{int64(7), "7", " +07 ", 7.0, num("7.0"), num("0.7e1")}},
		{"7", 160, pgMoney, []driver.Value{int64(7), []byte("7.00")}},
		{"7", 160, pgFloat, []driver.Value{7.0, "7"}},
		{"7", 160, myInt, []driver.Value{int64(7), uint64(7), "7.0"}},
		{"7", 160, liteInt, []driver.Value{int64(7), " 7 ", 7.0}},
		{"7", 160, liteText, []driver.Value{int64(7), "7"}},
		{"0", 207, pgMoney, []driver.Value{num("-0.00")}},
		{"1", 404, pgBool, []driver.Value{true, "yes"}},
		{"-1.5", 322, pgMoney, []driver.Value{"-1.50", -1.5}},
		{"0.1", 297, pgFloat, []driver.Value{0.1, num("1e-1")}},
		{"NaN", 209, pgFloat, []driver.Value{math.NaN(), "nan"}},
		{"-Infinity", 449, pgFloat, []driver.Value{math.Inf(-1)}},
		{"100000000000000000000", 130, pgFloat, []driver.Value{1e20}},
		{"18446744073709551615", 104, myInt, []driver.Value{uint64(math.MaxUint64)}},
		{"", 332, pgText, []driver.Value{"", "  "}},
		{"Bö", 28, pgText, []driver.Value{"Bö", []byte("Bö ")}},
		{"Bö", 28, myText("utf8mb4_bin"), []driver.Value{"Bö "}},
		{"bÖ", 480, liteNoCase, []driver.Value{"BÖ"}},
		{"bo", 179, myText("utf8mb4_general_ci"), []driver.Value{"Bo", "bö ", "BØ😀"}},
		{"strase", 297, myText("utf8mb4_general_ci"), []driver.Value{"Straße"}},
		{"strasse", 292, myText("utf8mb4_0900_ai_ci"), []driver.Value{"Straße", "STRASSE", "𝐬trasse"}},
		{"trasse", 330, myText("utf8mb4_unicode_ci"), []driver.Value{"𝐬traße"}},
		{"москва", 152, myText("utf8mb4_0900_ai_ci"), []driver.Value{"МОСКВА"}},
		{"東京かな", 235, myText("utf8mb4_0900_ai_ci"), []driver.Value{"東京ガナ"}},
		{"\u1112\u1161\u11ab", 227, myText("utf8mb4_0900_ai_ci"), []driver.Value{"한"}},
		{"myller]", 297, myText("latin1_swedish_ci"), []driver.Value{"MÜLLERÖ"}},
		{"ulam7", 26, myText("utf8mb4_turkish_ci"), []driver.Value{"William-007"}},
		{"ok", 258, pgEnum, []driver.Value{"ok"}},
		{"a ", 419, pgBytes, []driver.Value{[]byte("a ")}},
		{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", 166, pgUUID, []driver.Value{"{A0EEBC999C0B4EF8BB6D6BB9BD380A11}"}},
		{"2024-01-02", 235, pgDate, []driver.Value{"2024-1-2", moment}},
		{"2024-01-02", 235, pgTime, []driver.Value{"2024-01-02T00:00:00.25"}},
		{"2024-01-02 03:04:05", 5, pgTime, []driver.Value{"2024-01-02 03:04:05", moment}},
		{"2024-01-02 02:04:05", 426, pgInstant, []driver.Value{"2024-01-02T02:04:05Z", moment}},
		{"2024-01-02 02:04:05", 426, myTime, []driver.Value{moment}},
		{"infinity", 382, pgTime, []driver.Value{"infinity"}},
		{"2024-01-02 03:04:05.25+01:00", 450, liteText, []driver.Value{moment}},
	} {
		s := sharder(t, hash, vector.column, 512)
		for _, v := range vector.values {
			if owner, err := s.Owner(v); owner != vector.member || err != nil || s.Equal(v) != route.Only(owner) {
				t.Errorf("%s: %#v goes to member %d (%v) and is looked for on %d members; the form %q is on member %d",
					vector.column.Name, v, owner, err, s.Equal(v).Len(), vector.form, vector.member)
			}
		}
	}
}
