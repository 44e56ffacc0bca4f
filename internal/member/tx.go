package member

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
)

// isolationClause returns " ISOLATION LEVEL …", or nothing for the default.
func isolationClause(opts driver.TxOptions) (string, error) {
	switch level := sql.IsolationLevel(opts.Isolation); level {
	case sql.LevelDefault:
		return "", nil
	case sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
		return " ISOLATION LEVEL " + strings.ToUpper(level.String()), nil
	default:
		return "", fmt.Errorf("isolation level %s is not supported", level)
	}
}

func accessClause(opts driver.TxOptions) string {
	if opts.ReadOnly {
		return " READ ONLY"
	}
	return ""
}

func (c *conn) Commit(ctx context.Context) error {
	err := c.run(ctx, "COMMIT")
	if err != nil {
		_ = c.Rollback(ctx) // SQLite keeps a transaction that it could not commit
	}
	return err
}

// Rollback runs even if ctx is done, so that no lock is left behind.
func (c *conn) Rollback(ctx context.Context) error {
	if c.Valid() && c.engine.TxState() == Idle {
		return nil
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	return c.run(ctx, "ROLLBACK")
}
