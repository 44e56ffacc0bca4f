package sqltype

import (
	"strings"
	"testing"
)

var declarations = map[Engine]map[string]Type{
	Postgres: {
		"smallint":                    {Class: Int, Bits: 16},
		"numeric":                     {Class: Decimal},
		"NUMERIC(12, 2)":              {Class: Decimal, Precision: 12, Scale: 2},
		"float(24)":                   {Class: Float32},
		"character varying(7)":        {Class: Text, Length: 7},
		"character(3)":                {Class: Text, Length: 3, Collation: Collation{PadSpace: true}},
		"timestamp(3) with time zone": {Class: Instant, Scale: 3},
		"timestamp without time zone": {Class: Timestamp, Scale: 6},
		"time with time zone":         {},
		`"char"`:                      {},
		"integer[]":                   {Class: Array},
	},
	MySQL: {
		"mediumint(8) unsigned zerofill": {Class: Int, Bits: 24, Unsigned: true},
		"decimal":                        {Class: Decimal, Precision: 10},
		"float(30,2)":                    {Class: Float32},
		"varbinary(4)":                   {Class: Bytes, Length: 4},
		"datetime(6)":                    {Class: Timestamp, Scale: 6},
		`enum('A''b','','c) \\\n')`:      {Class: Enum, Labels: "A'b\x00\x00c) \\\n\x00"},
		"set('a')":                       {},
		"year":                           {},
	},
	SQLite: {
		"":               {Class: Any},
		"FLOATING POINT": {Class: Int, Affinity: IntegerAffinity, Bits: 64},
		"nvarchar(9)":    {Class: Text, Affinity: TextAffinity},
		"blob":           {Class: Bytes},
		"double":         {Class: Float64, Affinity: RealAffinity},
		"decimal(8,2)":   {Class: Decimal, Affinity: NumericAffinity},
		"DATETIME":       {Class: Timestamp, Affinity: NumericAffinity},
		"string":         {Class: Any, Affinity: NumericAffinity},
	},
}

func TestDeclared(t *testing.T) {
	for engine, types := range declarations {
		for name, want := range types {
			want.Engine, want.Name = engine, name
			if got := Declared(engine, name); got != want {
				t.Errorf("%s %s: got %+v, want %+v", engine, name, got, want)
			}
		}
	}
}

func FuzzDeclared(f *testing.F) {
	for _, types := range declarations {
		for name := range types {
			f.Add(name)
		}
	}
	f.Fuzz(func(t *testing.T, name string) {
		for engine := range declarations {
			if got := Declared(engine, name); got.Name != name || got.Class == Int && got.Bits == 0 || got.Class == Enum && !strings.Contains(strings.ToLower(name), "enum") {
				t.Errorf("%s: got %+v", engine, got)
			}
		}
	})
}
