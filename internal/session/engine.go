package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/txn"
)

// engine is how one family of databases treats transactions and settings.
type engine interface {
	traits() *traits
	// effect says what a statement may change, by its first words.
	effect(words opening) effect
	// changed asks the member what a statement did whose row count did not tell.
	changed(ctx context.Context, conn member.Conn, p progress) (rows, schema bool, err error)

	defaultIsolation(ctx context.Context, conn member.Conn) (driver.IsolationLevel, error)
	view(level sql.IsolationLevel) view
	// beginSnapshot opens a transaction whose reads all see one snapshot.
	beginSnapshot(ctx context.Context, w *wire) error
	// takeSnapshot starts the open transaction's snapshot where a failure to read our table has not.
	takeSnapshot(ctx context.Context, conn member.Conn) error

	// limitLocks returns the statements that limit lock waits to about d, unless they are shorter already.
	limitLocks(ctx context.Context, conn member.Conn, d time.Duration) (*lockLimit, error)
	// lockWait is the shortest wait that may be due to that limit.
	lockWait(d time.Duration) time.Duration

	// reach says where and for how long a setting holds, or refuses it.
	reach(c *syntax.Setting, st dialect.Statement, inTx bool) (reach, error)
	// replayable returns what gives another connection the setting that st has just made on conn.
	replayable(ctx context.Context, conn member.Conn, c *syntax.Setting, st dialect.Statement) (dialect.Statement, error)
}

// traits are an engine's fixed ways.
type traits struct {
	// beginsReadWrite means that the driver's Begin overrides a read-only default, and fails on a standby.
	beginsReadWrite bool
	protocol        txn.Engine
	// file means that the engine is in this process, and has one write lock for the whole database.
	file bool
	// xa means that a branch can be prepared only if it was begun for that.
	xa bool
	// lateSnapshot means that only the read of a table that exists starts a transaction's snapshot.
	lateSnapshot bool
	// aborted is the error of every statement after one has failed in a transaction, and abortedCommit that
	// of the commit. They are nil where a failure undoes only its own statement.
	aborted, abortedCommit error
	// noSavepoint returns the error for an unknown savepoint in a transaction that can run no statement.
	noSavepoint func(name string) error
	// deadlockEnds means that after a deadlock there is no transaction, and not one that must be rolled back.
	deadlockEnds bool
	// beginCommits means that BEGIN inside a transaction commits it, and that SET TRANSACTION is for the next one.
	beginCommits bool
	// foldsSavepoints makes savepoint names case-blind, and replacesSavepoints lets a name be held only once.
	foldsSavepoints, replacesSavepoints bool
	// savepointBegins means that SAVEPOINT outside a transaction begins one, which its RELEASE commits.
	savepointBegins bool
}

var engines = map[sqltype.Engine]engine{sqltype.Postgres: postgres{}, sqltype.MySQL: mysql{}, sqltype.SQLite: sqlite{}}

// effect is what a statement may change.
type effect uint8

const (
	noEffect      effect = iota // nothing that a commit must cover
	rowEffect                   // rows, as many as it reports, and what triggers change
	schemaEffect                // the schema
	unknownEffect               // anything
	commitEffect                // the engine commits before it and after it
)

// view is what the reads of a transaction see.
type view uint8

const (
	movingView  view = iota // a new snapshot for each statement
	fixedView               // one snapshot throughout
	currentView             // the latest rows, locked or not even committed
)

// lockLimit holds the statements that set and lift a limit on lock waits. Without lift it ends with the transaction.
type lockLimit struct{ set, lift string }

// opening is a statement's first words in upper case, with spaces between.
type opening string

func (o opening) verb() string {
	verb, _, _ := strings.Cut(string(o), " ")
	return verb
}

// openingOf reads as far as "CREATE OR REPLACE TEMPORARY". The commonest verbs need no lexer.
func openingOf(mode syntax.Mode, text string) opening {
	const words, enough = 4, 4096
	head := strings.TrimLeft(text, " \t\r\n")
	for _, verb := range [...]string{"INSERT ", "UPDATE ", "DELETE ", "SELECT "} {
		if len(head) >= len(verb) && strings.EqualFold(head[:len(verb)], verb) {
			return opening(verb[:len(verb)-1])
		}
	}
	source, err := syntax.Lex(mode, head[:min(len(head), enough)])
	if len(head) > enough && (err != nil || len(source.Tokens) <= words) {
		source, err = syntax.Lex(mode, head)
	}
	if err != nil {
		return ""
	}
	var found []string
	for _, token := range source.Tokens {
		if token.Kind == syntax.Word {
			found = append(found, strings.ToUpper(source.Text[token.Start:token.End]))
		}
		if len(found) == words {
			break
		}
	}
	return opening(strings.Join(found, " "))
}

// standardEffect is the effect of the verbs that all engines share.
func standardEffect(verb string) effect {
	switch verb {
	case "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE":
		return rowEffect
	case "CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "COMMENT", "GRANT", "REVOKE":
		return schemaEffect
	case "SHOW", "SET", "DESCRIBE", "DESC":
		return noEffect
	}
	return unknownEffect
}

var isolationLevels = []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

// isolationNamed reads a level as statements and servers spell it. The empty name is the default.
func isolationNamed(name string) (driver.IsolationLevel, error) {
	for _, level := range isolationLevels {
		if strings.EqualFold(level.String(), strings.ReplaceAll(name, "-", " ")) {
			return driver.IsolationLevel(level), nil
		}
	}
	if name != "" {
		return 0, fmt.Errorf("federate: isolation level %s is not supported", name)
	}
	return 0, nil
}

func askIsolation(ctx context.Context, conn member.Conn, query string) (driver.IsolationLevel, error) {
	row, err := queryRow(ctx, conn, query)
	if err != nil {
		return 0, err
	}
	return isolationNamed(row[0])
}
