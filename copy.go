package federate

import (
	"context"
	"database/sql/driver"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/exec"
)

// copyStmt adapts COPY … FROM STDIN to database/sql, as lib/pq does.
type copyStmt struct{ *exec.Copy }

var _ driver.StmtExecContext = copyStmt{}

func (copyStmt) NumInput() int { return -1 }

func (s copyStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.Copy.Exec(ctx, args)
}

func (s copyStmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), numbered(args))
}

func (copyStmt) Query([]driver.Value) (driver.Rows, error) {
	return nil, api.Unsupportedf("Query on a COPY statement: send each row with Exec")
}
