package syntax

// createTable reads what follows the name of a new table or view.
func (p *parser) createTable(d *Definition) {
	if p.mysql && p.accept("LIKE") || p.acceptPhrase("PARTITION OF") {
		d.Related = append(d.Related, p.name())
	} else if p.postgres && p.accept("OF") {
		p.name()
	}
	if p.key == "(" && !p.opensQuery(p.i) {
		p.tableElements(d)
	}
	for !p.done() {
		switch {
		case p.acceptAny("INHERITS", "UNION =", "UNION") != "":
			p.relatedTables(d)
		case p.accept("AS"), p.mysql && p.atTableQuery():
			d.Query = p.query()
			d.NoData = p.acceptAny("WITH DATA", "WITH NO DATA", "WITH CHECK OPTION", "WITH CASCADED CHECK OPTION",
				"WITH LOCAL CHECK OPTION") == "WITH NO DATA"
			if !p.done() {
				p.expected("the end of the statement")
			}
		default:
			p.skip()
		}
	}
}

// relatedTables reads the parents of PostgreSQL's INHERITS, or the parts of MySQL's MERGE table.
func (p *parser) relatedTables(d *Definition) {
	if !p.acceptPhrase("( )") {
		d.Related = append(d.Related, parenList(p, p.name)...)
	}
}

// atTableQuery reports whether the query of MySQL's CREATE TABLE, which needs no AS, starts here.
func (p *parser) atTableQuery() bool {
	return p.opensQuery(p.i) || p.startsQuery(p.i) && p.peek(2) != "VERSIONING"
}

func (p *parser) tableElements(d *Definition) {
	p.expect("(")
	for more := p.key != ")"; more; more = p.accept(",") {
		p.tableElement(d)
	}
	p.expect(")")
}

func (p *parser) tableElement(d *Definition) {
	switch {
	case !p.sqlite && p.accept("LIKE"):
		d.Related = append(d.Related, p.name())
		p.skipItem()
	case p.mysql && p.acceptPhrase("PERIOD FOR"):
		p.skipItem()
	case p.atConstraint():
		for p.atConstraint() { // SQLite needs no commas between them
			p.constraint(d)
		}
	default:
		d.Columns = append(d.Columns, p.columnDef(d))
	}
}

func (p *parser) atConstraint() bool {
	switch p.key {
	case "CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "NOT":
		return p.key != "NOT" || p.postgres && p.peek(1) == "NULL"
	case "KEY", "INDEX", "FULLTEXT", "SPATIAL":
		return p.mysql
	case "VECTOR":
		return p.mysql && (p.peek(1) == "INDEX" || p.peek(1) == "KEY")
	case "EXCLUDE":
		return p.postgres && (p.peek(1) == "USING" || p.peek(1) == "(")
	}
	return false
}

func (p *parser) constraint(d *Definition) {
	start := p.start()
	key := &KeyDef{Kind: OtherConstraint}
	if p.accept("CONSTRAINT") {
		if p.ifExists(); p.atName() {
			key.Name = p.ident()
		}
	}
	switch p.acceptAny("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "KEY", "INDEX", "CHECK", "FULLTEXT", "SPATIAL", "VECTOR", "EXCLUDE", "NOT") {
	case "PRIMARY KEY":
		key.Kind = PrimaryKey
	case "UNIQUE":
		key.Kind = UniqueKey
	case "FOREIGN KEY":
		key.Kind = ForeignKey
	case "KEY", "INDEX":
		key.Kind = PlainIndex
	}
	if key.Kind != OtherConstraint {
		p.keyHead(key)
	}
	for !p.atItemEnd() && (!p.sqlite || !p.atConstraint()) {
		if p.accept("REFERENCES") {
			p.references(key)
		} else {
			p.skip()
		}
	}
	key.Span = p.from(start)
	d.Keys = append(d.Keys, key)
}

// keyHead reads a key's options and columns. PostgreSQL's UNIQUE USING INDEX has no columns.
func (p *parser) keyHead(key *KeyDef) {
	if p.mysql {
		p.acceptAny("KEY", "INDEX")
		if p.ifExists(); p.atName() {
			if name := p.ident(); key.Name.Empty() || key.Kind != ForeignKey {
				key.Name = name
			}
		}
	}
	for !p.atItemEnd() && p.key != "(" {
		p.next()
	}
	if p.key == "(" {
		key.Columns = parenList(p, p.keyColumn)
	}
}

// keyColumn reads one part of a key. It returns no name for an expression.
func (p *parser) keyColumn() Ident {
	defer p.skipItem()
	if !p.atName() {
		return Ident{}
	}
	name := p.ident()
	prefix := p.mysql && p.key == "("
	if prefix || p.atItemEnd() || p.key == "COLLATE" || p.kind != Operator && p.infixLevel() == levelNone {
		return name
	}
	return Ident{}
}

