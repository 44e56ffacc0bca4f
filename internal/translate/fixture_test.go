package translate_test

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/catalog"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/internal/translate"
)

// sample is a column that every engine declares in its own way and fills from the same literals.
type sample struct {
	name                    string
	postgres, mysql, sqlite string
	// values holds literals. In "a|b", b is another form that a SQLite member stores under a server's dialect.
	values []string
	// near holds more constants to compare with.
	near []string
}

var (
	texts = []string{
		"''", "'a'", "'A'", "'a '", "'á'", "'b'", "'B'", "'ab'", "'Ab'", "'a\t'", "'a_b'", "'a%'", "'a*'", "'a[b'", "'a!'",
		"'ss'", "'ß'", "'s'", "'10'", "'9'", "' a'", "'z😀'", "'z😁'", "'o''x'", "'K'", "'\u212a'",
	}
	nearTexts = []string{"'c'", "'AB'", "'a  '", "'k'", "10", "0"}
	moments   = []string{
		"'2024-01-01 00:00:00'|'2024-01-01'", "'2024-01-01 10:00:00'|'2024-01-01T10:00:00Z'", "'2024-01-01 10:00:01'",
		"'2024-01-01 23:30:00'|'2024-01-02 01:30:00+02:00'", "'2024-01-02 00:30:00'|'2024-01-01 19:30-05:00'",
		"'2024-02-29 12:00:00'|1709208000", "'2024-03-01 12:00:00'|1709294400000", "'1969-12-31 23:59:59'",
	}
	nearMoments = []string{
		"'2024-01-01'", "'2024-01-02'", "'2024-01-01 10:00'", "'2024-01-01T10:00:00'", "'2024-01-01 10:00:00.5'", "'2025'",
		"'2024-01-01 10:00:00+02:00'", "'2024-01-01 10:00:00.0000004'", "DATE '2024-01-02'", "TIMESTAMP '2024-01-01 10:00:00'", "20240101",
	}
	samples = []sample{
		{"i", "integer", "int", "INTEGER", []string{"0", "1", "2", "-1", "7", "2147483647", "-2147483648"},
			[]string{"1.5", "-0.5", "0.001", "7.0", "'7'", "'7x'", "1e0", "99999999999999999999", "TRUE"}},
		{"big", "bigint", "bigint", "BIGINT", []string{"0", "7", "9007199254740992", "9007199254740993", "9223372036854775807"},
			[]string{"9007199254740993.0", "9007199254740992e0", "'9007199254740993'", "9223372036854775808"}},
		{"money", "numeric(12,2)", "decimal(12,2)", "DECIMAL(12,2)", []string{"0", "0.30|0.1+0.2", "0.10|1000.10-1000", "-0.01", "2", "19.99", "9999999999.99"},
			[]string{"0.3", "0.295", "0.305", "-0.005", "'19.99'", "1999e-2", "0.30000000000000004", "0.1000000000000000000001"}},
		{"f", "double precision", "double", "REAL", []string{"0", "0.1", "-2.5", "3", "1e300", "0.30000000000000004"}, []string{"0.3", "'0.1'", "1e-1"}},
		{"flag", "boolean", "boolean", "BOOLEAN", []string{"TRUE", "FALSE"}, []string{"1", "0", "2", "'t'", "'1'"}},
		{"s", "varchar(20)", "varchar(20)", "VARCHAR(20)", texts, nearTexts},
		{"bin", `text COLLATE "C"`, "text COLLATE utf8mb4_bin", "TEXT COLLATE NOCASE", texts, nearTexts},
		{"pad", "char(4)", "varchar(4) CHARACTER SET latin1", "VARCHAR(4) COLLATE RTRIM", []string{"''", "'a'", "'A'", "'á'", "'ab'", "'a\t'"}, []string{"'a '", "'z😀'"}},
		{"d", "date", "date", "DATE", []string{"'2024-01-01'", "'2024-01-02'|'2024-01-02 00:00:00+00:00'", "'1999-12-31'"}, nearMoments},
		{"ts", "timestamp(0)", "datetime", "DATETIME", moments, nearMoments},
		{"fine", "timestamp", "datetime(6)", "TIMESTAMP", append([]string{
			"'2024-01-01 10:00:00.5'|'2024-01-01 11:00:00.500+01:00'", "'2024-01-01 10:00:00.000001'|'2024-01-01 10:00:00.0000005'",
			"'2024-01-01 10:00:00.999999'",
		}, moments...), nearMoments},
		{"u", "uuid", "char(36)", "TEXT", []string{"'0e0a4f5c-7b1d-4c2e-9f3a-aaaaaaaaaaaa'", "'ffffffff-0000-4000-8000-00000000000b'"},
			[]string{"'0E0A4F5C-7B1D-4C2E-9F3A-AAAAAAAAAAAA'"}},
	}
)

