package route

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/federate/federate/internal/sqltype"
)

// folding gives one form to all the texts that a family of collations calls equal, and to some that it does not.
// It reads no Unicode table of Go's, so the forms do not change with the toolchain.
type folding struct {
	name string
	// overrides holds the characters in which the family departs from foldTable.
	overrides map[rune]string
	// basicPlane marks collations in which all characters past U+FFFF are equal.
	basicPlane bool
	// lenient drops a character that foldTable doubts, which is safe where only equal bytes are equal.
	lenient bool
	// tailored stands for every collation whose rules we do not know.
	tailored bool
}

var (
	unicodeFolding  = &folding{name: "unicode"}
	unicode4Folding = &folding{name: "unicode 4", basicPlane: true}
	generalFolding  = &folding{name: "general", basicPlane: true, overrides: map[rune]string{'ß': "s"}}
	swedishFolding  = &folding{name: "swedish", overrides: map[rune]string{
		'Å': "[", 'å': "[", 'Ä': `\`, 'ä': `\`, 'Æ': `\`, 'æ': `\`, 'Ö': "]", 'ö': "]", 'Ü': "y", 'ü': "y",
	}}
	lenientFolding  = &folding{name: "lenient", lenient: true}
	tailoredFolding = &folding{name: "tailored", tailored: true}
)

var mysqlFoldings = []struct {
	collations *regexp.Regexp
	folding    *folding
}{
	{regexp.MustCompile(`^(utf8(mb[34])?|ascii)_general(_nopad)?_ci$`), generalFolding},
	{regexp.MustCompile(`^utf8(mb[34])?_unicode(_nopad)?_ci$`), unicode4Folding},
	{regexp.MustCompile(`^utf8(mb[34])?_(unicode_520(_nopad)?_ci|(0900|uca1400(_nopad)?)_a[is]_c[is])$`), unicodeFolding},
	{regexp.MustCompile(`^latin1_swedish(_nopad)?_ci$`), swedishFolding},
	{regexp.MustCompile(`_bin$`), nil},
}

func collationOf(t sqltype.Type) string {
	return strings.ToLower(strings.Trim(t.Collation.Name, "`\"'"))
}

func charsetOf(t sqltype.Type) string {
	if t.Collation.Charset != "" {
		return strings.ToLower(t.Collation.Charset)
	}
	if charset, _, found := strings.Cut(collationOf(t), "_"); found {
		return charset
	}
	return "utf8mb4"
}

// foldingOf returns nil if the column's text is equal only where its bytes are, trailing spaces aside.
func foldingOf(t sqltype.Type) *folding {
	if name := collationOf(t); t.Engine == sqltype.MySQL && name != "" {
		for _, family := range mysqlFoldings {
			if family.collations.MatchString(name) {
				return family.folding
			}
		}
		return tailoredFolding
	}
	switch {
	case t.Collation.Comparison == sqltype.Bytewise || t.Collation.Comparison == sqltype.Linguistic:
		return nil
	case strings.HasSuffix(t.Name, "citext"):
		return unicodeFolding
	default:
		return tailoredFolding
	}
}

// repertoireOf tells which characters the column stores as they are. MySQL may store ? for another.
func repertoireOf(t sqltype.Type) func(rune) bool {
	switch charset := charsetOf(t); {
	case t.Engine != sqltype.MySQL || charset == "utf8mb4" || charset == "utf16" || charset == "utf32":
		return func(rune) bool { return true }
	case charset == "utf8" || charset == "utf8mb3" || charset == "ucs2":
		return func(r rune) bool { return r <= lastBasic }
	case charset == "latin1":
		return func(r rune) bool {
			return r < utf8.RuneSelf || r >= 0xA0 && r <= 0xFF || r <= '™' && strings.ContainsRune("€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ", r)
		}
	default:
		return func(r rune) bool { return r < utf8.RuneSelf }
	}
}

const lastBasic = 0xFFFF

// foldRun says what the characters from first to last become. Characters in no run are dropped.
type foldRun struct {
	first, last rune
	action      foldAction
	to          string
}

type foldAction uint8

const (
	same  foldAction = iota // each becomes to
	shift                   // the first becomes to, the second the character after that, and so on
	doubt                   // collations of one family disagree on what they equal
)

func (f *folding) apply(text string) (string, error) {
	if f.tailored {
		return foldTailored(text)
	}
	form := make([]byte, 0, len(text))
	for _, r := range text {
		var known bool
		if form, known = f.appendRune(form, r); !known && !f.lenient {
			return "", fmt.Errorf("case-blind collations disagree on what %U equals: give the column a binary collation", r)
		}
	}
	return string(form), nil
}

func (f *folding) appendRune(form []byte, r rune) ([]byte, bool) {
	if to, overridden := f.overrides[r]; overridden {
		return append(form, to...), true
	}
	if f.basicPlane && r > lastBasic {
		return form, true
	}
	if r >= '가' && r <= '힣' {
		return appendJamo(form, r-'가'), true
	}
	i, found := slices.BinarySearchFunc(foldTable, r, func(run foldRun, r rune) int {
		return int(max(run.first-r, 0) + min(run.last-r, 0))
	})
	if !found {
		return form, true
	}
	run := foldTable[i]
	if run.action == shift {
		base, _ := utf8.DecodeRuneInString(run.to)
		return utf8.AppendRune(form, base+r-run.first), true
	}
	return append(form, run.to...), run.action == same
}

// appendJamo spells a Hangul syllable by its letters, which some collations call equal to it.
func appendJamo(form []byte, syllable rune) []byte {
	const vowels, finals = 21, 28
	form = utf8.AppendRune(form, 0x1100+syllable/(vowels*finals))
	form = utf8.AppendRune(form, 0x1161+syllable/finals%vowels)
	if final := syllable % finals; final > 0 {
		form = utf8.AppendRune(form, 0x11A7+final)
	}
	return form
}

// foldTailored keeps only what no language's rules equate. Some ignore punctuation or leading zeros,
// some take i, j and y or u, v and w for one letter, Lithuanian reads ch as c, and Hungarian ccs as cscs and ggy as gygy.
func foldTailored(text string) (string, error) {
	var form []byte
	for _, r := range foldASCII(text) {
		if r < ' ' || r > '~' {
			return "", fmt.Errorf("only the engine knows what %U equals under the column's collation: "+
				"use a binary or language-neutral one", r)
		}
		c := byte(r)
		if c == 'v' || c == 'w' {
			c = 'u'
		}
		if strings.IndexByte("123456789abcdefgklmnopqrtux", c) >= 0 && (len(form) == 0 || form[len(form)-1] != c) {
			form = append(form, c)
		}
	}
	return string(form), nil
}

// foldASCII lowers A to Z and leaves every other byte, valid UTF-8 or not.
func foldASCII(text string) string {
	folded := []byte(text)
	for i, c := range folded {
		if c >= 'A' && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}
