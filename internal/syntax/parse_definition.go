package syntax

func (p *parser) definition() Statement {
	start := p.start()
	d := &Definition{Verb: p.take()}
	switch d.Verb {
	case "TRUNCATE":
		d.Object = "TABLE"
		p.accept("TABLE")
		d.Names = list(p, func() Name { return p.relation().Name })
	case "GRANT", "REVOKE":
		p.grant(d)
	case "COMMENT":
		p.expect("ON")
		p.comment(d)
	case "RENAME":
		p.rename(d)
	default:
		p.objectModifiers(d)
		d.Object = p.objectKind()
		p.object(d)
	}
	for !p.done() {
		d.Cascade = d.Cascade || p.key == "CASCADE" && d.Verb != "CREATE"
		p.skip()
	}
	d.Span = p.from(start)
	return d
}

var ignoredModifiers = words(`GLOBAL LOCAL UNLOGGED VIRTUAL RECURSIVE CONSTRAINT ONLINE OFFLINE IGNORE TRUSTED PROCEDURAL
	FULLTEXT SPATIAL VECTOR`)

// objectModifiers reads the words between the verb and the kind of object.
func (p *parser) objectModifiers(d *Definition) {
	for {
		switch {
		case p.acceptPhrase("OR REPLACE"):
			d.OrReplace = true
		case p.acceptAny("TEMPORARY", "TEMP") != "":
			d.Temporary = true
		case p.accept("UNIQUE"):
			d.Unique = true
		case p.acceptAny("ALGORITHM =", "SQL SECURITY") != "", ignoredModifiers[p.key],
			p.key == "AGGREGATE" && p.mysql, p.key == "DEFAULT" && p.peek(1) == "CONVERSION":
			p.next()
		case p.key == "DEFINER" && p.peek(1) == "=":
			p.seek(p.pastDefiner(p.i))
		default:
			return
		}
	}
}

func (p *parser) objectKind() string {
	kind := p.acceptAny("MATERIALIZED VIEW", "FOREIGN TABLE", "FOREIGN DATA WRAPPER", "FOREIGN SERVER", "EVENT TRIGGER",
		"ACCESS METHOD", "OPERATOR CLASS", "OPERATOR FAMILY", "USER MAPPING", "DEFAULT PRIVILEGES", "LARGE OBJECT",
		"TEXT SEARCH CONFIGURATION", "TEXT SEARCH DICTIONARY", "TEXT SEARCH PARSER", "TEXT SEARCH TEMPLATE",
		"LOGFILE GROUP", "RESOURCE GROUP")
	switch {
	case kind != "":
		return kind
	case p.kind != Word || p.key == "":
		p.expected("a kind of object, such as TABLE")
	case p.accept("TABLES"):
		return "TABLE"
	}
	return p.take()
}

var (
	tableKinds = wordSet{"TABLE": true, "FOREIGN TABLE": true}
	viewKinds  = wordSet{"VIEW": true, "MATERIALIZED VIEW": true}
	// serverKinds are the objects that PostgreSQL changes outside transactions.
	serverKinds = words("DATABASE TABLESPACE SUBSCRIPTION SYSTEM")
	// attachedKinds are the objects that belong to a table.
	attachedKinds = words("INDEX TRIGGER POLICY RULE CONSTRAINT")
	// namelessKinds have no name after them.
	namelessKinds = wordSet{"SYSTEM": true, "OWNED": true, "DEFAULT PRIVILEGES": true, "USER MAPPING": true, "TRANSFORM": true}
)

func (p *parser) ifExists() bool { return p.acceptAny("IF EXISTS", "IF NOT EXISTS") != "" }

