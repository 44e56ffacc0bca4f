package grammar

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/internal/testdb"
)

// A server is a real engine, the last word on its own grammar.
type server struct {
	*testing.T
	db   *sql.DB
	mode syntax.Mode
}

func openServer(t *testing.T, engine testdb.Engine) *server {
	t.Helper()
	s := &server{T: t, db: testdb.New(t, engine).Open(t)}
	s.db.SetMaxOpenConns(1)
	switch engine {
	case testdb.MySQL:
		version := s.must("SELECT VERSION()")
		var major, minor, patch int
		if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil {
			t.Fatal(err)
		}
		s.mode = syntax.Mode{Engine: sqltype.MySQL, Version: major*10000 + minor*100 + patch, MariaDB: strings.Contains(version, "MariaDB")}
	case testdb.SQLite:
		s.mode = syntax.Mode{Engine: sqltype.SQLite}
	default:
		version, _ := strconv.Atoi(s.must("SHOW server_version_num"))
		s.mode = syntax.Mode{Engine: sqltype.Postgres, Version: version}
	}
	return s
}

// value returns the one value of a query, and false if the server rejects the query.
func (s *server) value(query string) (string, bool) {
	var v sql.NullString
	err := s.db.QueryRow(query).Scan(&v)
	if !v.Valid {
		v.String = "NULL"
	}
	return v.String, err == nil
}

func (s *server) must(query string) string {
	s.Helper()
	v, ok := s.value(query)
	if !ok {
		s.Fatalf("the server rejects %q", query)
	}
	return v
}

func (s *server) exec(statement string) {
	s.Helper()
	if _, err := s.db.Exec(statement); err != nil {
		s.Fatal(err)
	}
}

// parse returns the SELECT of a query that the server accepts, or nil after reporting that we do not.
func (s *server) parse(query string) (*syntax.Source, *syntax.Select) {
	s.Helper()
	source, tree, err := parse(s.mode, query)
	if err != nil {
		s.Errorf("%q: %v", query, err)
		return nil, nil
	}
	return source, tree.(*syntax.Query).Body.(*syntax.Select)
}

// bracketed returns n's text with parentheses around each operator and join.
func bracketed(source *syntax.Source, n syntax.Node) string {
	var b strings.Builder
	at := n.Pos().Start
	syntax.Children(n, func(child syntax.Node) {
		b.WriteString(source.Slice(syntax.Span{Start: at, End: child.Pos().Start}) + bracketed(source, child))
		at = child.Pos().End
	})
	b.WriteString(source.Slice(syntax.Span{Start: at, End: n.Pos().End}))
	switch n.(type) {
	case *syntax.Logic, *syntax.Binary, *syntax.Unary, *syntax.Between, *syntax.In, *syntax.Collate, *syntax.Join:
		return "(" + b.String() + ")"
	}
	return b.String()
}

// checkShapes requires that writing out the shape of our tree never changes the server's answer.
func (s *server) checkShapes(rounds int, query func() string) {
	s.Helper()
	accepted := 0
	for range rounds {
		text := query()
		want, ok := s.value(text)
		if !ok {
			continue
		}
		accepted++
		if source, block := s.parse(text); block != nil {
			explicit := bracketed(source, block)
			if got, ok := s.value(explicit); got != want || !ok {
				s.Errorf("%s gives %s, but\n%s gives %s", text, want, explicit, got)
			}
		}
	}
	if accepted <= rounds/10 {
		s.Errorf("the server accepted only %d of %d queries", accepted, rounds)
	}
}

func TestEngines_Precedence(t *testing.T) {
	check := func(s *server, dialect string) {
		rng := rand.New(rand.NewPCG(3, 4))
		s.checkShapes(3000, func() string {
			return "SELECT " + operatorSets[dialect].expression(rng, func() string { return strconv.Itoa(rng.IntN(4)) })
		})
	}
	t.Run("sqlite", func(t *testing.T) { check(openServer(t, testdb.SQLite), "sqlite") })
	t.Run("mysql", func(t *testing.T) {
		s := openServer(t, testdb.MySQL)
		check(s, "mysql")
		for _, sum := range []string{"INTERVAL 1 DAY + 20250101 = 20250102", "INTERVAL 1 DAY + 20250101 AND 1", "20250101 + INTERVAL 1 DAY + 100"} {
			s.checkShapes(1, func() string { return "SELECT " + sum })
		}
		s.exec("SET sql_mode = 'PIPES_AS_CONCAT'")
		s.mode.PipesAsConcat = true
		check(s, "mysql")
	})
}

func TestEngines_Joins(t *testing.T) {
	testdb.Each(t, func(t *testing.T, engine testdb.Engine) {
		s := openServer(t, engine)
		for i := range 4 {
			s.exec(fmt.Sprintf("CREATE TABLE t%d (k%[1]d INT)", i))
			s.exec(fmt.Sprintf("INSERT INTO t%d VALUES (%[1]d), (%d), (%[2]d)", i, i+1))
		}
		rng := rand.New(rand.NewPCG(5, 6))
		joins := []string{",", "JOIN", "JOIN", "CROSS JOIN", "LEFT JOIN", "RIGHT JOIN", "NATURAL JOIN"}
		s.checkShapes(1500, func() string {
			text := "SELECT count(*) FROM t0"
			for i := 1; i < 4; i++ {
				text += fmt.Sprintf(" %s t%d", joins[rng.IntN(len(joins))], i)
				for n := 0; rng.IntN(2+n) == 0 && n < i; n++ {
					text += fmt.Sprintf(" ON k%d = k%d", i-n, i-n-1)
				}
			}
			return text
		})
	})
}

