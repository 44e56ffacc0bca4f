package translate

import (
	"database/sql/driver"
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/federate/federate/internal/sqltype"
)

// uuidText allows only the two spellings that a filter looks for.
var uuidText = regexp.MustCompile(`^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12})$`)

func encodeText(t sqltype.Type, p plain) (driver.Value, error) {
	text, err := toText(t, p)
	if err != nil {
		return nil, err
	}
	length := utf8.RuneCountInString(text)
	switch {
	case !canStore(t, text):
		return nil, errAlphabet
	case t.Length > 0 && length > t.Length || capacity(t) > 0 && len(text) > capacity(t):
		return nil, errTooLong
	case t.Class == sqltype.UUID && !uuidText.MatchString(text),
		t.Class == sqltype.JSON && !json.Valid([]byte(text)),
		t.Class == sqltype.Enum && !strings.Contains("\x00"+t.Labels, "\x00"+text+"\x00"):
		return nil, errKind
	case t.Class == sqltype.UUID:
		return []byte(strings.ToLower(text)), nil
	case t.Class == sqltype.Text && t.Engine == sqltype.Postgres:
		if isFixed(t) {
			text += strings.Repeat(" ", max(0, t.Length-length))
		}
		return text, nil
	}
	return []byte(text), nil
}

// toText prints the numbers that SQLite keeps in columns without text affinity.
func toText(t sqltype.Type, p plain) (string, error) {
	switch v := p.(type) {
	case string:
		return v, nil
	case []byte:
		if t.Class == sqltype.JSON { // json.Marshal's bytes, bound as they were
			return string(v), nil
		}
	case int64, float64:
		d, err := toDecimal(v)
		if err != nil {
			return "", err
		}
		return d.Text('f'), nil
	}
	return "", errKind
}

// canStore reports whether the character set of a server's type has every character of text.
func canStore(t sqltype.Type, text string) bool {
	if !utf8.ValidString(text) {
		return false
	}
	if t.Engine != sqltype.MySQL {
		return !strings.Contains(text, "\x00")
	}
	lacks := func(r rune) bool { return r > unicode.MaxASCII }
	switch t.Collation.Charset {
	case "", "utf8mb4", "utf16", "utf16le", "utf32":
		return true
	case "utf8", "utf8mb3", "ucs2":
		lacks = func(r rune) bool { return r > 0xFFFF }
	case "latin1":
		lacks = func(r rune) bool {
			_, ok := charmap.Windows1252.EncodeRune(r)
			return !ok
		}
	}
	return !strings.ContainsFunc(text, lacks)
}

func encodeBytes(t sqltype.Type, p plain) (driver.Value, error) {
	b, ok := p.([]byte)
	switch {
	case !ok || isFixed(t) && len(b) < t.Length:
		return nil, errKind
	case t.Length > 0 && len(b) > t.Length || capacity(t) > 0 && len(b) > capacity(t):
		return nil, errTooLong
	}
	return b, nil
}
