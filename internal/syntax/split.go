package syntax

// Split returns the statements of the text, without their semicolons and without empty ones.
// A span takes in the versioned comments that hold its first and last tokens.
func (s *Source) Split() []Span {
	var spans []Span
	p := newParser(s)
	for from, to := p.nextStatement(0); from < to; from, to = p.nextStatement(to) {
		span := Span{s.Tokens[from].Start, s.Tokens[to-1].End}
		if wrapper, ok := s.wrapperAt(span.Start); ok {
			span.Start = wrapper.Start
		}
		if wrapper, ok := s.wrapperAt(span.End - 1); ok {
			span.End = wrapper.End
		}
		spans = append(spans, span)
	}
	return spans
}

func (s *Source) wrapperAt(offset int) (Span, bool) {
	if wrappers := spansFrom(s.wrappers, offset); len(wrappers) > 0 && wrappers[0].Start <= offset {
		return wrappers[0], true
	}
	return Span{}, false
}

// nextStatement returns the range of tokens of the first statement at or after token i. It is empty at the end.
func (p *parser) nextStatement(i int) (from, to int) {
	for i < len(p.tokens) && p.src.isMark(p.tokens[i], ';') {
		i++
	}
	from = i
	switch {
	case p.sqlite:
		i = p.sqliteTriggerEnd(i)
	case p.mysql:
		i = p.mysqlProgramEnd(i)
	default:
		i = p.postgresBodyEnd(i)
	}
	for ; i < len(p.tokens); i++ {
		if t := p.tokens[i]; p.src.isMark(t, ';') {
			// Cutting within a versioned comment would leave it open.
			if _, wrapped := p.src.wrapperAt(t.Start); !wrapped {
				break
			}
		}
	}
	return from, i
}

// past returns i, moved over any tokens among keys.
func (p *parser) past(i int, keys wordSet) int {
	for keys[p.keyAt(i)] {
		i++
	}
	return i
}

var sqliteTriggerLead = words("EXPLAIN QUERY PLAN FEDERATE ANALYZE CREATE TEMP TEMPORARY")

// sqliteTriggerEnd returns the END of the trigger that starts at token from, or from if none does.
func (p *parser) sqliteTriggerEnd(from int) int {
	i := p.past(from, sqliteTriggerLead)
	if i == from || p.keyAt(i) != "TRIGGER" {
		return from
	}
	for i < len(p.tokens) && (p.keyAt(i) != "END" || p.keyAt(i-1) != ";") {
		i++
	}
	return i
}

// postgresBodyEnd returns the end of a CREATE, passing over a rule's actions and a BEGIN ATOMIC body.
func (p *parser) postgresBodyEnd(i int) int {
	if p.keyAt(i) != "CREATE" {
		return i
	}
	for parens, atomic := 0, false; i < len(p.tokens); i++ {
		switch p.keyAt(i) {
		case "(":
			parens++
		case ")":
			parens--
		case "ATOMIC":
			atomic = atomic || parens == 0 && p.keyAt(i-1) == "BEGIN"
		case "END":
			atomic = atomic && p.keyAt(i-1) != ";" && p.keyAt(i-1) != "ATOMIC"
		case ";":
			if parens <= 0 && !atomic {
				return i
			}
		}
	}
	return i
}

var (
	mysqlCompoundVerbs = words("IF CASE LOOP WHILE REPEAT FOR")
	mysqlSimpleVerbs   = words(`SELECT INSERT UPDATE DELETE REPLACE SET RETURN CALL DO WITH CREATE ALTER DROP TRUNCATE RENAME
		OPEN FETCH CLOSE LEAVE ITERATE SIGNAL RESIGNAL GET PREPARE EXECUTE DEALLOCATE SHOW START COMMIT ROLLBACK
		SAVEPOINT RELEASE ANALYZE OPTIMIZE EXPLAIN GRANT REVOKE FLUSH KILL XA VALUES`)
	mysqlProgramLead = words("CREATE ALTER OR REPLACE AGGREGATE")
	// mysqlBodyAfter gives the token after which only a stored program's characteristics precede its body.
	mysqlBodyAfter = map[string]string{"PROCEDURE": "(", "FUNCTION": "(", "TRIGGER": "ROW", "EVENT": "DO"}
)

// mysqlProgramEnd returns the end of the stored program or compound statement at token from, or from.
func (p *parser) mysqlProgramEnd(from int) int {
	switch key := p.keyAt(from); {
	case mysqlCompoundVerbs[key], key == "BEGIN" && p.keyAt(from+1) == "NOT":
		return p.mysqlBodyEnd(from)
	case key != "CREATE" && key != "ALTER":
		return from
	}
	i := p.past(p.pastDefiner(p.past(from, mysqlProgramLead)), mysqlProgramLead)
	marker := mysqlBodyAfter[p.keyAt(i)]
	if marker == "" {
		return from
	}
	for ; i < len(p.tokens) && p.keyAt(i) != ";"; i++ {
		if p.keyAt(i) == marker {
			if marker != "(" {
				i++
			}
			return p.mysqlBodyEnd(i)
		}
	}
	return i
}

// pastDefiner returns i, moved over DEFINER = user.
func (p *parser) pastDefiner(i int) int {
	if p.keyAt(i) != "DEFINER" || p.keyAt(i+1) != "=" {
		return i
	}
	switch i += 3; {
	case p.kindAt(i) == VariableName:
		i++
	case p.keyAt(i) == "(":
		i += 2
	}
	return min(i, len(p.tokens))
}

// mysqlBodyEnd returns the semicolon that ends a body. BEGIN and END may be names, and IF and REPEAT functions,
// so a word opens or closes a block only where a statement can start.
func (p *parser) mysqlBodyEnd(i int) int {
	for blocks := 0; i < len(p.tokens); i++ {
		switch key := p.keyAt(i); {
		case key == ";":
			if blocks <= 0 {
				return i
			}
		case key == "(":
			i = p.closing(i)
		case key == "BEGIN", key == "LOOP", key == "REPEAT":
			blocks++
		case key == "DECLARE" && p.keyAt(i+2) == "HANDLER":
			i += 3
		case mysqlCompoundVerbs[key]:
			blocks++
			i = p.conditionEnd(i + 1)
		case key == "ELSEIF", key == "WHEN":
			i = p.conditionEnd(i + 1)
		case key == "END", key == "UNTIL":
			blocks--
			i = p.lastBeforeSemicolon(i)
		case key == "DECLARE", mysqlSimpleVerbs[key] && p.keyAt(i-1) != "CHARACTER" && p.keyAt(i-1) != "RETURNS":
			i = p.lastBeforeSemicolon(i)
		}
	}
	return len(p.tokens)
}

func (p *parser) lastBeforeSemicolon(i int) int {
	for i+1 < len(p.tokens) && p.keyAt(i+1) != ";" {
		i++
	}
	return i
}

// conditionEnd returns the THEN or DO that ends the condition at token i.
func (p *parser) conditionEnd(i int) int {
	for cases := 0; i < len(p.tokens); i++ {
		switch p.keyAt(i) {
		case "CASE":
			cases++
		case "END":
			cases = max(cases-1, 0)
		case "THEN", "DO":
			if cases == 0 {
				return i
			}
		}
	}
	return i
}
