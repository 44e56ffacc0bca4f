package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
	"github.com/federate/federate/txn"
)

type mysql struct{}

var mysqlTraits = traits{
	protocol: txn.MySQL, xa: true, lateSnapshot: true,
	deadlockEnds: true, beginCommits: true, foldsSavepoints: true, replacesSavepoints: true,
}

func (mysql) traits() *traits { return &mysqlTraits }

var temporaryDDL = regexp.MustCompile(`^(CREATE|CREATE OR REPLACE|DROP) TEMPORARY\b`)

func (mysql) effect(words opening) effect {
	switch verb := words.verb(); verb {
	case "LOCK", "OPTIMIZE", "REPAIR", "CHECK", "FLUSH", "RESET", "INSTALL", "UNINSTALL", "CACHE":
		return commitEffect
	case "ANALYZE":
		if slices.Contains(strings.Fields(string(words)), "TABLE") {
			return commitEffect
		}
		return unknownEffect
	default:
		if e := standardEffect(verb); e != schemaEffect {
			return e
		}
	}
	if temporaryDDL.MatchString(string(words)) {
		return noEffect
	}
	return commitEffect
}

// changed has nothing to ask: an ordinary user cannot see what InnoDB has logged.
func (mysql) changed(_ context.Context, _ member.Conn, p progress) (rows, schema bool, err error) {
	return p.opaque, false, nil
}

func (mysql) defaultIsolation(ctx context.Context, conn member.Conn) (driver.IsolationLevel, error) {
	const renamedInMariaDB = 110101
	if mode := conn.Info().Mode; mode.MariaDB && mode.Version < renamedInMariaDB {
		return askIsolation(ctx, conn, "SELECT @@tx_isolation LIMIT 1")
	}
	return askIsolation(ctx, conn, "SELECT @@transaction_isolation LIMIT 1")
}

func (mysql) view(level sql.IsolationLevel) view {
	switch level {
	case sql.LevelReadCommitted:
		return movingView
	case sql.LevelRepeatableRead:
		return fixedView
	}
	return currentView
}

