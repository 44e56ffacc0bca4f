package translate_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/translate"
)

func show(v driver.Value) string {
	if b, ok := v.([]byte); ok {
		return fmt.Sprintf("[]byte %q", b)
	}
	return fmt.Sprintf("%T %v", v, v)
}

func TestConvertedValuesAreThoseThatHomeHolds(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		for i, c := range p.other.columns {
			convert, err := translate.Converter(c.Type, p.columns[c.Name].Logical)
			check(t, err)
			want := p.home.carried(t, p.home.columns[i])
			for id, v := range p.other.carried(t, c) {
				if got, err := convert(v); err != nil || show(got) != show(want[id]) {
					t.Errorf("%s: %s became %s, error %v; want %s", c.Name, show(v), show(got), err, show(want[id]))
					break
				}
			}
		}
	})
}

// declared reads "p:integer", "m:int" or "s:INTEGER".
func declared(text string) sqltype.Type {
	engines := map[byte]sqltype.Engine{'p': sqltype.Postgres, 'm': sqltype.MySQL, 's': sqltype.SQLite}
	return sqltype.Declared(engines[text[0]], text[2:])
}

func TestConverterAtTheEdges(t *testing.T) {
	const loss = "loss"
	for _, c := range []struct {
		from, to string
		value    driver.Value
		want     string
	}{
		{"s:INTEGER", "p:integer", int64(1 << 31), loss},
		{"s:INTEGER", "p:integer", 1.5, loss},
		{"s:INTEGER", "p:integer", "seven", loss},
		{"s:INTEGER", "m:int unsigned", int64(-1), loss},
		{"s:INTEGER", "m:int unsigned", int64(1<<32 - 1), "int64 4294967295"},
		{"s:BOOLEAN", "p:boolean", int64(2), loss},
		{"s:BOOLEAN", "p:boolean", int64(-1), loss},
		{"s:DECIMAL(5,2)", "p:numeric(5,2)", 1.234, loss},
		{"s:DECIMAL(5,2)", "p:numeric(5,2)", 1000.0, loss},
		{"s:DECIMAL(5,2)", "p:numeric(5,2)", -1e-17, `[]byte "0.00"`},
		{"s:DECIMAL(5,2)", "p:numeric(5,2)", "NaN", loss},
		{"s:DECIMAL", "p:numeric", 0.1, `[]byte "0.1"`},
		{"s:DATETIME", "p:timestamp", "yesterday", loss},
		{"s:DATETIME", "p:timestamp", "2023-02-30 00:00:00", loss},
		{"s:DATETIME", "p:timestamp", 2460000.5, loss},
		{"s:DATETIME", "m:datetime", "2024-01-01 00:00:00.5", loss},
		{"s:DATE", "p:date", "2024-01-01 00:00:01", loss},
		{"s:TEXT", "p:text", "a\x00b", loss},
		{"s:TEXT", "p:text", "\xff", loss},
		{"s:TEXT", "p:varchar(2)", "abc", loss},
		{"s:", "p:text", int64(12), "string 12"},
		{"s:JSON", "p:jsonb", "{", loss},
		{"s:TIME", "m:time(3)", "10:00:00.25", `[]byte "10:00:00.250"`},
		{"m:bigint unsigned", "p:numeric(20,0)", []byte("18446744073709551615"), `[]byte "18446744073709551615"`},
		{"m:bigint unsigned", "s:BIGINT", []byte("18446744073709551615"), loss},
		{"p:numeric(20,0)", "m:bigint unsigned", []byte("18446744073709551615"), `[]byte "18446744073709551615"`},
		{"m:float", "p:real", float64(float32(1.1)), "float64 1.1"},
		{"m:float", "s:REAL", float64(float32(1.1)), "float64 1.1"},
		{"m:datetime", "p:timestamp", []byte("0000-00-00 00:00:00"), loss},
		{"m:time", "p:time", []byte("25:00:00"), loss},
		{"m:bit(9)", "p:smallint", int64(300), "int64 300"},
		{"p:numeric", "s:DECIMAL", []byte("0.12345678901234567890"), loss},
		{"p:numeric", "s:DECIMAL", []byte("2.00"), "int64 2"},
		{"p:numeric", "m:decimal(65,30)", []byte("NaN"), loss},
		{"p:double precision", "m:double", math.Inf(1), loss},
		{"p:double precision", "s:REAL", math.NaN(), loss},
		{"p:timestamp", "s:DATETIME", []byte("infinity"), loss},
		{"p:timestamptz", "s:DATETIME", time.Date(2024, 1, 1, 2, 0, 0, 0, time.FixedZone("", 3600)), "string 2024-01-01 01:00:00+00:00"},
		{"p:text", "m:enum('a','b')", "c", loss},
		{"p:numeric(5,1)", "p:numeric(6,2)", []byte("1.5"), `[]byte "1.50"`},
		{"p:character(3)", "p:text", "a  ", "string a"},
	} {
		convert, err := translate.Converter(declared(c.from), declared(c.to))
		check(t, err)
		v, err := convert(c.value)
		got := show(v)
		if lossError := new(translate.LossError); errors.As(err, &lossError) {
			got = loss
		}
		if got != c.want {
			t.Errorf("%s from %s to %s: got %s, want %s", show(c.value), c.from, c.to, got, c.want)
		}
	}
}

