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

// spanningParent matches the tables whose children lie on other members under chinookPlacement.
const spanningParent = `REFERENCES \W?(?i:Artist|Invoice|Track|Playlist)\b`

var (
	comment          = regexp.MustCompile(`(?ms)^/\*.*?\*/`)
	databaseCommand  = regexp.MustCompile(`^(DROP DATABASE|CREATE DATABASE|USE|\\c) `)
	addedSpanningKey = regexp.MustCompile(`(?s)^ALTER TABLE.*` + spanningParent)
	innerSpanningKey = regexp.MustCompile(`,\s*FOREIGN KEY \S+ ` + spanningParent + `[^,]*ON UPDATE NO ACTION`)

	stringOrName = regexp.MustCompile(`'[^']*'|\b(?:[A-Z][a-z]+)+\b`)
	wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
)

// chinookScript returns the statements of an engine's script,
// less those that create or switch database and the foreign keys that span members.
func chinookScript(t *testing.T, e testdb.Engine) (statements []string) {
	t.Helper()
	name := map[testdb.Engine]string{testdb.Postgres: "PostgreSql", testdb.MySQL: "MySql", testdb.SQLite: "Sqlite"}[e]
	script := comment.ReplaceAllString(readShared(t, "data/chinook/Chinook_"+name+".sql"), "")
	for text := range strings.SplitSeq(script, ";\n") {
		text = strings.TrimSpace(text)
		if text != "" && !databaseCommand.MatchString(text) && !addedSpanningKey.MatchString(text) {
			statements = append(statements, innerSpanningKey.ReplaceAllString(text, ""))
		}
	}
	return statements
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
		script := chinookScript(t, e)
		p := difftest.Open(t, difftest.Setup{Members: difftest.Uniform(e, members), Options: spell(e, chinookPlacement)})
		for _, text := range script {
			p.Exec(t, text)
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
