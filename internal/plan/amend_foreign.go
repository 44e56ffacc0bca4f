package plan

import "slices"

// Members of another engine cannot run the user's text. So an amendment reads its rows by a query on the federation,
// locks them by key, and hands the writes back to the planner, which translates them.

// pickTranslated returns the values that a.pick would, less the member.
func (a *amendment) pickTranslated(j *job) ([]tuple, error) {
	t := a.table
	picked, err := j.query(a.query)
	if err != nil {
		return nil, err
	}
	rows := make([]tuple, len(picked))
	for i, values := range picked {
		rows[i] = a.widened(values[1:], a.columns)
	}
	locked, err := j.rowsWith(a.key, t.parts(a.key), except(wholeKeys(rows, a.key), nil))
	if err != nil {
		return nil, err
	}
	at := map[string]int64{}
	for m, own := range locked {
		for _, row := range own {
			at[imprint(keyOfRow(row, a.columns))] = int64(m)
		}
	}
	for i, row := range rows {
		m, unchanged := at[imprint(keyOfRow(row, a.columns))]
		if !unchanged {
			return nil, &Again{&Violation{Kind: ConcurrentChange}}
		}
		picked[i][0] = m
	}
	return picked, nil
}

// runOn runs a statement for each batch of rows, which it names by key.
func (a *amendment) runOn(j *job, rows []tuple, head, tail template) (out Outcome, err error) {
	t := a.table
	conditions := []template{{text("1 = 0")}}
	if len(rows) > 0 {
		conditions = nil
	}
	for batch := range slices.Chunk(rows, matchBatch) {
		lists := make([][]piece, len(batch))
		for i, row := range batch {
			for _, column := range a.key {
				lists[i] = append(lists[i], argumentFor(t.columns[column].Type, row[column]))
			}
		}
		conditions = append(conditions, listed(t, a.key, lists))
	}
	for _, where := range conditions {
		if err := j.runNested(&out, compose(head, text(" WHERE "), where, tail), true, tail != nil); err != nil {
			return out, err
		}
	}
	return out, nil
}

func (a *amendment) writeTranslated(j *job, rows *passage) (out Outcome, err error) {
	switch staying := rows.staying.all(); {
	case a.deletes, a.byValue && len(staying) == 0: // without rows, it only names the columns of RETURNING
		out, err = a.runOn(j, staying, compose(text("DELETE FROM "), a.from), a.tail)
	case a.byValue:
		out, err = a.updateByValue(j, staying, rows.updated)
	default:
		out, err = a.runOn(j, staying, a.head, a.tail)
	}
	if err != nil || len(rows.leaving) == 0 {
		return out, err
	}
	if err := j.closeGate(membersOf(rows.arriving)); err != nil {
		return out, err
	}
	if err := j.mayMove(rows.leaving); err != nil {
		return out, err
	}
	if _, err := a.runOn(j, rows.leaving.all(), template{text("DELETE FROM "), logicalName(a.table)}, nil); err != nil {
		return out, err
	}
	for m := range a.table.holders.All() {
		for _, sql := range j.insertsOf(rows.arriving[m], logicalName(a.table), a.alias, a.tail) {
			if err := j.runNested(&out, asArguments(sql), true, a.returns); err != nil {
				return out, err
			}
		}
	}
	return out, nil
}

func (a *amendment) updateByValue(j *job, rows []tuple, next [][]piece) (out Outcome, err error) {
	for i := range rows {
		sets := make([]template, len(a.sets))
		for k, column := range a.sets {
			sets[k] = asArguments(template{columnOf(a.table, column), text(" = "), next[i][column]})
		}
		own, err := a.runOn(j, rows[i:i+1], compose(text("UPDATE "), a.from, text(" SET "), joined(sets, ", ")), a.tail)
		if err != nil {
			return out, err
		}
		out.Affected, out.Rows, out.Last = out.Affected+own.Affected, append(out.Rows, own.Rows...), own.Last
	}
	return out, nil
}

// asArguments spells the values that a template stores as a user would pass them.
func asArguments(sql template) template {
	sql = slices.Clone(sql)
	for i, p := range sql {
		if a, ok := p.(assigned); ok {
			sql[i] = argumentFor(a.typ, a.value)
		}
	}
	return sql
}

// findTranslated is findWritten where members may not understand the values' text. The federation finds the rows.
func (j *job) findTranslated(finders [][]int, written map[int][][]piece) (images, error) {
	t, all := j.table, images{}
	for m := range t.searched().All() {
		for _, columns := range finders {
			for batch := range slices.Chunk(written[m], matchBatch) {
				lists := make([][]piece, len(batch))
				for i, row := range batch {
					lists[i] = piecesAt(row, columns)
				}
				items := make([]template, len(j.read))
				for i, part := range j.readParts() {
					items[i] = wrapped(carrier(j.run.env.dialect(), part.typ), template{part.on(t)})
				}
				sql := compose(text("SELECT "), joined(items, ", "), text(" FROM "), logicalName(t), text(" WHERE "), listed(t, columns, lists))
				rows, err := j.query(asArguments(sql))
				if err != nil {
					return nil, err
				}
				for _, values := range rows {
					row, owner := j.widened(values, j.read), m
					if t.sharder != nil {
						if owner, err = t.ownerOf(row[t.key]); err != nil {
							return nil, err
						}
					}
					all[owner] = append(all[owner], row)
				}
			}
		}
	}
	return all, nil
}
