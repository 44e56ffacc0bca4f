package syntax

func (p *parser) statement() Statement {
	switch p.key {
	case "SELECT", "WITH", "VALUES", "TABLE", "(", "INSERT", "REPLACE", "UPDATE", "DELETE":
		return p.queryOrWrite()
	case "CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "COMMENT", "GRANT", "REVOKE":
		if !p.mysql || p.peek(1) != "PREPARE" {
			return p.definition()
		}
		return p.command()
	case "PRAGMA":
		if p.sqlite {
			return p.pragma()
		}
	case "EXPLAIN", "DESCRIBE", "DESC", "ANALYZE":
		if p.atExplain() {
			return p.explain()
		}
	}
	if control := p.txControl(); control != nil {
		return control
	}
	if setting := p.setting(); setting != nil {
		return setting
	}
	if !p.commands[p.key] {
		p.expected("a statement")
	}
	return p.command()
}

var explainSequels = words("SELECT WITH VALUES ( INSERT REPLACE UPDATE DELETE")

// atExplain tells EXPLAIN of a statement from MySQL's EXPLAIN of a table, and MariaDB's ANALYZE from ANALYZE TABLE.
func (p *parser) atExplain() bool {
	if !p.mysql {
		return p.key == "EXPLAIN"
	}
	switch next := p.peek(1); next {
	case "FORMAT":
		return p.peek(2) == "="
	case "FEDERATE", "EXTENDED", "PARTITIONS":
		return p.kindAt(p.i+2) != 0
	case "ANALYZE", "TABLE":
		return p.key != "ANALYZE"
	default:
		return explainSequels[next]
	}
}

func (p *parser) explain() Statement {
	defer p.leave(p.enter())
	start := p.start()
	e := &Explain{Analyze: p.take() == "ANALYZE"}
	switch {
	case p.accept("FEDERATE"):
		e.Federate = true
		// ANALYZE with no statement after it is itself the statement.
		e.Analyze = p.kindAt(p.i+1) != 0 && p.accept("ANALYZE")
	case p.sqlite:
		p.acceptPhrase("QUERY PLAN")
	case p.postgres && p.key == "(" && p.peek(1) != "(" && !p.startsQuery(p.i+1):
		p.next()
		for more := true; more; more = p.accept(",") {
			p.explainOption(e)
		}
		p.expect(")")
	default:
		p.explainWords(e)
	}
	e.Body = p.statement()
	e.Span = p.from(start)
	return e
}

func (p *parser) explainWords(e *Explain) {
	for {
		switch p.acceptAny("ANALYZE", "ANALYSE", "VERBOSE", "EXTENDED", "PARTITIONS", "FORMAT =") {
		case "":
			return
		case "ANALYZE", "ANALYSE":
			e.Analyze = true
		case "FORMAT =":
			p.label()
		}
	}
}

var falseWords = words("false off 0")

// explainOption reads one of PostgreSQL's options.
func (p *parser) explainOption(e *Explain) {
	name, on := p.label().Name, true
	if p.kind == Number {
		on = !falseWords[p.src.text(p.expectKind(Number, "").Span)]
	} else if !p.atItemEnd() {
		on = !falseWords[lowerASCII(p.label().Name)]
	}
	if name == "analyze" || name == "analyse" {
		e.Analyze = on
	}
}

// txControl reads a statement that controls a transaction, or returns nil.
func (p *parser) txControl() *TxControl {
	start := p.start()
	c := &TxControl{}
	switch {
	case p.postgres && p.key == "PREPARE" && p.peek(1) == "TRANSACTION" && p.kindAt(p.i+2) == String,
		p.postgres && p.acceptAny("COMMIT PREPARED", "ROLLBACK PREPARED") != "", p.mysql && p.key == "XA":
		c.Action = TxTwoPhase
		p.skipRest()
	case !p.sqlite && p.acceptPhrase("START TRANSACTION"):
		p.txModes(c)
	case p.key == "BEGIN" && (!p.mysql || p.peek(1) != "NOT"):
		p.next()
		p.begin(c)
	case p.accept("COMMIT"), !p.mysql && p.accept("END"):
		c.Action = TxCommit
		p.txEnd(c)
	case p.accept("ROLLBACK"), p.postgres && p.accept("ABORT"):
		c.Action = TxRollback
		p.txEnd(c)
	case p.accept("SAVEPOINT"):
		c.Action, c.Savepoint = TxSavepoint, p.ident()
	case p.accept("RELEASE"):
		c.Action, c.Savepoint = TxRelease, p.savepoint()
	case !p.sqlite && p.acceptPhrase("SET TRANSACTION"),
		p.postgres && p.acceptAny("SET LOCAL TRANSACTION", "SET SESSION TRANSACTION") != "":
		c.Action = TxSet
		if p.accept("SNAPSHOT") {
			p.stringValue()
		} else if p.done() {
			p.expected("an isolation level or access mode")
		}
		p.txModes(c)
	default:
		return nil
	}
	c.Span = p.from(start)
	return c
}

func (p *parser) begin(c *TxControl) {
	if p.sqlite {
		c.Locking = p.acceptAny("DEFERRED", "IMMEDIATE", "EXCLUSIVE")
	}
	p.txNoise()
	if p.postgres {
		p.txModes(c)
	}
}

// txNoise reads the optional words after BEGIN, COMMIT and ROLLBACK.
func (p *parser) txNoise() {
	if !p.mysql && p.accept("TRANSACTION") {
		if p.sqlite && p.atName() {
			p.next()
		}
	} else if !p.sqlite {
		p.accept("WORK")
	}
}

// txModes reads a transaction's characteristics, and returns the names of the settings that they stand for.
func (p *parser) txModes(c *TxControl) (names []string) {
	for !p.done() {
		switch mode := p.expectAny("ISOLATION LEVEL", "READ ONLY", "READ WRITE", "DEFERRABLE", "NOT DEFERRABLE", "WITH CONSISTENT SNAPSHOT"); mode {
		case "ISOLATION LEVEL":
			c.Isolation = p.expectAny("SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED")
			names = append(names, "transaction_isolation")
		case "READ ONLY", "READ WRITE":
			c.ReadOnly = mode == "READ ONLY"
			names = append(names, "transaction_read_only")
		case "WITH CONSISTENT SNAPSHOT":
			c.Locking = mode
		default:
			names = append(names, "transaction_deferrable")
		}
		if p.kindAt(p.i+1) != 0 {
			p.accept(",")
		}
	}
	return names
}

func (p *parser) txEnd(c *TxControl) {
	p.txNoise()
	if c.Action == TxRollback && p.accept("TO") {
		c.Action, c.Savepoint = TxRollbackTo, p.savepoint()
		return
	}
	if !p.sqlite {
		c.Chain = p.acceptAny("AND CHAIN", "AND NO CHAIN") == "AND CHAIN"
	}
	if p.mysql {
		p.acceptAny("NO RELEASE", "RELEASE")
	}
}

func (p *parser) savepoint() Ident {
	if p.mysql && p.keyAt(p.i-1) == "RELEASE" {
		p.expect("SAVEPOINT")
	} else if p.kindAt(p.i+1) != 0 {
		p.accept("SAVEPOINT")
	}
	return p.ident()
}
