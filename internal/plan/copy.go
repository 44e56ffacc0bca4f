package plan

import (
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// Copy is PostgreSQL's COPY … FROM STDIN.
type Copy struct {
	// Table and Columns are as the statement spells them. Columns may be empty.
	Table, Columns string
}

// ReadCopy returns nil for any other statement.
func (f *Federation) ReadCopy(sql string) (*Copy, error) {
	if start := strings.TrimSpace(sql); f.engine() != sqltype.Postgres || !strings.EqualFold(start[:min(4, len(start))], "COPY") {
		return nil, nil
	}
	src, err := syntax.Lex(syntax.Mode{Engine: sqltype.Postgres}, sql)
	if err != nil {
		return nil, nil //nolint:nilerr // the engine judges the text
	}
	words := make([]string, len(src.Tokens))
	for i, token := range src.Tokens {
		words[i] = strings.ToUpper(src.Slice(token.Span))
	}
	tree, _ := src.Parse()
	command, ok := tree.(*syntax.Command)
	from := slices.Index(words, "FROM")
	if !ok || len(command.Tables) == 0 || from < 0 || from+1 == len(words) || words[from+1] != "STDIN" {
		return nil, nil
	}
	if rest := words[from+2:]; slices.ContainsFunc(rest, func(word string) bool {
		return !slices.Contains([]string{";", "WITH", "(", ")", ",", "FORMAT", "TEXT", "FREEZE"}, word)
	}) {
		return nil, api.Unsupportedf("COPY with options or WHERE: leave them out, as pq.CopyIn does")
	}
	table := command.Tables[0].Span
	return &Copy{Table: src.Slice(table), Columns: strings.TrimSpace(src.Slice(syntax.Span{Start: table.End, End: src.Tokens[from].Start}))}, nil
}

// Insert is the start of a statement that stores rows as the COPY would.
func (c *Copy) Insert() string {
	return "INSERT INTO " + c.Table + " " + c.Columns + " OVERRIDING SYSTEM VALUE VALUES "
}

// Probe is a query that fails if the table or a column is missing.
func (c *Copy) Probe() string {
	columns := "*"
	if len(c.Columns) > 2 {
		columns = c.Columns[1 : len(c.Columns)-1]
	}
	return "SELECT " + columns + " FROM " + c.Table + " LIMIT 0"
}