func TestUnify(t *testing.T) {
	for _, c := range []struct{ home, types, want string }{
		{"p", "p:integer;p:bigint", "bigint"},
		{"p", "p:integer;s:INTEGER;m:int(11)", "integer"},
		{"p", "p:integer;s:BIGINT", "bigint"},
		{"p", "p:integer;m:int unsigned", "bigint"},
		{"p", "s:INTEGER", "bigint"},
		{"p", "s:INT4", "integer"},
		{"p", "m:bigint unsigned", "numeric(20,0)"},
		{"p", "m:tinyint(1);s:BOOLEAN", "boolean"},
		{"p", "p:numeric(12,2);p:numeric(8,4)", "numeric(14,4)"},
		{"p", "p:character varying(5);p:character varying(9)", "character varying(9)"},
		{"p", "p:character varying(5);p:text", "text"},
		{"p", "p:character(5);p:character varying(9)", "character varying(9)"},
		{"p", "s:DECIMAL(12,2)", "numeric(12,2)"},
		{"p", "s:DATETIME", "timestamp without time zone"},
		{"p", "p:uuid;m:char(36);s:TEXT", "uuid"},
		{"p", "m:enum('a','b')", "text"},
		{"p", "p:real;p:double precision", "double precision"},
		{"p", "p:integer;p:text", "drift at 1"},
		{"p", "p:integer;p:bigint;s:TEXT", "drift at 2"},
		{"p", "p:date;p:timestamp", "drift at 1"},
		{"p", "p:bigint;m:double", "drift at 1"},
		{"p", "p:json;p:jsonb", "drift at 1"},
		{"m", "m:datetime;p:timestamp", "datetime"},
		{"m", "m:datetime;m:datetime(3)", "datetime(3)"},
		{"m", "m:bigint;m:bigint unsigned", "decimal(20,0)"},
		{"m", "m:text;m:mediumtext", "longtext"},
		{"m", "m:enum('a');m:enum('a','b')", "enum('a','b')"},
		{"m", "m:enum('a','b');m:enum('b','a')", "drift at 1"},
		{"m", "p:boolean", "tinyint(1)"},
		{"m", "p:integer[]", "longtext"},
		{"s", "p:timestamptz;m:datetime", "DATETIME"},
		{"s", "s:INT;s:BIGINT;p:smallint", "INT"},
		{"s", "s:INT;s:TEXT", "drift at 1"},
		{"s", "s:INT;p:text", "drift at 1"},
	} {
		var types []sqltype.Type
		for text := range strings.SplitSeq(c.types, ";") {
			types = append(types, declared(text))
		}
		logical, err := translate.Unify(declared(c.home+":").Engine, sqltype.Collation{}, types)
		got := logical.Name
		if drift := new(translate.DriftError); errors.As(err, &drift) {
			got = fmt.Sprint("drift at ", drift.Index)
		}
		if got != c.want {
			t.Errorf("%s at home %s: got %s, want %s", c.types, c.home, got, c.want)
		}
	}
}
