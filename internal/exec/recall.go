package exec

import (
	"database/sql/driver"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/plan"
	"github.com/federate/federate/internal/route"
)

// knowsLastID reports whether the statement goes whole to the member that has the session's last generated id.
func (c *Conn) knowsLastID(members route.Set) bool {
	last := c.precedents[plan.LastInsert]
	return members.Len() == 1 && (members == last || (last.Empty() && members.Has(c.home())))
}

// recall asks for the session's last generated id, and runs the statement with that in place of the call.
func (c *Conn) recall(r *request, st *statement) (outcome, error) {
	asked, err := c.run(&request{ctx: r.ctx, sql: st.Recall.Query, wantsRows: true})
	if err != nil {
		return outcome{}, err
	}
	row := make([]driver.Value, 1)
	err = asked.rows.Next(row)
	if closeErr := asked.rows.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return outcome{}, err
	}
	id, ok := row[0].(int64)
	if unsigned, isUnsigned := row[0].(uint64); isUnsigned && unsigned>>63 == 0 {
		id, ok = int64(unsigned), true
	}
	if !ok {
		return outcome{}, api.Unsupportedf("a last generated id past 2^63 in a statement across members: pass it as an argument")
	}
	own := *r
	if own.sql, err = st.Recall.With(id); err != nil {
		return outcome{}, err
	}
	return c.run(&own)
}
