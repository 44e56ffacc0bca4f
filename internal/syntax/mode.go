package syntax

import "github.com/federate/federate/internal/sqltype"

// Mode holds the facts about a server and its session that change how text is read.
type Mode struct {
	Engine sqltype.Engine
	// Version is the server's version as it spells it in digits: 101119 for MariaDB 10.11.19, 160004 for PostgreSQL 16.4.
	// With zero, every versioned comment runs.
	Version int
	MariaDB bool
	// These three follow MySQL's sql_mode.
	ANSIQuotes, NoBackslashEscapes, PipesAsConcat bool
	// BackslashEscapes means that PostgreSQL's standard_conforming_strings is off.
	BackslashEscapes bool
	// QuestionMarks makes ? a placeholder in PostgreSQL, unless the text has a $n. Set it when the call has arguments.
	QuestionMarks bool
}