// object reads what follows the kind in CREATE, ALTER and DROP.
func (p *parser) object(d *Definition) {
	d.NoTransaction = p.postgres && (p.accept("CONCURRENTLY") || serverKinds[d.Object])
	d.IfExists = p.ifExists()
	table, view := tableKinds[d.Object], viewKinds[d.Object]
	switch {
	case d.Verb == "CREATE" && d.Object == "INDEX":
		p.createIndex(d)
	case d.Verb == "DROP" && (table || view):
		d.Names = list(p, p.name)
	case d.Verb == "ALTER" && p.postgres && p.key == "ALL": // ALL IN TABLESPACE
	case table || view:
		d.Names = []Name{p.relation().Name}
		if d.Verb == "ALTER" && (table || !p.mysql) {
			p.alterTable(d)
		} else {
			p.createTable(d)
		}
	case !namelessKinds[d.Object]:
		p.objectNames(d)
		p.owningTable(d)
	}
}

// objectNames reads the names of objects other than tables and views, with the signatures of functions.
func (p *parser) objectNames(d *Definition) {
	for p.atName() {
		d.Names = append(d.Names, p.objectName())
		if p.key == "(" || p.kind == VariableName {
			p.skip()
		}
		if !p.accept(",") {
			return
		}
	}
}

// objectName reads a dotted name that may end in something else, as an operator's does.
func (p *parser) objectName() Name {
	first := p.ident()
	if p.key == "." && p.kindAt(p.i+1) == Operator {
		return Name{first.Span, []Ident{first}}
	}
	return p.nameFrom(first)
}

// owningTable finds the table that an object belongs to.
func (p *parser) owningTable(d *Definition) {
	var table Name
	switch {
	case d.Object == "RULE" && d.Verb == "CREATE" && p.skipPast("TO"),
		d.Object == "STATISTICS" && d.Verb == "CREATE" && p.skipPast("FROM"),
		d.Object == "TRIGGER" && d.Verb == "CREATE" && p.skipPast("ON"),
		attachedKinds[d.Object] && p.accept("ON"):
		if d.Object == "CONSTRAINT" && p.isName(p.i+1, reserved) && p.accept("DOMAIN") || !p.atName() {
			return
		}
		table = p.name()
	case d.Object == "SEQUENCE" && d.Verb != "DROP" && p.skipPast("OWNED") && p.accept("BY") && p.peek(1) == ".":
		table = p.tableOfColumn()
	default:
		return
	}
	d.On = &table
}

// tableOfColumn reads table.column and returns the table.
func (p *parser) tableOfColumn() Name {
	name := p.name()
	if len(name.Parts) < 2 {
		p.expected("a column after the table's name")
	}
	name.Parts = name.Parts[:len(name.Parts)-1]
	name.End = name.Last().End
	return name
}

func (p *parser) comment(d *Definition) {
	if d.Object = p.objectKind(); d.Object == "COLUMN" {
		d.Object, d.Names = "TABLE", []Name{p.tableOfColumn()}
		return
	}
	p.objectNames(d)
	p.owningTable(d)
}

func (p *parser) rename(d *Definition) {
	if d.Object = p.objectKind(); d.Object != "TABLE" {
		return
	}
	d.IfExists = p.ifExists()
	for more := true; more; more = p.accept(",") {
		d.Names = append(d.Names, p.name())
		p.lockWait()
		p.expect("TO")
		d.NewNames = append(d.NewNames, p.name())
	}
}

// lockWait reads MariaDB's limit on waiting for a table.
func (p *parser) lockWait() {
	if p.mysql && p.acceptAny("NOWAIT", "WAIT") == "WAIT" {
		p.expectKind(Number, "a number of seconds")
	}
}

func (p *parser) grant(d *Definition) {
	if !p.skipPast("ON") {
		d.Object = "ROLE"
		return
	}
	switch next := p.peek(1); {
	case p.key == "ALL" && p.skipPast("SCHEMA"):
		d.Object = "SCHEMA"
	case p.key == "*", next == "." && p.peek(2) == "*":
		d.Object = "DATABASE"
	case next == "TO", next == "FROM", next == ",", next == ".":
		d.Object = "TABLE"
	default:
		d.Object = p.objectKind()
	}
	p.objectNames(d)
}
