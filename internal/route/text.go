package route

import (
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/federate/federate/internal/sqltype"
)

// spell returns the text that PostgreSQL or MySQL takes v for in a text or binary column.
// MySQL compares text with a number as two numbers, so that 7 equals '07' and '7x'.
func spell(v driver.Value, engine sqltype.Engine, storing bool) (string, error) {
	if text, isText := asText(v); isText {
		return text, nil
	}
	if storing || engine == sqltype.Postgres {
		switch v := v.(type) {
		case int64:
			return strconv.FormatInt(v, 10), nil
		case uint64:
			return strconv.FormatUint(v, 10), nil
		}
	}
	return "", errConversion(v, "a string")
}

// textDomain is a text column of PostgreSQL or MySQL.
type textDomain struct {
	sqltype.Type
	// folding is nil where text is equal only if its bytes are.
	folding *folding
	// holds reports whether the column's character set has a character.
	holds func(rune) bool
	// maxBytes is where a type that counts bytes cuts text. Zero means that it counts characters.
	maxBytes int
	kind     keyKind
	trimmed  bool
	about    traits
}

func newTextDomain(t sqltype.Type, ranged bool) (*textDomain, error) {
	name := strings.ToLower(t.Name)
	d := &textDomain{Type: t, folding: foldingOf(t), holds: repertoireOf(t), kind: textKey, trimmed: t.Collation.PadSpace}
	d.about = traits{family: "text", ordered: t.Collation.Comparison == sqltype.Bytewise}
	switch {
	case name == `"char"`:
		return nil, errKeyType
	case t.Engine == sqltype.MySQL && slices.Contains([]string{"big5", "macce", "swe7"}, charsetOf(t)):
		return nil, errors.New("its character set confuses even ASCII characters: use utf8mb4")
	case name == "name":
		d.maxBytes = 63
	case t.Engine == sqltype.MySQL:
		d.followMySQL(name)
	}
	if d.folding == nil && ranged && !d.about.ordered {
		// Byte order would put Zoe before adam; this is nearer to what the bounds were meant to say.
		d.folding = lenientFolding
	}
	if d.folding != nil {
		d.kind, d.trimmed, d.about = textKey, true, traits{family: d.folding.name}
	} else if d.trimmed && ranged {
		d.about.family = "padded text"
	}
	return d, nil
}

func (d *textDomain) followMySQL(typeName string) {
	if strings.HasSuffix(typeName, "text") {
		d.maxBytes = d.Length
	}
	if d.trimmed {
		d.kind = paddedKey
	} else if strings.HasPrefix(typeName, "char") || d.Class == sqltype.Enum {
		// These drop trailing spaces that the collation then counts.
		d.trimmed, d.about.ordered = true, false
	}
	if charset := charsetOf(d.Type); !strings.HasPrefix(charset, "utf8") && charset != "ascii" {
		d.about.ordered = false
	}
}

func (d *textDomain) traits() traits { return d.about }

func (d *textDomain) stored(v driver.Value) (span, error) {
	text, err := spell(v, d.Engine, true)
	if err != nil {
		return span{}, err
	}
	// An engine either cuts overlong text or refuses it.
	if d.maxBytes == 0 && d.Length > 0 {
		end := 0
		for n := 0; n < d.Length && end < len(text); n++ {
			_, size := utf8.DecodeRuneInString(text[end:])
			end += size
		}
		text = text[:end]
	}
	return d.keyOf(text)
}

func (d *textDomain) compared(v driver.Value) (span, error) {
	text, err := spell(v, d.Engine, false)
	if err != nil {
		return span{}, err
	}
	return d.keyOf(text)
}

func (d *textDomain) written(text string) (key, error) { return point(d.keyOf(text)) }

func (d *textDomain) keyOf(text string) (span, error) {
	if !utf8.ValidString(text) {
		return span{}, errors.New("it is not valid UTF-8")
	}
	if d.maxBytes > 0 && len(text) > d.maxBytes {
		return span{}, fmt.Errorf("it is longer than the column's %d bytes", d.maxBytes)
	}
	for _, r := range text {
		if !d.holds(r) {
			return span{}, fmt.Errorf("%U is not known to be in character set %s: use utf8mb4", r, charsetOf(d.Type))
		}
	}
	if d.folding != nil {
		var err error
		if text, err = d.folding.apply(text); err != nil {
			return span{}, err
		}
	}
	if d.trimmed {
		text = strings.TrimRight(text, " ")
	}
	return exactly(key{kind: d.kind, text: text}), nil
}