func TestEngines_Strings(t *testing.T) {
	pieces := []string{"a", "é", "''", `"`, `\\`, `\'`, `\n`, `\Z`, `\%`, `\x41`, `\101`, `\u00e9`, `\0041`, "'\n'", "' '", "--", "/*", "?", ";"}
	check := func(s *server, prefixes ...string) {
		rng := rand.New(rand.NewPCG(7, 8))
		for range 500 {
			text := "SELECT " + prefixes[rng.IntN(len(prefixes))] + "'"
			for range rng.IntN(4) {
				text += pieces[rng.IntN(len(pieces))]
			}
			text += "'"
			if want, ok := s.value(text); !ok {
				continue
			} else if _, block := s.parse(text); block != nil {
				if got := block.Items[0].Expr.(*syntax.Literal).Value; got != want {
					s.Errorf("%s is read as %q, want %q", text, got, want)
				}
			}
		}
	}
	t.Run("pg", func(t *testing.T) {
		s := openServer(t, testdb.Postgres)
		check(s, "", "E", "U&")
		s.exec("SET standard_conforming_strings = off")
		s.mode.BackslashEscapes = true
		check(s, "")
	})
	t.Run("mysql", func(t *testing.T) {
		s := openServer(t, testdb.MySQL)
		check(s, "")
		s.exec("SET sql_mode = 'NO_BACKSLASH_ESCAPES'")
		s.mode.NoBackslashEscapes = true
		check(s, "")
	})
	t.Run("sqlite", func(t *testing.T) { check(openServer(t, testdb.SQLite), "") })
}

func TestEngines_VersionedComments(t *testing.T) {
	s := openServer(t, testdb.MySQL)
	own := strconv.Itoa(s.mode.Version)
	for _, marker := range []string{"!", "M!"} {
		for _, version := range []string{"", "40101", "50699", "50700", "99999", "100000", own, strconv.Itoa(s.mode.Version + 1), "999999"} {
			text := "SELECT 1 /*" + marker + version + " + 1 */"
			if source, block := s.parse(text); block != nil {
				if got, want := s.must(source.Slice(block.Span)), s.must(text); got != want {
					t.Errorf("%s is read as %q, but gives %s", text, source.Slice(block.Span), want)
				}
			}
		}
	}
}

// TestEngines_Keywords requires that each keyword which the server takes for a name is one to us.
func TestEngines_Keywords(t *testing.T) {
	keywords := map[testdb.Engine]string{
		testdb.Postgres: "SELECT string_agg(word, ' ') FROM pg_get_keywords()",
		testdb.MySQL:    "SELECT GROUP_CONCAT(word SEPARATOR ' ') FROM information_schema.keywords WHERE word REGEXP '^[A-Z]'",
	}
	for engine, list := range keywords {
		t.Run(string(engine), func(t *testing.T) {
			s, quote := openServer(t, engine), `"`
			if engine == testdb.MySQL {
				s.exec("SET group_concat_max_len = 100000")
				quote = "`"
			}
			for word := range strings.FieldsSeq(strings.ToLower(s.must(list))) {
				s.checkKeyword(word, quote+word+quote)
			}
		})
	}
}

func (s *server) checkKeyword(word, quoted string) {
	uses := map[string]func(*syntax.Select) bool{
		"SELECT " + word + " FROM (SELECT 7 AS " + quoted + ") t WHERE " + word + " = 7": func(b *syntax.Select) bool {
			_, ok := b.Items[0].Expr.(*syntax.Column)
			return ok
		},
		"SELECT 7 " + word: func(b *syntax.Select) bool { return b.Items[0].Alias.Name == word },
		"WITH " + quoted + " AS (SELECT 7 AS a) SELECT a FROM " + word: func(b *syntax.Select) bool {
			table, ok := b.From[0].(*syntax.TableName)
			return ok && table.Name.Last().Name == word
		},
		"SELECT " + quoted + ".a FROM (SELECT 7 AS a) " + word: func(b *syntax.Select) bool {
			return b.From[0].(*syntax.DerivedTable).Alias.Name.Name == word
		},
	}
	for text, isName := range uses {
		if v, _ := s.value(text); v != "7" {
			continue
		}
		if _, block := s.parse(text); block != nil && !isName(block) {
			s.Errorf("%s: %s is not read as a name", text, word)
		}
	}
}

// TestEngines_SystemViews reads the servers' own views, which are long, real and in the style that a catalog prints.
func TestEngines_SystemViews(t *testing.T) {
	for engine, query := range map[testdb.Engine]string{
		testdb.Postgres: "SELECT definition FROM pg_views",
		testdb.MySQL:    "SELECT view_definition FROM information_schema.views WHERE table_schema = 'sys'",
	} {
		t.Run(string(engine), func(t *testing.T) {
			s := openServer(t, engine)
			rows, err := s.db.Query(query)
			if err != nil {
				t.Fatal(err)
			}
			defer rows.Close()
			views := 0
			for ; rows.Next(); views++ {
				var text string
				if err := rows.Scan(&text); err != nil {
					t.Fatal(err)
				}
				if _, _, err := parse(s.mode, text); err != nil {
					t.Errorf("%s: %v", text, err)
				}
			}
			if rows.Err() != nil || views < 50 {
				t.Errorf("read %d views: %v", views, rows.Err())
			}
		})
	}
}
