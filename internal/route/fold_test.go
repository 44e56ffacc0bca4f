package route

import (
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/unicode/norm"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
)

func mysqlText(collation string) sqltype.Type {
	return sqltype.Type{Engine: sqltype.MySQL, Class: sqltype.Text, Collation: sqltype.Collation{Name: collation, Comparison: sqltype.Folding}}
}

func queryStrings(t *testing.T, db *sql.DB, query string, args ...any) []string {
	t.Helper()
	rows, err := db.Query(query, args...)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	var all []string
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			t.Fatal(err)
		}
		all = append(all, text)
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	return all
}

const bytesTable = "WITH RECURSIVE b(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM b WHERE n < 255) "

func inCollation(expr, collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", expr, charset, collation)
}

// readWeights yields the weights of every code point, surrogates aside.
func readWeights(t *testing.T, db *sql.DB, collation string) iter.Seq2[rune, string] {
	weight := "WEIGHT_STRING(" + inCollation("CHAR(page * 256 + n USING utf32)", collation) + ")"
	pages := queryStrings(t, db, bytesTable+`SELECT (SELECT GROUP_CONCAT(CHAR(n, LENGTH(`+weight+`)), `+weight+` SEPARATOR '') FROM b)
		FROM (SELECT high.n * 256 + low.n AS page FROM b high, b low WHERE high.n <= 16) pages
		WHERE page NOT BETWEEN 216 AND 223 ORDER BY page`)
	return func(yield func(rune, string) bool) {
		r := rune(0)
		for _, page := range pages {
			for ; page != "" && page[0] == byte(r); page = page[2+page[1]:] {
				if !yield(r, page[2:2+page[1]]) {
					return
				}
				if r++; r == 0xD800 {
					r = 0xE000
				}
			}
		}
		if r != utf8.MaxRune+1 {
			t.Fatalf("the weights end at %U", r)
		}
	}
}

// firstWeight measures one weight. The collation algorithm spells that of a Han or unassigned character in two halves.
func firstWeight(collation, weights string) int {
	switch {
	case strings.HasPrefix(collation, "latin1"):
		return 1
	case !strings.Contains(collation, "general") && weights[0] == 0xFB && len(weights) >= 4:
		return 4
	default:
		return 2
	}
}

// Texts are equal when their weights are. If each weight stands for one piece of text, and every character
// folds to the pieces of its weights, then equal texts of any length fold alike.
func TestFolding_AgreesWithWeights(t *testing.T) {
	db := testdb.New(t, testdb.MySQL).Open(t)
	db.SetMaxOpenConns(1)
	if _, err := db.Exec("SET group_concat_max_len = 100000"); err != nil {
		t.Fatal(err)
	}
	// MariaDB has the first of these and MySQL the second.
	newest := "utf8mb4_uca1400_ai_ci"
	if !strings.Contains(queryStrings(t, db, "SELECT VERSION()")[0], "MariaDB") {
		newest = "utf8mb4_0900_ai_ci"
	}
	for _, collation := range []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", newest, "latin1_swedish_ci"} {
		t.Run(collation, func(t *testing.T) {
			f, holds := foldingOf(mysqlText(collation)), repertoireOf(mysqlText(collation))
			all, doubted := readWeights(t, db, collation), 0
			forms, pieces := map[rune]string{}, map[string]string{}
			for r, weights := range all {
				if r > foldTable[len(foldTable)-1].last {
					break // the rest fold to nothing
				}
				if form, _ := f.appendRune(nil, r); len(form) > 0 && holds(r) {
					forms[r] = string(form)
					if weights != "" && firstWeight(collation, weights) == len(weights) {
						pieces[weights] = string(form)
					}
				}
			}
			for r, weights := range all {
				want := ""
				for rest := weights; rest != ""; {
					n := firstWeight(collation, rest)
					want, rest = want+pieces[rest[:n]], rest[n:]
				}
				if forms[r] == want || !holds(r) {
					continue
				}
				if _, known := f.appendRune(nil, r); known {
					t.Fatalf("%U folds to %q, but other characters of the weights %X fold to %q", r, forms[r], weights, want)
				}
				doubted++
			}
			if doubted > 53 {
				t.Errorf("%d characters are in doubt", doubted)
			}
		})
	}
}

// A collation may give two characters together the weight of a third, which single code points do not show.
func TestFolding_IgnoresComposition(t *testing.T) {
	pairs := [][2]string{{"เก", "กเ"}, {"ເກ", "ກເ"}, {"ำ", "ํา"}, {"ຳ", "ໍາ"}, {"l·", "l"}}
	for r := range rune(0x10000) {
		if decomposed := norm.NFD.String(string(r)); decomposed != string(r) && r < 0xF900 {
			pairs = append(pairs, [2]string{string(r), decomposed})
		}
	}
	for _, pair := range pairs {
		a, errA := unicodeFolding.apply(pair[0])
		b, errB := unicodeFolding.apply(pair[1])
		if a != b && errA == nil && errB == nil {
			t.Errorf("%+q folds to %+q, but %+q to %+q", pair[0], a, pair[1], b)
		}
	}
}

