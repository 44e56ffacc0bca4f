package syntax

import "strings"

// A callForm lists the phrases that a function allows among its arguments. In a phrase, $e is an expression,
// $b one without comparisons, $t a type and $n a name. A phrase is chosen by the keywords before its first $.
type callForm struct {
	// lead may open the arguments, and tail may follow any of them.
	lead, tail [][]string
}

// form takes its two lists with | between phrases.
func form(lead, tail string) *callForm {
	split := func(list string) (phrases [][]string) {
		for phrase := range strings.SplitSeq(list, "|") {
			if keys := strings.Fields(phrase); len(keys) > 0 {
				phrases = append(phrases, keys)
			}
		}
		return phrases
	}
	return &callForm{split(lead), split(tail)}
}

const (
	jsonBehaviors = `ON EMPTY | ON ERROR | ERROR | NULL ON NULL | ABSENT ON NULL | NULL | TRUE | FALSE | UNKNOWN |
		EMPTY ARRAY | EMPTY OBJECT | EMPTY | DEFAULT $e`
	jsonClauses = jsonBehaviors + `| VALUE $e | : $e | RETURNING $t | FORMAT JSON | ENCODING $n | PASSING $e | AS $n |
		WITH UNIQUE KEYS | WITH UNIQUE | WITHOUT UNIQUE KEYS | WITHOUT UNIQUE | WITH CONDITIONAL | WITH UNCONDITIONAL |
		WITH ARRAY | WITHOUT ARRAY | WITH WRAPPER | WITHOUT WRAPPER | ARRAY WRAPPER | WRAPPER |
		KEEP QUOTES | OMIT QUOTES | ON SCALAR STRING`
	xmlPassing = "PASSING BY REF $b | PASSING BY VALUE $b | PASSING $b | BY REF | BY VALUE"
)

var (
	extractForm   = form("$n FROM $e", "")
	positionForm  = form("$b IN $e", "")
	substringForm = form("", "FROM $e | FOR $e | SIMILAR $e | ESCAPE $e")
	trimForm      = form("BOTH FROM $e | LEADING FROM $e | TRAILING FROM $e | BOTH $e | LEADING $e | TRAILING $e | FROM $e", "FROM $e")
	jsonForm      = form("RETURNING $t", jsonClauses)
	unitForm      = form("$n", "")
	labelledForm  = form("", "AS $n")
	typedForm     = form("", "AS $t")
	// tableColumnForm follows the name and type of a column of JSON_TABLE or XMLTABLE.
	tableColumnForm = form("", "PATH $b | EXISTS | NOT NULL | DEFAULT $b |"+jsonClauses)
)

var postgresForms = map[string]*callForm{
	"extract": extractForm, "position": positionForm, "substring": substringForm, "trim": trimForm,
	"overlay":   form("", "PLACING $e | FROM $e | FOR $e"),
	"normalize": form("", ", $n"),
	"treat":     typedForm,

	"json": jsonForm, "json_array": jsonForm, "json_arrayagg": jsonForm, "json_object": jsonForm, "json_objectagg": jsonForm,
	"json_exists": jsonForm, "json_query": jsonForm, "json_value": jsonForm, "json_serialize": jsonForm, "json_table": jsonForm,

	"xmlattributes": labelledForm, "xmlforest": labelledForm,
	"xmlnamespaces": form("DEFAULT $e", "AS $n | , DEFAULT $e"),
	"xmlelement":    form("NAME $n", ""),
	"xmlpi":         form("NAME $n", ""),
	"xmlexists":     form("", xmlPassing),
	"xmltable":      form("", xmlPassing),
	"xmlparse":      form("DOCUMENT $e | CONTENT $e", "PRESERVE WHITESPACE | STRIP WHITESPACE"),
	"xmlserialize":  form("DOCUMENT $e | CONTENT $e", "AS $t | INDENT | NO INDENT"),
	"xmlroot":       form("", ", VERSION NO VALUE | , VERSION $e | , STANDALONE NO VALUE | , STANDALONE $n"),
}

var mysqlForms = map[string]*callForm{
	"extract": extractForm, "position": positionForm, "trim": trimForm,
	"substring": substringForm, "substr": substringForm, "mid": substringForm,
	"timestampadd": unitForm, "timestampdiff": unitForm, "get_format": unitForm,
	"column_get": typedForm, "column_add": typedForm, "column_create": typedForm,
	"json_value": jsonForm, "json_table": jsonForm,
	"char":          form("", "USING $n"),
	"weight_string": form("", "AS $t"),
	"group_concat":  form("", "SEPARATOR $e | LIMIT $e | OFFSET $e"),
	"json_arrayagg": form("", "LIMIT $e | OFFSET $e"),
}

func newCall(name Name) *Call {
	return &Call{Span: name.Span, Name: name, Func: lowerASCII(name.Last().Name)}
}

// keywordCall starts a call of function that the keywords read since start stand for.
func (p *parser) keywordCall(start int, function string) *Call {
	call := newCall(Name{p.from(start), []Ident{{Span: p.from(start), Name: function}}})
	call.Keywords = true
	return call
}