// enumDomain keys an enum by its label, since adding a label may shift the positions.
type enumDomain struct {
	*textDomain
	labels []string
}

func newEnumDomain(t sqltype.Type, ranged bool) (domain, error) {
	if ranged {
		return nil, errors.New("the order of an enum changes with its definition: use list")
	}
	t.Length = 0
	text, err := newTextDomain(t, false)
	return enumDomain{text, strings.Split(strings.TrimSuffix(t.Labels, "\x00"), "\x00")}, err
}

// label replaces a number, which MySQL takes for a position.
func (d enumDomain) label(v driver.Value) driver.Value {
	if n, isInt := v.(int64); isInt && d.Engine == sqltype.MySQL && n >= 1 && n <= int64(len(d.labels)) {
		return d.labels[n-1]
	}
	return v
}

func (d enumDomain) stored(v driver.Value) (span, error) {
	v = d.label(v)
	text, isText := asText(v)
	text = strings.TrimRight(text, " ")
	caseBlind := strings.HasSuffix(collationOf(d.Type), "_ci")
	matches := func(label string) bool { return label == text || caseBlind && foldASCII(label) == foldASCII(text) }
	// For anything else MySQL may store a position, or the empty string.
	if d.Engine == sqltype.MySQL && (!isText || !slices.ContainsFunc(d.labels, matches)) {
		return span{}, errors.New("it is not one of the enum's labels")
	}
	return d.textDomain.stored(v)
}

func (d enumDomain) compared(v driver.Value) (span, error) {
	if text, isText := asText(v); isText && d.Engine == sqltype.MySQL && !slices.Contains(d.labels, text) &&
		numberSyntax.MatchString(strings.TrimSpace(text)) {
		return span{}, errors.New("an index lookup may take it for a position")
	}
	return d.textDomain.compared(d.label(v))
}

// bytesDomain is a binary column of PostgreSQL or MySQL.
type bytesDomain struct{ sqltype.Type }

func (bytesDomain) traits() traits { return traits{family: "bytes", ordered: true} }

func (d bytesDomain) read(v driver.Value, storing bool) (string, error) {
	if text, isString := v.(string); isString && d.Engine == sqltype.Postgres && strings.Contains(text, `\`) {
		return "", errors.New("a backslash is an escape in a literal but not in an argument: give a []byte")
	}
	return spell(v, d.Engine, storing)
}

func (d bytesDomain) stored(v driver.Value) (span, error) {
	data, err := d.read(v, true)
	if d.Length > 0 && len(data) > d.Length {
		data = data[:d.Length]
	}
	if strings.HasPrefix(strings.ToLower(d.Name), "binary") {
		data += strings.Repeat("\x00", max(d.Length-len(data), 0))
	}
	return exactly(key{kind: bytesKey, text: data}), err
}

func (d bytesDomain) compared(v driver.Value) (span, error) {
	data, err := d.read(v, false)
	return exactly(key{kind: bytesKey, text: data}), err
}

func (d bytesDomain) written(text string) (key, error) { return point(d.stored(writtenBytes(text))) }

// writtenBytes reads 0x and hex digits as those bytes, and other text as itself.
func writtenBytes(text string) []byte {
	if digits, prefixed := strings.CutPrefix(text, "0x"); prefixed {
		if data, err := hex.DecodeString(digits); err == nil {
			return data
		}
	}
	return []byte(text)
}

// uuidDomain is the uuid type of PostgreSQL or MariaDB.
type uuidDomain struct{ engine sqltype.Engine }

// MariaDB sorts a UUID by its groups in another order.
func (d uuidDomain) traits() traits {
	return traits{family: "uuid", ordered: d.engine == sqltype.Postgres}
}

func (d uuidDomain) stored(v driver.Value) (span, error) { return d.compared(v) }

func (d uuidDomain) compared(v driver.Value) (span, error) {
	text, _ := asText(v)
	if d.engine == sqltype.Postgres && strings.HasPrefix(text, "{") {
		text = strings.TrimSuffix(text[1:], "}")
	}
	id, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(id) != 16 || text[0] == '-' || text[len(text)-1] == '-' {
		return span{}, errors.New("it is not a UUID of 32 hex digits")
	}
	if d.engine == sqltype.MySQL && id[6] >= 0x80 && id[8] > 0 && id[8] <= 0x80 {
		return span{}, errors.New("some releases of MariaDB take a UUID of this version and variant for NULL")
	}
	return exactly(key{kind: textKey, text: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])}), nil
}

func (d uuidDomain) written(text string) (key, error) { return point(d.compared(text)) }
