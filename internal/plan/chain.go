package plan

import (
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
)

// chain is a statement whose WITH clause changes rows. Each change runs as a statement of its own, and the rows that
// it returns then stand in its place. That is the same only while no part can see what another has changed.
type chain struct {
	changes []chained
	last    template
}

type chained struct {
	sql      template
	returned *Input
}

// planChain returns no plan unless the statement's WITH clause changes rows.
func planChain(s *statement, args Args, describe Describer) (*Plan, error) {
	inCTEs := slices.DeleteFunc(slices.Clone(s.writes), func(w *write) bool { return w == s.write })
	if len(inCTEs) == 0 {
		return nil, nil
	}
	p := &planner{rewriter: newRewriter(s), args: args, describe: describe}
	c := &chain{}
	for i, own := range s.top.ctes {
		if own.write == nil {
			continue
		}
		if err := p.refuseOverlap(own); err != nil {
			return nil, err
		}
		step := chained{sql: p.print(own.node.Body)}
		if i > 0 {
			step.sql = compose(p.between(s.top.with.Start, s.top.ctes[i-1].node.End), text(" "), step.sql)
		}
		rows := template{text("SELECT 1")}
		if own.write.returning {
			var err error
			if step.returned, err = p.returnedBy(own.write); err != nil {
				return nil, err
			}
			rows = template{text("SELECT * FROM "), &relation{input: step.returned}, text(" federate_returned")}
		}
		p.replace(own.node.Body, rows)
		c.changes = append(c.changes, step)
	}
	if len(c.changes) < len(inCTEs) {
		return nil, errChain("below the top level")
	}
	c.last = p.print(s.tree)
	return &Plan{Write: &Write{Procedure: c}, env: s.Env}, nil
}

func errChain(why string) error {
	return api.Unsupportedf("a WITH clause that changes rows across members, %s: send each change as a statement of its own, in a transaction", why)
}

func (p *planner) refuseOverlap(own *cte) error {
	if own.write.query.with != nil {
		return errChain("with a WITH clause of its own")
	}
	for _, target := range own.write.targets {
		// What comes before it may feed it, but would be read again by what comes after.
		if slices.ContainsFunc(p.sources, func(src *source) bool {
			return src.table == target.table && !own.node.Contains(src.node.Pos()) && !p.feedsOnly(src, own)
		}) {
			return errChain("of a table that the statement also uses elsewhere")
		}
	}
	return nil
}

// feedsOnly reports whether a table is read in a CTE that only own reads.
func (p *planner) feedsOnly(src *source, own *cte) bool {
	return slices.ContainsFunc(p.top.ctes, func(c *cte) bool {
		return c.write == nil && c.node.Contains(src.node.Pos()) &&
			!slices.ContainsFunc(c.readers, func(reader *source) bool { return !own.node.Contains(reader.node.Pos()) })
	})
}

func (p *planner) returnedBy(w *write) (*Input, error) {
	if w.query.open || len(w.targets) != 1 {
		return nil, errChain("whose RETURNING has columns that are not known")
	}
	target, in := w.targets[0], &Input{what: "returned rows"}
	for _, o := range w.query.outputs {
		typ, known := p.declaredType(o.expr)
		if !known {
			types, err := p.describeSelect(target.table.holders.Minus(target.table.foreign), []template{p.print(o.expr)}, compose(text(" FROM "), p.print(target.node)))
			if err != nil {
				return nil, err
			}
			typ = types[0]
		}
		if p.needsCarrying(typ) {
			return nil, errChain("returning a value of type " + typ.Name)
		}
		in.columns = append(in.columns, dialect.Column{Name: o.name, Type: typ})
	}
	return in, nil
}

func (*chain) Repeats() bool { return false }

func (c *chain) describe(e *explainer) {
	for _, step := range append(slices.Clone(c.changes), chained{sql: c.last}) {
		st, _ := e.run.render(step.sql, e.run.env.Rules.Home) // while it is explained, no piece fails
		e.node("run by itself: " + oneLine(st.SQL))
	}
}

func (c *chain) Perform(run *Run, db Store) (out Outcome, err error) {
	j := &job{run: run, db: db}
	for _, step := range c.changes {
		if step.returned == nil {
			err = j.cascade(step.sql)
		} else {
			run.Rows[step.returned], err = j.query(step.sql)
		}
		if err != nil {
			return out, err
		}
	}
	return out, j.runNested(&out, c.last, false, true)
}
