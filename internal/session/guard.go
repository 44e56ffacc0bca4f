package session

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/federate/federate/internal/api"
)

// fileGuard keeps a mistyped SQLite path from passing for an empty member.
type fileGuard struct {
	mu sync.Mutex
	// checked means that the missing files have had their chance to be created.
	checked bool
}

// checkFiles returns an error if member i's file is missing and must not be created. In a federation
// that has no table yet it creates all missing files, since the first table would rule that out.
func (f *Federation) checkFiles(ctx context.Context, i int) error {
	if f.files.Empty() || f.Len() == 1 {
		return nil
	}
	own := f.members[i].Connector
	f.guard.mu.Lock()
	defer f.guard.mu.Unlock()
	if f.guard.checked && !own.Missing() {
		return nil
	}
	err := f.createMissingFiles(ctx)
	f.guard.checked = ctx.Err() == nil
	// Another process may have created the file, and then the tables, in the meantime.
	if err == nil || !own.Missing() {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &api.MemberError{Member: f.Name(i), Step: "open", Unavailable: true,
		Err: fmt.Errorf("its file does not exist, and %w: correct the path, or add mode=rwc to create it", err)}
}

func (f *Federation) createMissingFiles(ctx context.Context) error {
	var missing, present []int
	for i, m := range f.members {
		if m.Connector.Missing() {
			missing = append(missing, i)
		} else {
			present = append(present, i)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for _, i := range present {
		if held, err := f.holdsTables(ctx, i); err != nil {
			return fmt.Errorf("member %q may hold tables (%v)", f.Name(i), err)
		} else if held {
			return fmt.Errorf("member %q holds tables", f.Name(i))
		}
	}
	var errs []error
	for _, i := range missing {
		_, err := f.holdsTables(ctx, i)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("cannot be created (%v)", err)
	}
	return nil
}

func (f *Federation) holdsTables(ctx context.Context, i int) (bool, error) {
	if limit := f.options.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	conn, err := f.dial(ctx, i)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	schema, err := conn.Schema(ctx)
	if err != nil {
		return false, err
	}
	for _, table := range schema.Tables {
		if !isOurTable(table.Name) {
			return true, nil
		}
	}
	return false, nil
}

func isOurTable(name string) bool {
	return name == "federate_txn" || name == "federate_outcome" || name == "federate_redo"
}