// server is one database that holds the table t of samples.
type server struct {
	member.Conn
	dialect dialect.Dialect
	columns []catalog.Column
}

func connect(t *testing.T, e testdb.Engine) *server {
	t.Helper()
	u, err := member.ParseURL(testdb.New(t, e).URL)
	check(t, err)
	connector, err := member.NewConnector(u, member.Options{})
	check(t, err)
	conn, err := connector.Connect(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(conn.Close(), connector.Close())) })
	return &server{Conn: conn, dialect: connector.Dialect()}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fill gives each server the same rows.
func (s *server) fill(t *testing.T, otherForms bool) {
	t.Helper()
	definitions := []string{"id integer primary key"}
	for _, c := range samples {
		declared := map[sqltype.Engine]string{sqltype.Postgres: c.postgres, sqltype.MySQL: c.mysql, sqltype.SQLite: c.sqlite}
		definitions = append(definitions, c.name+" "+declared[s.dialect.Engine()])
	}
	r := rand.New(rand.NewPCG(1, 1))
	rows := make([]string, 90)
	for id := range rows {
		row := []string{fmt.Sprint(id)}
		for _, c := range samples {
			n := r.IntN(len(c.values) + 1)
			if id <= len(c.values) {
				n = id
			}
			forms := strings.Split(append(slices.Clone(c.values), "NULL")[n], "|")
			if otherForms {
				forms = forms[len(forms)-1:]
			}
			row = append(row, forms[0])
		}
		rows[id] = "(" + strings.Join(row, ", ") + ")"
	}
	for _, sql := range []string{"CREATE TABLE t (" + strings.Join(definitions, ", ") + ")", "INSERT INTO t VALUES " + strings.Join(rows, ", ")} {
		_, err := s.Exec(t.Context(), dialect.Statement{SQL: sql})
		check(t, err)
	}
	schema, err := s.Schema(t.Context())
	check(t, err)
	s.columns = schema.Tables[0].Columns
}

// column returns the first value of each row.
func (s *server) column(t *testing.T, st dialect.Statement) ([]driver.Value, error) {
	rows, err := s.Query(t.Context(), st)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []driver.Value
	for row := make([]driver.Value, rows.Width()); ; values = append(values, row[0]) {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		if b, ok := row[0].([]byte); ok {
			row[0] = bytes.Clone(b)
		}
	}
}

func (s *server) carried(t *testing.T, c catalog.Column) []driver.Value {
	t.Helper()
	values, err := s.column(t, dialect.Statement{SQL: "SELECT " + s.dialect.Carry(c.Name, c.Type) + " FROM t ORDER BY id"})
	check(t, err)
	return values
}

// pair is a home database, which serves as the oracle, and a member of another engine with the same rows.
type pair struct {
	home, other *server
	columns     map[string]translate.Column
}

func eachPair(t *testing.T, f func(*testing.T, pair)) {
	for _, home := range testdb.Engines {
		for _, other := range testdb.Engines {
			if home == other {
				continue
			}
			t.Run(fmt.Sprintf("%s over %s", home, other), func(t *testing.T) {
				p := pair{connect(t, home), connect(t, other), map[string]translate.Column{}}
				p.home.fill(t, false)
				p.other.fill(t, other == testdb.SQLite)
				for i, c := range p.other.columns {
					own := p.home.columns[i].Type
					logical, err := translate.Unify(own.Engine, own.Collation, []sqltype.Type{own, c.Type})
					check(t, err)
					if logical.Class != own.Class || logical.Collation != own.Collation {
						t.Fatalf("%s: got the logical type %+v, want one that compares as %+v", c.Name, logical, own)
					}
					p.columns[c.Name] = translate.Column{SQL: c.Name, Logical: logical, Actual: c.Type}
				}
				f(t, p)
			})
		}
	}
}