func (p *parser) references(key *KeyDef) {
	key.Parent = p.name()
	if p.key == "(" {
		key.ParentColumns = parenList(p, p.keyColumn)
	}
	for {
		action := &key.OnUpdate
		switch p.acceptAny("MATCH", "ON DELETE", "ON UPDATE", "ON INSERT") {
		case "":
			return
		case "MATCH":
			p.label()
			continue
		case "ON DELETE":
			action = &key.OnDelete
		case "ON INSERT": // SQLite reads and ignores it
			action = new(string)
		}
		*action = p.expectAny("CASCADE", "RESTRICT", "NO ACTION", "SET NULL", "SET DEFAULT")
		p.optionalIdents()
	}
}

var serialTypes = words("serial bigserial smallserial serial2 serial4 serial8")

// columnDef reads a column, and adds the keys declared on it to d.
func (p *parser) columnDef(d *Definition) *ColumnDef {
	start := p.start()
	c := &ColumnDef{Name: p.ident()}
	for p.mysql && p.accept(".") {
		c.Name = p.label()
	}
	// A view's columns, and those of PostgreSQL's typed tables and partitions, have no type.
	if typeStart := p.start(); !p.atItemEnd() && (!p.postgres || p.atName()) {
		if serialTypes[p.typeName()] && !p.sqlite {
			c.AutoIncrement, c.NotNull = true, true
			if p.mysql {
				d.Keys = append(d.Keys, &KeyDef{Span: p.from(typeStart), Kind: UniqueKey, Columns: []Ident{c.Name}})
			}
		}
		c.Type = p.since(typeStart)
	}
	for !p.atItemEnd() {
		if key := p.columnClause(c); key != nil {
			d.Keys = append(d.Keys, key)
		}
	}
	c.Span = p.from(start)
	return c
}

// columnClause reads one clause of a column, and returns the key that it declares, if any.
func (p *parser) columnClause(c *ColumnDef) *KeyDef {
	start := p.start()
	key := KeyDef{Columns: []Ident{c.Name}}
	if p.accept("CONSTRAINT") && p.atName() {
		key.Name = p.ident()
	}
	switch {
	case p.acceptPhrase("PRIMARY KEY"), p.mysql && p.accept("KEY"):
		key.Kind = PrimaryKey
	case p.acceptAny("UNIQUE KEY", "UNIQUE") != "":
		key.Kind = UniqueKey
	case p.mysql && p.acceptPhrase("SERIAL DEFAULT VALUE"):
		key.Kind, c.AutoIncrement, c.NotNull = UniqueKey, true, true
	case p.accept("REFERENCES"):
		key.Kind = ForeignKey
		p.references(&key)
	default:
		p.columnAttribute(c)
		return nil
	}
	key.Span = p.from(start)
	return &key
}

func (p *parser) columnAttribute(c *ColumnDef) {
	switch {
	case p.atItemEnd(), p.accept("NULL"):
	case p.acceptPhrase("NOT NULL"):
		c.NotNull = true
	case p.acceptAny("AUTO_INCREMENT", "AUTOINCREMENT") != "":
		c.AutoIncrement = true
	case p.acceptAny("GENERATED ALWAYS AS IDENTITY", "GENERATED BY DEFAULT AS IDENTITY") != "":
		c.AutoIncrement, c.NotNull, c.Extra = true, true, true
	case p.accept("COLLATE"):
		c.Collation = p.nameFrom(p.label()).Last().Name
	case p.accept("DEFAULT"):
		p.columnDefault(c)
	default:
		c.Extra = true
		if p.acceptAny("CHARACTER SET", "CHARSET", "AFTER", "STORAGE", "COMPRESSION", "COLUMN_FORMAT") == "" || !p.atItemEnd() {
			p.skip()
		}
	}
}

func (p *parser) columnDefault(c *ColumnDef) {
	floor := levelPostfix + 1
	if p.postgres {
		floor = levelIs
	}
	c.Default = p.exprAt(floor)
	if collate, ok := c.Default.(*Collate); ok {
		c.Default, c.Collation = collate.X, collate.Collation.Last().Name
	}
}

func (p *parser) createIndex(d *Definition) {
	key := &KeyDef{Kind: PlainIndex}
	if d.Unique {
		key.Kind = UniqueKey
	}
	start := p.start()
	for i := p.i - 1; p.keyAt(i) != "CREATE" && i > 0; i-- {
		if word := p.keyAt(i); word == "FULLTEXT" || word == "SPATIAL" || word == "VECTOR" {
			key.Kind = OtherConstraint
		}
	}
	if p.key != "ON" {
		d.Names = []Name{p.name()}
		key.Name = d.Names[0].Last()
	}
	if !p.skipPast("ON") {
		p.expected("ON")
	}
	d.On = &p.relation().Name
	if p.accept("USING") {
		p.label()
	}
	key.Columns = parenList(p, p.keyColumn)
	key.Span = p.from(start)
	key.Partial = p.skipPast("WHERE")
	d.Keys = []*KeyDef{key}
}
