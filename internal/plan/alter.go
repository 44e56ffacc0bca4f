package plan

import (
	"cmp"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// unfilled refuses DDL that would leave a table's rows where its rule does not put them, if it has any.
type unfilled struct {
	probe   *Ask
	refusal error
}

func (u *unfilled) Verify(_ *Run, read func(Step) ([][]driver.Value, error)) error {
	rows, err := read(u.probe)
	if err == nil && len(rows) > 0 {
		return u.refusal
	}
	return err
}

func (u *unfilled) steps() []Step        { return []Step{u.probe} }
func (u *unfilled) explain(e *explainer) { e.node("check that the table is empty", u.probe) }

func (d *definition) onlyIfEmpty(t *table, refusal error) {
	probe := siteOn(t.found).ask("look for rows", template{text("SELECT 1 FROM "), tableName{t}, text(" LIMIT 1")})
	d.checks = append(d.checks, &unfilled{probe, refusal})
}

// wordsBefore returns the statement's tokens before an offset, nearest first and in upper case.
func (d *definition) wordsBefore(offset, most int) []string {
	tokens := d.src.TokensIn(syntax.Span{Start: d.def.Start, End: offset})
	words := make([]string, most)
	for i := range min(most, len(tokens)) {
		words[i] = strings.ToUpper(d.src.Slice(tokens[len(tokens)-1-i].Span))
	}
	return words
}

// action returns the tokens from an offset to the end of that action of ALTER TABLE.
func (d *definition) action(offset int) []syntax.Token {
	tokens, depth := d.src.TokensIn(syntax.Span{Start: offset, End: d.def.End}), 0
	for i, token := range tokens {
		switch d.src.Slice(token.Span) {
		case "(", "[":
			depth++
		case ")", "]":
			depth--
		case ",":
			if depth == 0 {
				return tokens[:i]
			}
		}
	}
	return tokens
}

func (d *definition) wordAt(tokens []syntax.Token, words ...string) int {
	return slices.IndexFunc(tokens, func(token syntax.Token) bool {
		return token.Kind == syntax.Word && slices.Contains(words, strings.ToUpper(d.src.Slice(token.Span)))
	})
}

// refuseKeyChange refuses to take a shard key away, or to change which member its values belong to.
func (d *definition) refuseKeyChange(t *table) error {
	if t.sharder == nil || d.def.Verb != "ALTER" {
		return nil
	}
	key := t.columns[t.key]
	moves := key.Type.Class == sqltype.Text && d.wordAt(d.src.Tokens, "CONVERT") >= 0
	for _, changed := range d.def.Changed {
		if !strings.EqualFold(changed.Name, key.Name) {
			continue
		}
		verb := slices.DeleteFunc(d.wordsBefore(changed.Start, 4), func(word string) bool { return word == "COLUMN" || word == "IF" || word == "EXISTS" })[0]
		if verb == "ALTER" {
			moves = moves || !d.retypesAlike(key.Type, changed)
			continue
		}
		c, declared := d.redeclared(verb, changed)
		if c == nil || !strings.EqualFold(c.Name.Name, key.Name) {
			return api.Unsupportedf("dropping or renaming column %q of table %q, which shardKey names: use OnMember, and change the DSN", key.Name, t)
		}
		collation := cmp.Or(c.Collation, d.defaultCollation().Name)
		recollated := !strings.EqualFold(strings.Trim(collation, "`"), strings.Trim(key.Type.Collation.Name, "`")) ||
			c.Collation == "" && d.wordAt(d.action(changed.Start), "CHARSET", "SET", "BINARY") >= 0
		moves = moves || !d.holdsAlike(key.Type, declared) || (key.Type.Class == sqltype.Text && recollated)
	}
	if moves {
		d.onlyIfEmpty(t, api.Unsupportedf("this change to column %q of table %q, which shardKey names, may change the member that a row belongs to: "+
			"create a table with the new column, and copy the rows with INSERT … SELECT", key.Name, t))
	}
	return nil
}

// redeclared returns the column that MySQL's MODIFY or CHANGE declares, and the text of its type.
func (d *definition) redeclared(verb string, column syntax.Ident) (*syntax.ColumnDef, string) {
	tokens := d.action(column.Start)
	if verb == "CHANGE" {
		tokens = tokens[1:]
	} else if verb != "MODIFY" {
		return nil, ""
	}
	src, err := syntax.Lex(d.src.Mode, "ALTER TABLE t ADD COLUMN "+d.src.Slice(spanOf(tokens)))
	if err != nil {
		return nil, ""
	}
	tree, _ := src.Parse()
	if def, ok := tree.(*syntax.Definition); ok && len(def.Columns) == 1 {
		return def.Columns[0], src.Slice(def.Columns[0].Type)
	}
	return nil, ""
}

func spanOf(tokens []syntax.Token) syntax.Span {
	if len(tokens) == 0 {
		return syntax.Span{}
	}
	return syntax.Span{Start: tokens[0].Start, End: tokens[len(tokens)-1].End}
}

// holdsAlike reports whether the declared type keeps each value as it is, or else fails on it.
func (d *definition) holdsAlike(old sqltype.Type, declared string) bool {
	t := sqltype.Declared(d.engine(), declared)
	unlimited := t.Class == sqltype.Decimal && t.Precision == 0 && d.engine() == sqltype.Postgres
	return t.Class == old.Class && (t.Scale >= old.Scale || unlimited) && (t.Length == 0 || (old.Length > 0 && t.Length >= old.Length)) &&
		(t.Class != sqltype.Enum || strings.HasPrefix(t.Labels, old.Labels))
}

// retypesAlike reads PostgreSQL's column TYPE t [USING column::t].
func (d *definition) retypesAlike(old sqltype.Type, column syntax.Ident) bool {
	tokens := d.action(column.End)
	tokens = tokens[d.wordAt(tokens, "TYPE")+1:]
	if using := d.wordAt(tokens, "USING"); using > 0 {
		spelled := func(tokens []syntax.Token) string {
			var words []string
			for _, token := range tokens {
				words = append(words, strings.ToLower(strings.Trim(d.src.Slice(token.Span), `"`)))
			}
			return strings.Join(words, " ")
		}
		name, value := strings.ToLower(column.Name), spelled(tokens[using+1:])
		if tokens = tokens[:using]; value != name && value != name+" :: "+spelled(tokens) {
			return false
		}
	}
	return d.wordAt(tokens, "COLLATE") < 0 && d.holdsAlike(old, d.src.Slice(spanOf(tokens)))
}

// placedAlike reports whether the rows of one table could be those of the other, each on the member where it is.
func placedAlike(a, b *table) bool {
	if a.holders != b.holders || a.placement != b.placement {
		return a.holders == b.holders && a.holders.Len() == 1
	}
	return a.placement != sharded || (strings.EqualFold(a.rule.Column, b.rule.Column) && a.rule.Method.String() == b.rule.Method.String())
}

// renameMembers returns where a rename must run, and refuses a new name whose rule would read the rows as another table.
func (d *definition) renameMembers(from, to *table) (route.Set, error) {
	members := d.holdersOf(from)
	freed := slices.ContainsFunc(d.def.Names, func(name syntax.Name) bool { return d.locateName(name).def == to.def })
	switch clash := from.found.Intersect(to.found); {
	case from.def == nil:
		return members, nil
	case to.def == nil || freed:
	case !clash.Empty():
		return route.Only(clash.First()), nil // the engine says that the name is taken
	case !from.ruled || !from.holders.Covers(to.found): // else it finishes a rename that stopped half way
		return members, api.Unsupportedf("renaming table %q to %q, which member %q has already: drop that one first", from, to, d.Names[to.defAt])
	}
	switch {
	case placedAlike(from, to), !to.ruled && from.placement != replicated: // its rows are the union of the members', as before
	case d.traits().KeepsDefinitions && !from.def.IsView:
		d.steps = d.moveTable(from, to)
	case to.holders == from.holders && to.placement == sharded && from.placement == spread:
		// The guard checks that the rows fit the shard key.
	case to.holders == from.holders:
		d.onlyIfEmpty(from, errRename(from, to))
	default:
		return members, errRename(from, to)
	}
	return members, nil
}

func errRename(from, to *table) error {
	return api.Unsupportedf("renaming table %q to %q, which the DSN places differently: give both names the same rule", from, to)
}

// sharesRows reports whether a related table's rows become, or stop being, the table's: all but LIKE.
func (d *definition) sharesRows(related syntax.Name) bool {
	return d.wordsBefore(related.Start, 1)[0] != "LIKE"
}

func (d *definition) isPartitionOf(related syntax.Name) bool {
	return d.wordsBefore(related.Start, 1)[0] == "OF"
}

// refuseSharing refuses partitions and inheritance between tables whose rows are placed differently.
func (d *definition) refuseSharing(t *table, members route.Set) error {
	for _, name := range d.def.Related {
		related := d.locateName(name)
		if related.def == nil || !d.sharesRows(name) || (d.isPartitionOf(name) && !t.ruled) {
			continue
		}
		_, ownRule := d.Rules.Rule(d.ruleNamespace(related.namespace), related.name)
		placed := *t
		if t.def == nil && !t.ruled {
			placed.holders, placed.placement = members, spread
		}
		if !placedAlike(&placed, related) || (related.placement == replicated && !ownRule) {
			return api.Unsupportedf("tables %q and %q would share rows, but the DSN does not place them alike: give both names the same rule", t, related)
		}
	}
	return nil
}
