package suites

import (
	"regexp"
	"strings"
	"testing"

	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

const chinookPlacement = "shardKey=Customer:CustomerId;Invoice:CustomerId;InvoiceLine:InvoiceId:mod;Album:AlbumId;Track:AlbumId;" +
	"PlaylistTrack:TrackId:range(1000,2500),replicated=Genre;MediaType;Employee,tableRouting=Artist:1;Playlist:2"

var (
	databaseCommand = regexp.MustCompile(`(?m)^(DROP DATABASE|CREATE DATABASE|USE|\\c) .*$`)

	stringOrName = regexp.MustCompile(`'[^']*'|\b(?:[A-Z][a-z]+)+\b`)
	wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
)

// chinookScript returns an engine's script, less the lines that create or switch database.
func chinookScript(t *testing.T, e testdb.Engine) string {
	t.Helper()
	name := map[testdb.Engine]string{testdb.Postgres: "PostgreSql", testdb.MySQL: "MySql", testdb.SQLite: "Sqlite"}[e]
	return databaseCommand.ReplaceAllString(readShared(t, "data/chinook/Chinook_"+name+".sql"), "")
}

// chinookParams switch on what the scripts and their foreign keys need.
var chinookParams = map[testdb.Engine]string{testdb.MySQL: "multiStatements=true", testdb.SQLite: "_foreign_keys=on"}

// chinookViolations each break a key that spans members.
var chinookViolations = []string{
	"DELETE FROM Artist WHERE ArtistId = 1",
	"DELETE FROM Track WHERE TrackId = 1",
	"UPDATE InvoiceLine SET InvoiceId = 9999 WHERE InvoiceLineId = 1",
	"INSERT INTO PlaylistTrack VALUES (1, 9999)",
	"INSERT INTO InvoiceLine VALUES (1, 2, 1, 1, 1)",
}

// spell rewrites names such as InvoiceLine as invoice_line for PostgreSQL, whose script names them so.
func spell(e testdb.Engine, text string) string {
	if e != testdb.Postgres {
		return text
	}
	return stringOrName.ReplaceAllStringFunc(text, func(token string) string {
		if token[0] == '\'' {
			return token
		}
		return strings.ToLower(wordBoundary.ReplaceAllString(token, "${1}_$2"))
	})
}

func TestChinook(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		p := difftest.Open(t, difftest.Setup{Members: difftest.Uniform(e, members), Options: spell(e, chinookPlacement), Params: chinookParams})
		for _, side := range []difftest.Side{p.Federation, p.Oracle.Side} {
			if _, err := side.Conn.ExecContext(t.Context(), chinookScript(t, e)); err != nil {
				t.Fatal(err)
			}
		}
		for _, text := range chinookViolations {
			p.Check(t, difftest.Case{SQL: spell(e, text), Expect: difftest.Failure})
		}
		if err := p.CompareTables(difftest.Tolerance{}); err != nil {
			t.Fatal(err)
		}
		for _, q := range chinookQueries {
			if q.engines != "" && !strings.Contains(q.engines, string(e)) {
				continue
			}
			c := difftest.Case{SQL: spell(e, q.text), Args: q.args}
			c.FloatDigits, c.Fold = floatDigits(e), q.picksText && e == testdb.MySQL
			if outcome, err := p.Compare(c); err != nil {
				t.Error(err)
			} else if len(outcome.Rows) == 0 {
				t.Errorf("%s\nreturns no rows, and so shows little", c.SQL)
			}
		}
	})
}