func (mysql) beginSnapshot(ctx context.Context, w *wire) error {
	level, err := w.defaultIsolation(ctx, mysql{})
	if err != nil {
		return err
	}
	if wanted := driver.IsolationLevel(sql.LevelRepeatableRead); level != wanted {
		if err := send(ctx, w.conn, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
			return err
		}
	}
	// The snapshot must be taken even if our table turns out not to exist.
	return send(ctx, w.conn, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
}

// takeSnapshot reads any table, since XA START has no WITH CONSISTENT SNAPSHOT.
func (mysql) takeSnapshot(ctx context.Context, conn member.Conn) error {
	tables, err := plainConn{conn}.Query(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND engine = 'InnoDB' LIMIT 1")
	if err != nil || len(tables) == 0 {
		return err
	}
	err = send(ctx, conn, "SELECT 1 FROM "+dialect.For(sqltype.MySQL).Quote(texts(tables[0])[0])+" LIMIT 1")
	if fault := txn.Classify(err); fault == txn.NoTable || fault == txn.Denied {
		return nil
	}
	return err
}

// beginXA opens a branch that can be prepared.
func (w *wire) beginXA(ctx context.Context, level driver.IsolationLevel, xid string) error {
	// From this version on MySQL refuses temporary tables in a branch, unless the branch stays with its connection.
	const detachesSince = 80029
	conn := w.conn
	if mode := conn.Info().Mode; !w.keepsXA && !mode.MariaDB && mode.Version >= detachesSince {
		if err := send(ctx, conn, "SET SESSION xa_detach_on_prepare = OFF"); err != nil {
			return err
		}
		w.keepsXA = true
	}
	if level == 0 {
		return send(ctx, conn, "XA START '"+xid+"'")
	}
	err := send(ctx, conn, "SET TRANSACTION ISOLATION LEVEL "+sql.IsolationLevel(level).String(), "XA START '"+xid+"'")
	if err != nil {
		conn.Close() // the level would apply to whatever transaction came next
	}
	return err
}

func (e mysql) limitLocks(ctx context.Context, conn member.Conn, d time.Duration) (*lockLimit, error) {
	was, err := queryRow(ctx, conn, "SELECT @@innodb_lock_wait_timeout, @@lock_wait_timeout LIMIT 1")
	if err != nil {
		return nil, err
	}
	const set = "SET SESSION innodb_lock_wait_timeout = LEAST(%[1]s, %[3]v), SESSION lock_wait_timeout = LEAST(%[2]s, %[4]v)"
	seconds := int64(e.lockWait(d) / time.Second)
	return &lockLimit{set: fmt.Sprintf(set, was[0], was[1], seconds, seconds), lift: fmt.Sprintf(set, was[0], was[1], was[0], was[1])}, nil
}

func (mysql) lockWait(d time.Duration) time.Duration {
	return max(d.Truncate(time.Second), time.Second)
}

var autocommitOn = regexp.MustCompile(`(?i)autocommit\W*=\s*'?(1|on|true|default)\b`)

func (mysql) reach(c *syntax.Setting, st dialect.Statement, _ bool) (reach, error) {
	switch {
	case c.Verb == "USE":
		return 0, api.Unsupportedf("USE: each member's database is the one in its URL")
	case c.Global:
		return onAllNow, nil
	case slices.Contains(c.Names, "autocommit") && !autocommitOn.MatchString(st.SQL):
		return 0, api.Unsupportedf("SET autocommit to anything but 1: start transactions with BEGIN or DB.BeginTx")
	}
	return forSession, nil
}

// replayable reads the values back unless all are constants: @n + 1 or UUID() would give others elsewhere.
func (mysql) replayable(ctx context.Context, conn member.Conn, c *syntax.Setting, st dialect.Statement) (dialect.Statement, error) {
	computed := func(e syntax.Expr) bool {
		_, constant := e.(*syntax.Literal)
		return e != nil && !constant
	}
	if !slices.ContainsFunc(c.Values, computed) {
		return st, nil
	}
	quote := dialect.For(sqltype.MySQL).Quote
	var assignments []string
	for _, name := range c.Names {
		names := []string{name}
		if name == "names" {
			names = []string{"character_set_client", "character_set_results", "collation_connection"}
		}
		for _, name := range names {
			variable := "@@SESSION." + quote(name)
			if user, ok := strings.CutPrefix(name, "@"); ok {
				variable = "@" + quote(user)
			} else if conn.Info().Mode.MariaDB && (name == "transaction_isolation" || name == "transaction_read_only") {
				variable = "@@SESSION.tx" + strings.TrimPrefix(name, "transaction")
			}
			value, err := mysqlLiteral(ctx, conn, variable)
			if err != nil {
				return st, err
			}
			assignments = append(assignments, variable+" = "+value)
		}
	}
	return dialect.Statement{SQL: "SET " + strings.Join(assignments, ", ")}, nil
}

// mysqlLiteral spells a variable's value with its type and collation.
func mysqlLiteral(ctx context.Context, conn member.Conn, variable string) (string, error) {
	rows, err := conn.Query(ctx, dialect.Statement{Once: true,
		SQL: fmt.Sprintf("SELECT %[1]s, HEX(CAST(%[1]s AS BINARY)), CHARSET(%[1]s), COLLATION(%[1]s) LIMIT 1", variable)})
	if err != nil {
		return "", err
	}
	b, err := buffer(0, rows, "", nil)
	if err != nil {
		return "", err
	}
	row, typeName := texts(b.Rows[0]), b.Types[0].DatabaseType
	switch {
	case b.Rows[0][0] == nil:
		return "NULL", nil
	case typeName == "DOUBLE" && !strings.Contains(row[0], "e"):
		return row[0] + "e0", nil
	case typeName == "DOUBLE" || typeName == "DECIMAL" || strings.HasSuffix(typeName, "INT"):
		return row[0], nil
	}
	return fmt.Sprintf("CONVERT(x'%s' USING `%s`) COLLATE `%s`", row[1], row[2], row[3]), nil
}
