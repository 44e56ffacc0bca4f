package syntax

// Expr is an expression. What has no node of its own is an *Other, so no column, call or subquery can hide.
type Expr interface {
	Node
	expr()
}

// Column refers to a column, or in PostgreSQL to a whole row. In SQLite "x" is a Column even where it falls back to text.
type Column struct {
	Span
	Name Name
}

// Star is * or t.*. Table has no parts for the bare star.
type Star struct {
	Span
	Table Name
}

// Param is a placeholder.
type Param struct {
	Span
	// Index is the 0-based number of its argument, by the engine's rules.
	Index int
	// Name is that of SQLite's :name, @name or $name, without the prefix.
	Name string
}

// LiteralKind tells literals apart.
type LiteralKind uint8

// The kinds of literal.
const (
	NullLiteral   LiteralKind = iota
	BoolLiteral               // Value is "true" or "false"
	NumberLiteral             // Value is the decimal text, unsigned, as written but for underscores
	StringLiteral             // Value is the decoded text, adjacent pieces joined
	BytesLiteral              // Value is the decoded bytes of X'…' in MySQL and SQLite, or MySQL's 0x…
	OtherLiteral              // bit strings, hex integers, text with a charset introducer: Value is the source
)

// Literal is a constant.
type Literal struct {
	Span
	Kind  LiteralKind
	Value string
}

// Logic is a chain of AND or of OR, held flat so that its length is not depth.
type Logic struct {
	Span
	Op    string // "AND" or "OR", however it was spelled
	Terms []Expr
}

// Binary is an infix operator. Op is in upper case with single spaces, and one spelling stands for its synonyms:
// "=", "<>", "<", "<=", ">", ">=", "+", "||", "<=>", "XOR", "LIKE", "NOT ILIKE", "IS DISTINCT FROM", "AT TIME ZONE".
// SQLite's x IS y is "IS NOT DISTINCT FROM".
type Binary struct {
	Span
	Op          string
	Left, Right Expr
	Escape      Expr
}

// Unary is a prefix or postfix operator: "NOT", "-", "+", "~", "BINARY", "IS NULL", "IS NOT NULL", "IS NOT TRUE".
type Unary struct {
	Span
	Op string
	X  Expr
}

// Between is x [NOT] BETWEEN [SYMMETRIC] low AND high.
type Between struct {
	Span
	Not, Symmetric bool
	X, Low, High   Expr
}

// In is x [NOT] IN a list, a query or, in SQLite, a table or table function.
type In struct {
	Span
	Not   bool
	X     Expr
	List  []Expr
	Query *Query
	Table TableExpr
}

// Quantified is x op ANY, SOME or ALL of a query or an array.
type Quantified struct {
	Span
	Op    string
	All   bool
	X     Expr
	Array Expr
	Query *Query
}

// Call is a function call, also one with keywords among its arguments (EXTRACT, TRIM, SUBSTRING, GROUP_CONCAT)
// or without parentheses (CURRENT_TIMESTAMP, CURRENT_USER, NEXT VALUE FOR s as nextval).
// Args holds only expressions: a unit, field or type name is never a Column.
type Call struct {
	Span
	Name Name
	// Func is the unqualified name in lower case.
	Func     string
	Args     []Expr
	Star     bool
	Distinct bool
	// Keywords marks arguments that are more than a list of expressions separated by commas.
	Keywords bool
	// OrderBy holds the keys inside the parentheses or, with WithinGroup, after them.
	OrderBy     []*OrderItem
	WithinGroup bool
	Filter      Expr
	Over        *Window
	// Sequence is the sequence of MariaDB's NEXT VALUE FOR, NEXTVAL, LASTVAL and SETVAL, which is not among Args.
	Sequence *Name
}

// Cast is CAST(x AS t), x::t, CONVERT(x, t), or a typed literal such as DATE '2025-01-01'.
type Cast struct {
	Span
	X Expr
	// Type is the type's text in lower case with single spaces.
	Type string
}

// Collate is x COLLATE name.
type Collate struct {
	Span
	X         Expr
	Collation Name
}

// Case is a CASE expression.
type Case struct {
	Span
	Operand Expr
	Whens   []When
	Else    Expr
}

// When is one arm of a CASE.
type When struct{ Cond, Result Expr }

// SubqueryKind says how a subquery's rows become a value.
type SubqueryKind uint8

// The kinds of subquery.
const (
	ScalarSubquery SubqueryKind = iota
	ExistsSubquery
	ArraySubquery
)

// Subquery is (query), EXISTS (query) or ARRAY(query).
type Subquery struct {
	Span
	Kind  SubqueryKind
	Query *Query
}

// Paren is one expression in parentheses.
type Paren struct {
	Span
	X Expr
}

// Row is (a, b), ROW(a, b), or one row of VALUES.
type Row struct {
	Span
	Items []Expr
}

// Array is ARRAY[a, b].
type Array struct {
	Span
	Items []Expr
}

// Default is the keyword DEFAULT in the place of a value.
type Default struct{ Span }

// Variable is MySQL's @name or @@name.
type Variable struct {
	Span
	Name   string
	System bool
}

// Other is any other expression, such as a subscript, a field selection, INTERVAL or MATCH … AGAINST.
type Other struct {
	Span
	// What names the construct in upper case, for refusals. "ROW EXPANSION", (x).*, stands for several columns.
	What     string
	Children []Expr
}

// Unparen strips the parentheses around e.
func Unparen(e Expr) Expr {
	for {
		p, ok := e.(*Paren)
		if !ok {
			return e
		}
		e = p.X
	}
}

func (*Column) expr()     {}
func (*Star) expr()       {}
func (*Param) expr()      {}
func (*Literal) expr()    {}
func (*Logic) expr()      {}
func (*Binary) expr()     {}
func (*Unary) expr()      {}
func (*Between) expr()    {}
func (*In) expr()         {}
func (*Quantified) expr() {}
func (*Call) expr()       {}
func (*Cast) expr()       {}
func (*Collate) expr()    {}
func (*Case) expr()       {}
func (*Subquery) expr()   {}
func (*Paren) expr()      {}
func (*Row) expr()        {}
func (*Array) expr()      {}
func (*Default) expr()    {}
func (*Variable) expr()   {}
func (*Other) expr()      {}
