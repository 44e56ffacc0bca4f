package syntax

// alterTable reads the actions of ALTER TABLE.
func (p *parser) alterTable(d *Definition) {
	p.lockWait()
	for more := true; more; more = p.accept(",") {
		p.alterAction(d)
		for !p.atItemEnd() {
			d.Cascade = d.Cascade || p.key == "CASCADE"
			d.NoTransaction = d.NoTransaction || p.postgres && p.key == "CONCURRENTLY"
			if p.mysql && p.accept("TABLE") { // EXCHANGE or CONVERT PARTITION
				d.Related = append(d.Related, p.name())
			} else {
				p.skip()
			}
		}
	}
}

func (p *parser) alterAction(d *Definition) {
	switch {
	case p.accept("ADD"):
		p.alterAdd(d)
	case p.accept("DROP"):
		if !p.atOtherThanColumn() {
			d.Changed = append(d.Changed, p.alteredColumn())
		}
	case p.accept("RENAME"):
		p.alterRename(d)
	case p.accept("ALTER"):
		if p.atOtherThanColumn() || p.kindAt(p.i+1) == Number {
			return
		}
		if column := p.alteredColumn(); p.acceptAny("TYPE", "SET DATA TYPE") != "" {
			d.Changed = append(d.Changed, column)
		}
	case p.mysql && p.accept("MODIFY"):
		p.columnLead()
		d.Changed = append(d.Changed, p.columnDef(d).Name)
	case p.mysql && p.accept("CHANGE"):
		d.Changed = append(d.Changed, p.alteredColumn())
		p.columnDef(d)
	case p.mysql && p.acceptAny("UNION =", "UNION") != "":
		p.relatedTables(d)
	case p.postgres && p.acceptAny("ATTACH PARTITION", "DETACH PARTITION", "INHERIT", "NO INHERIT") != "":
		d.Related = append(d.Related, p.name())
	case p.postgres && p.acceptPhrase("SET SCHEMA"):
		schema := p.ident()
		d.NewNames = append(d.NewNames, Name{schema.Span, []Ident{schema, d.Names[0].Last()}})
	}
}

// atOtherThanColumn reports whether the object of an action is a key, partition or the like.
func (p *parser) atOtherThanColumn() bool {
	return p.atConstraint() || p.mysql && (p.key == "PARTITION" || p.peek(1) == "VERSIONING" || p.key == "PERIOD" && p.peek(1) == "FOR")
}

func (p *parser) columnLead() {
	p.accept("COLUMN")
	p.ifExists()
}

func (p *parser) alteredColumn() Ident {
	p.columnLead()
	return p.name().Last()
}

func (p *parser) alterAdd(d *Definition) {
	if p.atOtherThanColumn() && !p.atConstraint() {
		return
	}
	if p.columnLead(); p.key == "(" {
		p.tableElements(d)
	} else {
		p.tableElement(d)
	}
}

func (p *parser) alterRename(d *Definition) {
	switch {
	case p.atOtherThanColumn():
	case p.acceptAny("TO", "AS", "=") != "", p.mysql && p.key != "COLUMN":
		d.NewNames = append(d.NewNames, p.name())
	default:
		d.Changed = append(d.Changed, p.alteredColumn())
	}
}