// call reads the arguments of a function and the clauses after them.
func (p *parser) call(name Name) *Call {
	call := p.openCall(name)
	p.expect(")")
	if p.acceptPhrase("WITHIN GROUP (") {
		if call.OrderBy != nil || p.key != "ORDER" {
			p.expected("one ORDER BY")
		}
		call.WithinGroup, call.OrderBy = true, p.orderBy()
		p.expect(")")
	}
	if !p.mysql && p.acceptPhrase("FILTER (") {
		p.expect("WHERE")
		call.Filter = p.expr()
		p.expect(")")
	}
	if p.mysql {
		first := p.i
		if call.Func == "nth_value" {
			p.acceptAny("FROM FIRST", "FROM LAST")
		}
		p.acceptAny("RESPECT NULLS", "IGNORE NULLS")
		call.Keywords = call.Keywords || p.i > first
	}
	if p.key == "OVER" && (p.peek(1) == "(" || p.isName(p.i+1, reserved)) {
		p.next()
		call.Over = p.over()
	}
	call.End = p.end
	return call
}

// openCall reads a call up to its closing parenthesis.
func (p *parser) openCall(name Name) *Call {
	call := newCall(name)
	var form *callForm
	if len(name.Parts) == 1 && !name.Parts[0].Quoted {
		form = p.forms[call.Func]
	}
	if call.Func == "json_array" && p.postgres && p.startsQuery(p.i+1) {
		p.next()
		query := p.query()
		call.Args, call.Keywords = []Expr{&Other{query.Span, "JSON_ARRAY QUERY", []Expr{&Subquery{query.Span, ArraySubquery, query}}}}, true
		p.callTail(call, form)
		return call
	}
	p.expect("(")
	call.Distinct = p.acceptAny("DISTINCT", "ALL") == "DISTINCT" || p.mysql && p.accept("DISTINCTROW")
	switch {
	case p.key == ")":
		return call
	case p.accept("*"):
		call.Star = true
		return call
	case p.mysql && p.src.Mode.MariaDB && len(name.Parts) == 1 && (call.Func == "nextval" || call.Func == "lastval" || call.Func == "setval"):
		sequence := p.name()
		call.Sequence, call.Keywords = &sequence, true
	case p.key == "ORDER":
	case form == nil || !p.phrase(call, form.lead):
		p.argument(call)
	}
	for p.callTail(call, form); p.accept(","); p.callTail(call, form) {
		p.argument(call)
	}
	return call
}

func (p *parser) argument(call *Call) {
	if p.postgres {
		if p.accept("VARIADIC") {
			call.Keywords = true
		}
		if next := p.peek(1); next == "=>" || next == ":=" {
			p.label()
			p.next()
			call.Keywords = true
		}
	}
	call.Args = append(call.Args, p.expr())
}

// callTail reads what may follow an argument.
func (p *parser) callTail(call *Call, form *callForm) {
	for {
		if p.key == "ORDER" && call.OrderBy == nil {
			call.OrderBy = p.orderBy()
		} else if form == nil || !p.phrase(call, form.tail) {
			return
		}
	}
}

// phrase reads the first of the phrases that starts here, and adds its expressions to the call's arguments.
func (p *parser) phrase(call *Call, phrases [][]string) bool {
	for _, phrase := range phrases {
		n := 0
		for n < len(phrase) && phrase[n] == p.peek(n) {
			n++
		}
		if n < len(phrase) && phrase[n][0] != '$' {
			continue
		}
		call.Keywords = true
		for _, part := range phrase {
			switch part {
			case "$e":
				call.Args = append(call.Args, p.expr())
			case "$b":
				call.Args = append(call.Args, p.exprAt(levelOther))
			case "$t":
				p.castType()
			case "$n":
				p.label()
			default:
				p.expect(part)
			}
		}
		return true
	}
	return false
}

// over reads what follows OVER.
func (p *parser) over() *Window {
	if p.key == "(" {
		return p.windowBody(p.start())
	}
	base := p.ident()
	return &Window{Span: base.Span, Base: base}
}

func (p *parser) namedWindow() *Window {
	name := p.ident()
	p.expect("AS")
	w := p.windowBody(name.Start)
	w.Name = name
	return w
}

var windowClauses = words("PARTITION ROWS RANGE GROUPS")

func (p *parser) windowBody(start int) *Window {
	w := &Window{}
	p.expect("(")
	if p.atName() && !windowClauses[p.key] {
		w.Base = p.ident()
	}
	if p.acceptPhrase("PARTITION BY") {
		w.PartitionBy = list(p, p.expr)
	}
	w.OrderBy = p.orderBy()
	if p.acceptAny("ROWS", "RANGE", "GROUPS") != "" {
		if p.accept("BETWEEN") {
			p.frameBound(w)
			p.expect("AND")
		}
		p.frameBound(w)
		if p.accept("EXCLUDE") {
			p.expectAny("CURRENT ROW", "GROUP", "TIES", "NO OTHERS")
		}
	}
	p.expect(")")
	w.Span = p.from(start)
	return w
}

func (p *parser) frameBound(w *Window) {
	if p.acceptAny("UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING", "CURRENT ROW") == "" {
		w.Frame = append(w.Frame, p.expr())
		p.expectAny("PRECEDING", "FOLLOWING")
	}
}
