package member

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/federate/federate/internal/dialect"
	"github.com/federate/federate/internal/sqltype"
)

// postgresTypes is the rest of a WITH RECURSIVE that has defined wanted (typ, mod, coll).
// It gives each of those a description, with domains followed down to their base.
// The catalog rows go through to_jsonb because their locale columns differ between versions.
const postgresTypes = `
based AS (
	SELECT w.*, w.typ AS base, w.mod AS basemod FROM wanted w
	UNION ALL
	SELECT b.typ, b.mod, b.coll, t.typbasetype, greatest(b.basemod, t.typtypmod)
	FROM based b JOIN pg_type t ON t.oid = b.base WHERE t.typtype = 'd'
), described AS (
	SELECT concat_ws(' ', b.typ, b.mod, b.coll) AS key, json_build_object(
		'name', format_type(b.base, b.basemod), 'bare', t.typname, 'kind', t.typtype,
		'builtin', t.typnamespace = 'pg_catalog'::regnamespace,
		'labels', (SELECT json_agg(e.enumlabel ORDER BY e.enumsortorder) FROM pg_enum e WHERE e.enumtypid = t.oid),
		'collation', (SELECT json_build_object(
			'name', CASE WHEN l.collprovider = 'd' THEN '' WHEN l.collnamespace = 'pg_catalog'::regnamespace THEN quote_ident(l.collname)
				ELSE l.collnamespace::regnamespace || '.' || quote_ident(l.collname) END,
			'deterministic', l.collisdeterministic, 'encoding', getdatabaseencoding(),
			'provider', coalesce(j->>'collprovider', j->>'datlocprovider', 'c'),
			'locale', coalesce(j->>'colllocale', j->>'colliculocale', j->>'collcollate', j->>'datlocale', j->>'daticulocale', j->>'datcollate'))
			FROM pg_collation l, LATERAL (SELECT CASE WHEN l.collprovider <> 'd' THEN to_jsonb(l)
				ELSE (SELECT to_jsonb(d) FROM pg_database d WHERE d.datname = current_database()) END OFFSET 0) s (j)
			WHERE l.oid = b.coll AND t.typcollation <> 0)) AS type
	FROM based b JOIN pg_type t ON t.oid = b.base WHERE t.typtype <> 'd'
)`

// describedTypes decodes to a map[string]postgresType.
const describedTypes = `(SELECT json_object_agg(key, type ORDER BY key) FROM described)`

type postgresType struct {
	Name, Bare, Kind string
	Builtin          bool
	Labels           []string
	Collation        *postgresCollation
}

type postgresCollation struct {
	Name, Provider, Locale, Encoding string
	Deterministic                    bool
}

func (p postgresType) resolve() sqltype.Type {
	t := sqltype.Declared(sqltype.Postgres, p.Name)
	if !p.Builtin && t.Class != sqltype.Array {
		t = sqltype.Type{Engine: sqltype.Postgres, Name: p.Name}
	}
	if c := p.Collation; c != nil {
		t.Collation.Name, t.Collation.Locale, t.Collation.Comparison = c.Name, c.Provider+":"+c.Locale, c.comparison()
	}
	switch {
	case p.Kind == "e":
		t.Class = sqltype.Enum
		for _, label := range p.Labels {
			t.Labels += label + "\x00"
		}
	case p.Bare == "citext":
		t.Class, t.Collation.Comparison = sqltype.Text, sqltype.Folding
	case t.Class == sqltype.Text && p.Collation == nil:
		t.Collation.Comparison = sqltype.Folding // an expression whose collations conflict
	}
	return t
}

func (c *postgresCollation) comparison() sqltype.Comparison {
	const libc, builtin = "c", "b"
	byCodePoint := c.Provider == builtin ||
		c.Provider == libc && slices.Contains([]string{"C", "POSIX", "C.UTF-8", "C.UTF8"}, strings.ToUpper(c.Locale))
	switch {
	case !c.Deterministic:
		return sqltype.Folding
	case byCodePoint && slices.Contains([]string{"UTF8", "SQL_ASCII", "LATIN1"}, c.Encoding):
		return sqltype.Bytewise
	}
	return sqltype.Linguistic
}

func (c *postgresConn) Describe(ctx context.Context, query dialect.Statement, width int) ([]sqltype.Type, error) {
	if width == 0 {
		return nil, nil
	}
	// The cast keeps a collation, and gives one to the types for which pg_collation_for would fail.
	collations := "array_to_json(ARRAY[" + eachColumn(width, "coalesce(pg_collation_for(c#::text)::regcollation::oid::int8, 0)") + "])"
	query.SQL, query.Once, query.HashJoins = overNoRows(collations+", "+eachColumn(width, "c#"), query.SQL), true, false
	r, err := c.Query(ctx, query)
	if err != nil {
		return nil, err
	}
	fields, peekErr := peek(r.(*rows).driver, reflect.Slice, "colTyps")
	answer, err := first(readRecords(r))
	if err != nil || peekErr != nil {
		return nil, cmp.Or(err, peekErr)
	}
	var collationIDs []uint32
	if err := json.Unmarshal([]byte(answer[0]), &collationIDs); err != nil {
		return nil, err
	}
	keys, wanted := make([]string, width), make([]string, width)
	for i := range keys {
		field := fields.Index(i + 1)
		id, modifier := field.FieldByName("OID").Uint(), int32(field.FieldByName("Mod").Int())
		keys[i] = fmt.Sprint(id, modifier, collationIDs[i])
		wanted[i] = fmt.Sprintf("(%d::oid, %d, %d::oid)", id, modifier, collationIDs[i])
	}
	slices.Sort(wanted)
	answer, err = c.readOne(ctx, "WITH RECURSIVE wanted (typ, mod, coll) AS (VALUES "+strings.Join(slices.Compact(wanted), ", ")+"),"+
		postgresTypes+" SELECT "+describedTypes)
	if err != nil {
		return nil, err
	}
	var described map[string]postgresType
	if err := json.Unmarshal([]byte(answer[0]), &described); err != nil {
		return nil, err
	}
	types := make([]sqltype.Type, width)
	for i, key := range keys {
		types[i] = described[key].resolve()
	}
	return types, nil
}
