package syntax

import "strings"

// setting reads a statement that changes the session, or returns nil.
func (p *parser) setting() Statement {
	start := p.start()
	s := &Setting{Verb: p.key}
	switch {
	case p.mysql && p.key == "SET" && p.peek(1) == "STATEMENT" && p.peek(2) != "=":
		// MariaDB's SET STATEMENT … FOR runs a statement and leaves the session alone.
		p.skipRest()
		return &Command{Span: p.from(start), Verb: "SET", Subject: "STATEMENT"}
	case p.mysql && p.accept("SET"):
		p.mysqlSet(s)
	case p.mysql && p.accept("USE"):
		p.ident()
		s.Names = []string{"database"}
	case p.postgres && p.accept("DISCARD"):
		s.Names = []string{lowerASCII(p.expectAny("ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"))}
		if s.Names[0] == "temporary" {
			s.Names[0] = "temp"
		}
	case p.postgres && p.acceptAny("SET", "RESET") != "":
		p.postgresSet(s)
	default:
		return nil
	}
	s.Span = p.from(start)
	return s
}

// postgresSettings gives the names of the settings that have a syntax of their own.
var postgresSettings = [...]struct{ phrase, name string }{
	{"TIME ZONE", "timezone"},
	{"SESSION AUTHORIZATION", "session_authorization"},
	{"TRANSACTION ISOLATION LEVEL", "transaction_isolation"},
	{"XML OPTION", "xmloption"},
	{"NAMES", "client_encoding"},
	{"SCHEMA", "search_path"},
	{"ALL", "all"},
}

func (p *parser) postgresSet(s *Setting) {
	if next := p.peek(1); next != "AUTHORIZATION" && next != "CHARACTERISTICS" && next != "." {
		s.Local = p.acceptAny("SESSION", "LOCAL") == "LOCAL"
	}
	if p.acceptPhrase("SESSION CHARACTERISTICS AS TRANSACTION") {
		for _, name := range p.txModes(&TxControl{}) {
			s.Names = append(s.Names, "default_"+name)
		}
		return
	}
	defer p.skipRest()
	for _, special := range postgresSettings {
		if p.peek(1) != "." && p.acceptPhrase(special.phrase) {
			s.Names = []string{special.name}
			return
		}
	}
	s.Names = []string{dotted(p.name())}
	s.Local = s.Local || s.Names[0] == "constraints"
}

// dotted returns a setting's name in lower case.
func dotted(name Name) string {
	parts := make([]string, len(name.Parts))
	for i, part := range name.Parts {
		parts[i] = lowerASCII(part.Name)
	}
	return strings.Join(parts, ".")
}

// mysqlScopes tells, for each scope, whether it outlives the session.
var mysqlScopes = map[string]bool{"SESSION": false, "LOCAL": false, "GLOBAL": true, "PERSIST": true, "PERSIST_ONLY": true}

func (p *parser) mysqlSet(s *Setting) {
	if what := p.acceptAny("PASSWORD", "DEFAULT ROLE", "RESOURCE GROUP", "ROLE"); what != "" {
		s.Names, s.Values = []string{lowerASCII(what)}, []Expr{nil}
		s.Global = what == "PASSWORD" || what == "DEFAULT ROLE"
		p.skipRest()
		return
	}
	for more := true; more; more = p.accept(",") {
		if global, ok := mysqlScopes[p.key]; ok {
			s.Global = s.Global || global
			p.next()
		}
		var value Expr
		switch p.acceptAny("TRANSACTION", "NAMES", "CHARACTER SET", "CHAR SET", "CHARSET") {
		case "TRANSACTION":
			s.Names = append(s.Names, p.txModes(&TxControl{})...)
			s.Values = append(s.Values, make([]Expr, len(s.Names)-len(s.Values))...)
			return
		case "":
			s.Names = append(s.Names, p.mysqlSettingName(s))
			p.expectAny("=", ":=")
			value = p.mysqlSettingValue()
		default:
			s.Names = append(s.Names, "names")
			if p.label(); p.accept("COLLATE") {
				p.label()
			}
		}
		s.Values = append(s.Values, value)
	}
}

func (p *parser) mysqlSettingName(s *Setting) string {
	var name string
	if p.kind != VariableName {
		name = dotted(p.name())
	} else {
		v := p.variable()
		if name = lowerASCII(v.Name); !v.System {
			return "@" + name
		}
		scope, rest, qualified := strings.Cut(name, ".")
		if global, ok := mysqlScopes[upperASCII(scope)]; ok && qualified {
			name, s.Global = rest, s.Global || global
		}
	}
	if name == "tx_isolation" || name == "tx_read_only" {
		return "transaction" + name[len("tx"):]
	}
	return name
}

// mysqlSettingValue returns nil for a bare word, which names a value and not a column.
func (p *parser) mysqlSettingValue() Expr {
	alone := p.kindAt(p.i+1) == 0 || p.peek(1) == ","
	constant := p.key == "NULL" || p.key == "TRUE" || p.key == "FALSE" || p.roles[p.key]&niladic != 0
	if alone && (p.kind == Word && !constant || p.kind == QuotedName) {
		p.next()
		return nil
	}
	return p.expr()
}

var (
	// tablePragmas ask about the table or index in their argument.
	tablePragmas = words(`table_info table_xinfo table_list index_info index_xinfo index_list foreign_key_list
		foreign_key_check integrity_check quick_check`)
	// actionPragmas take an argument but set nothing.
	actionPragmas = words("wal_checkpoint incremental_vacuum optimize")
	// filePragmas set a value in the database file.
	filePragmas = words("user_version application_id schema_version")
)

func (p *parser) pragma() Statement {
	start := p.start()
	p.next()
	name := p.name()
	subject := lowerASCII(name.Last().Name)
	c := &Command{Verb: "PRAGMA", Subject: subject}
	opener := p.acceptAny("=", "==", "(")
	if opener != "" {
		if p.acceptAny("-", "+") != "" || p.kind == Number {
			p.expectKind(Number, "a number")
		} else if value := p.label(); tablePragmas[subject] {
			schema := name.Parts[: len(name.Parts)-1 : len(name.Parts)-1]
			c.Tables = []Name{{value.Span, append(schema, value)}}
		}
	}
	if opener == "(" {
		p.expect(")")
	}
	c.Span = p.from(start)
	if opener == "" || tablePragmas[subject] || actionPragmas[subject] {
		return c
	}
	return &Setting{Span: c.Span, Verb: "PRAGMA", Names: []string{subject}, Global: filePragmas[subject]}
}