// Whatever folding a collation gets, or none, the ASCII texts that it calls equal must get one key.
func TestFolding_EveryMySQLCollation(t *testing.T) {
	tdb := testdb.New(t, testdb.MySQL)
	db := tdb.Open(t)
	texts := []any{"ccs", "cscs", "ggy", "gygy", "ddzs", "dzsdzs", "ssz", "szsz", "lly", "lyly", "aa", "Aa", "ch", "Ch", "ll", "a ", "a-b", "ab", ""}
	for c := ' '; c <= '~'; c++ {
		texts = append(texts, string(c))
	}
	tdb.Exec(t, "CREATE TABLE texts (n INT AUTO_INCREMENT PRIMARY KEY, s VARCHAR(9))")
	tdb.Exec(t, "INSERT INTO texts (s) VALUES (?)"+strings.Repeat(", (?)", len(texts)-1), texts...)
	// MariaDB lists the full names of its newest collations in the last column; MySQL has it nowhere.
	column := "collation_name"
	if strings.Contains(queryStrings(t, db, "SELECT VERSION()")[0], "MariaDB") {
		column = "full_collation_name"
	}
	collations := queryStrings(t, db, "SELECT "+column+" FROM information_schema.collation_character_set_applicability"+
		" WHERE character_set_name NOT IN ('binary', 'ucs2', 'utf16', 'utf16le', 'utf32')")
	if len(collations) < 100 {
		t.Fatalf("only %d collations", len(collations))
	}
	for _, collation := range collations {
		column := mysqlText(collation)
		column.Collation.PadSpace = true
		d, err := newTextDomain(column, false)
		if err != nil {
			continue // refused as a shard key
		}
		for _, group := range queryStrings(t, db, "SELECT GROUP_CONCAT(n) FROM texts GROUP BY "+inCollation("s", collation)+" HAVING COUNT(*) > 1") {
			keys := map[key]string{}
			for n := range strings.SplitSeq(group, ",") {
				i, _ := strconv.Atoi(n)
				if k, err := d.compared(texts[i-1]); err == nil {
					keys[k.low] = texts[i-1].(string)
				}
			}
			if len(keys) > 1 {
				t.Errorf("%s calls these equal: %+v", collation, keys)
			}
		}
	}
}

// citext compares text in lower case.
func TestFolding_AgreesWithPostgresLower(t *testing.T) {
	db := testdb.New(t, testdb.Postgres).Open(t)
	pairs := queryStrings(t, db, `SELECT c || lower(c) FROM generate_series(1, 131071) n, chr(CASE WHEN n BETWEEN 55296 AND 57343 THEN 32 ELSE n END) c
		WHERE lower(c) <> c`)
	if len(pairs) < 1000 {
		t.Fatalf("only %d characters have a lower case", len(pairs))
	}
	for _, pair := range pairs {
		_, size := utf8.DecodeRuneInString(pair)
		upper, errUpper := unicodeFolding.apply(pair[:size])
		lower, errLower := unicodeFolding.apply(pair[size:])
		if upper != lower && errUpper == nil && errLower == nil {
			t.Errorf("%+q folds to %q and %q", pair, upper, lower)
		}
	}
}

func TestFolding_SpreadsEveryScript(t *testing.T) {
	for _, script := range []string{"abcdefgh", "àéîõüçñž", "αβγδεζηθ", "абвгдежз", "אבגדהוזח", "بتثجحخدذ", "कखगघचछजझ", "กขคงจฉชซ", "あいうえおかきく", "山田李王张刘陈杨", "김이박최정강조윤"} {
		s, err := NewSharder(Method{}, mysqlText("utf8mb4_0900_ai_ci"), 4)
		if err != nil {
			t.Fatal(err)
		}
		counts := make([]int, 4)
		for _, a := range script {
			for _, b := range script {
				for _, c := range script {
					member, err := s.Owner(string([]rune{a, b, c}))
					if err != nil {
						t.Fatal(err)
					}
					counts[member]++
				}
			}
		}
		if slices.Min(counts) < 90 {
			t.Errorf("512 words of %s lie as %v", script, counts)
		}
	}
}

// The forms are a stored format: see TestStoredFormat.
func TestFolding_TableIsFrozen(t *testing.T) {
	if got := xxhash.Sum64String(fmt.Sprint(foldTable)); got != 0x9874bbc9bae3aa26 {
		t.Errorf("the table's checksum is %#x", got)
	}
}
