package plan

import (
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/syntax"
)

// Engines resolve conflicts too differently to translate. So where a table has members of another engine, each row
// becomes an INSERT, an UPDATE, or a DELETE and an INSERT, which the planner translates and which have their own duties.

// proposed stands in an upsert's text for a column of the row that was to be inserted.
type proposed struct{ column int }

func (proposed) write(*writer) error { return errDeclined }

// planTranslated prints the UPDATE that an upsert amounts to.
func (c *conflicts) planTranslated(p *planner) error {
	node, t := c.node, c.table
	if len(node.Upserts) > 1 || len(node.Upserts) > 0 && node.Resolution != "" || len(node.RowAlias.Columns) > 0 || len(c.keys) == 0 ||
		slices.ContainsFunc(c.keys, func(key *uniqueKey) bool { return !key.isPlain() }) {
		return api.Unsupportedf("resolving this conflict in table %q on member %q, whose engine is not the home member's: "+
			"UPDATE first, and INSERT if no row matched", t, p.Names[t.foreign.First()])
	}
	if !c.updates {
		return nil
	}
	defer p.undo(len(p.edits))
	upsert := node.Upserts[0]
	syntax.Walk(upsert, func(n syntax.Node) bool {
		e, isExpr := n.(syntax.Expr)
		for column := 0; isExpr && column < len(t.columns); column++ {
			if p.isInsertedColumn(e, t, column) {
				p.replace(e, template{proposed{column}})
				return false
			}
		}
		return true
	})
	c.update = compose(text("UPDATE "), p.print(node.Table), text(" SET "), p.between(upsert.Set[0].Start, upsert.Set[len(upsert.Set)-1].End))
	if upsert.Where != nil {
		c.condition = compose(text(" AND "), parenthesised(p.print(upsert.Where)))
	}
	return nil
}

func (c *conflicts) resolveTranslated(j *job, entries []*entry) (out Outcome, err error) {
	if len(entries) == 0 {
		return c.send(j, nil)
	}
	seen := map[string]bool{}
	for _, e := range entries {
		key, before := keyOfRow(e.values, c.keys[0].columns), out.Affected
		if c.updates && c.writeTraits().UpdatesOnce && !hasNull(key) && seen[imprint(key)] {
			return out, &Violation{Kind: UpdatedTwice}
		}
		if err := c.resolveRow(j, e, &out); err != nil {
			return out, err
		}
		seen[imprint(key)] = out.Affected > before
	}
	out.LastMember = c.Rules.Home
	return out, nil
}

func (c *conflicts) resolveRow(j *job, e *entry, out *Outcome) error {
	t, returns := c.table, c.returning != nil
	for _, key := range c.keys {
		if c.wantsID(e) && slices.Contains(key.columns, c.id) {
			continue
		}
		where := asArguments(compose(text(" WHERE "), listed(t, key.columns, [][]piece{piecesAt(e.pieces, key.columns)})))
		rows, err := j.query(compose(text("SELECT 1 FROM "), logicalName(t), where))
		var own Outcome
		switch {
		case err != nil:
			return err
		case len(rows) == 0:
			continue
		case c.replaces:
			if err = j.runNested(&own, compose(text("DELETE FROM "), logicalName(t), where), false, false); c.writeTraits().CountsConflicts {
				out.Affected += own.Affected
			}
			if err != nil && !c.writeTraits().ChecksEachRow && slices.ContainsFunc(j.children, func(r *reference) bool { return isNoAction(r.OnDelete) }) {
				return api.Unsupportedf("REPLACE of a row that others refer to, in table %q on members of several engines (%v): use an upsert", t, err)
			}
			if err != nil {
				return err
			}
			continue
		case c.updates:
			err = j.runNested(&own, compose(c.proposing(c.update, e), where, c.proposing(c.condition, e), c.returning), false, returns)
		case returns: // only for the names of its columns
			err = j.runNested(&own, compose(text("DELETE FROM "), c.target, text(" WHERE 1 = 0"), c.returning), true, true)
		}
		if c.writeTraits().CountsConflicts {
			own.Affected *= 2
		}
		out.Affected, out.Rows = out.Affected+own.Affected, append(out.Rows, own.Rows...)
		return err
	}
	columns := slices.DeleteFunc(allOfColumns(t), func(column int) bool { return e.pieces[column] == nil })
	overriding := text("")
	if e.generated || c.node.Overriding != "" {
		overriding = c.overriding(t)
	}
	first := out.Last
	err := j.runNested(out, asArguments(compose(text("INSERT INTO "), c.target, c.columnList(t, columns), overriding,
		text(" VALUES "), compose(valuesList(e.pieces, columns)...), c.returning)), false, returns)
	if first != nil && c.writeTraits().SetsLastID.Before != "" {
		out.Last = first
	}
	if j.db.IsDuplicate(err) {
		return &Again{err} // another transaction may have stored it just now
	}
	return err
}

// proposing puts a row's values into an upsert's text.
func (c *conflicts) proposing(sql template, e *entry) template {
	var filled template
	for _, p := range sql {
		if value, ok := p.(proposed); ok {
			own := e.pieces[value.column]
			if own == nil {
				own = c.defaultOf(c.table, value.column)
			}
			p = wrapped(comparedWith(c.table, value.column), parenthesised(asArguments(compose(own))))
		}
		filled = compose(filled, p)
	}
	return filled
}
