package exec

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/member"
	"github.com/federate/federate/internal/plan"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/merge"
)

// inquire answers a statement about the catalog.
func (c *Conn) inquire(r *request, st *statement) (out outcome, err error) {
	if !st.Inquiry.Settled(r.args) {
		c.refresh(r, st.Needs.Wanted.Minus(r.down), false)
		var members route.Set
		if st, members, err = c.prepare(r); err != nil {
			return out, err
		}
		if st.Inquiry == nil {
			return c.dispatch(r, st, members)
		}
	}
	via := c.newInquirer(r, st)
	answer, err := st.Inquiry.Answer(r.args, via)
	if errors.Is(err, plan.ErrUndescribed) {
		err = api.Unsupportedf("a query on the catalogs of several members, a part of which a member rejects: run it with OnMember to see why")
	}
	if err != nil {
		return out, err
	}
	c.report(r, via.asked.With(answer.Member), c.missed(r, st))
	var rows Rows
	switch {
	case answer.Model != nil:
		rows, err = c.askModel(r.ctx, answer)
	case st.Kind == plan.Reads:
		rows, err = c.session.Query(r.ctx, answer.Member, answer.Statement)
	case r.wantsRows:
		rows, err = c.session.QueryWrite(r.ctx, answer.Member, answer.Statement)
	default:
		out.result, err = c.session.Exec(r.ctx, answer.Member, answer.Statement)
		return out, err
	}
	if err == nil && answer.Edit != nil {
		types := rows.Types()
		var all [][]driver.Value
		if all, err = merge.Collect(widthOf{rows, len(types)}, "catalog", via.budget); err == nil {
			rows = bufferedRows(types, answer.Edit(all))
		}
	}
	return c.deliver(r, rows, err)
}

// inquirer reads for an inquiry, within the user's transaction if there is one.
type inquirer struct {
	*Conn
	request  *request
	describe plan.Describer
	budget   *merge.Budget
	asked    route.Set
}

func (c *Conn) newInquirer(r *request, st *statement) *inquirer {
	return &inquirer{Conn: c, request: r, describe: c.describer(r, st), budget: merge.NewBudget(c.options.MaxMemory)}
}

type recallKey struct {
	member int
	sql    string
}

func (q *inquirer) Read(m int, st dialect.Statement) (plan.Result, error) {
	rows, err := q.session.Query(q.request.ctx, m, st)
	if err != nil {
		return plan.Result{}, err
	}
	q.asked = q.asked.With(m)
	result := plan.Result{Columns: rows.Columns()}
	result.Rows, err = merge.Collect(rows, "catalog", q.budget)
	return result, err
}

func (q *inquirer) Recall(m int, sql string) (plan.Result, error) {
	if result, ok := q.recalled.Get(recallKey{m, sql}); ok {
		return result, nil
	}
	result, err := q.Read(m, dialect.Statement{SQL: sql, Once: true})
	if err == nil {
		q.recalled.Add(recallKey{m, sql}, result)
	}
	return result, err
}

func (q *inquirer) Describe(members route.Set, query func(int) (dialect.Statement, error), width int) ([]sqltype.Type, error) {
	return q.describe(members, query, width)
}

// askModel runs a statement on a SQLite database in memory that has the federation's definitions and no rows.
func (c *Conn) askModel(ctx context.Context, answer plan.Answer) (_ Rows, err error) {
	url, err := member.ParseURL("sqlite::memory:")
	if err != nil {
		return nil, err
	}
	connector, err := member.NewConnector(url, member.Options{})
	if err != nil {
		return nil, err
	}
	defer connector.Close()
	conn, err := connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, create := range answer.Model {
		// A virtual table makes its own tables, which are listed too.
		if _, err := conn.Exec(ctx, dialect.Statement{SQL: create, Once: true}); err != nil && !strings.HasSuffix(err.Error(), "already exists") {
			return nil, api.Unsupportedf("a PRAGMA on the definitions of several members, one of which cannot be repeated (%v): use OnMember", err)
		}
	}
	rows, err := conn.Query(ctx, answer.Statement)
	if err != nil {
		return nil, err
	}
	return c.buffer(rows)
}
