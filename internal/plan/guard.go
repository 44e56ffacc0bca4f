package plan

import (
	"database/sql/driver"
	"fmt"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/route"
	"github.com/federate/federate/internal/translate"
)

// Guard samples a sharded table's keys on each member, so that a rule that does not fit the rows cannot hide them.
type Guard struct {
	// Key is the same for guards that check the same thing.
	Key     string
	Members route.Set
	table   *table
	env     *Env
}

const guardSample = 2000

func (s *statement) guardOf(t *table) *Guard {
	if t.sharder == nil {
		return nil
	}
	key := fmt.Sprint(t.def.Namespace, ".", t.def.Name, " ", t.columns[t.key].Type)
	return &Guard{Key: key, Members: t.found, table: t, env: s.Env}
}

// Statements returns the queries for a member's sample. Each gives keys in its one column.
func (g *Guard) Statements(member int) []dialect.Statement {
	t, d := g.table, g.env.Dialects[member]
	column := t.columnOn(member, t.key)
	name := d.Quote(column.Name)
	from := "SELECT " + d.Carry(name, column.Type) + " FROM " + t.nameOn(&writer{member: member, dialect: d})
	statements := []dialect.Statement{{SQL: fmt.Sprint(from, " LIMIT ", guardSample), Once: true}}
	// A range is decided by its ends. Under any rule they also show rows that were added long after the first.
	if t.sharder.Ranged() || t.isIndexed(t.key) {
		for _, direction := range []string{"", " DESC"} {
			sql := from + " WHERE " + name + " IS NOT NULL ORDER BY " + name + direction + " LIMIT 20"
			statements = append(statements, dialect.Statement{SQL: sql, Once: true})
		}
	}
	return statements
}

// Verify refuses the table if a key that was found on the member belongs elsewhere.
func (g *Guard) Verify(member int, key driver.Value) error {
	t := g.table
	convert, err := translate.Converter(t.columnOn(member, t.key).Type, t.columns[t.key].Type)
	if err == nil && convert != nil {
		key, err = convert(key)
	}
	if err != nil {
		return &api.MemberError{Member: g.env.Names[member], Step: fmt.Sprintf("shard key of table %q", t), Err: err}
	}
	owners := t.sharder.Null()
	if key != nil {
		owners = t.sharder.Equal(key)
	}
	if owners.Has(member) || owners.Empty() {
		return nil
	}
	return api.Unsupportedf("table %q has rows on member %q that shardKey %s:%s places on member %q, so queries would miss them: "+
		"restore the method and the order of members that the rows were written with, or move the rows with OnMember",
		t, g.env.Names[member], t.columns[t.key].Name, t.sharder, g.env.Names[owners.First()])
}
