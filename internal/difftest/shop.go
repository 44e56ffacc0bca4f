package difftest

import (
	"slices"
	"strings"
	"testing"

	"github.com/federate/federate/internal/shop"
	"github.com/federate/federate/internal/testdb"
)

// Layout is how the shop's rows lie on the members. In each, products are on member 1 and regions are replicated.
type Layout string

const (
	// Sharded follows shop.Placement and is loaded through the driver.
	// Members of several engines are sharded by mod instead, and loaded directly, each with its own DDL.
	Sharded Layout = "sharded"
	// Spread has no shard keys. Ids do not repeat between members, but their ranges overlap,
	// and related rows are often on different members.
	Spread Layout = "spread"
)

const (
	productsMember = 1
	modPlacement   = "shardKey=customers:id:mod;orders:customer_id:mod;items:order_id:mod,tableRouting=products:1,replicated=regions"
)

// OpenShop opens a pair that holds the small shop. The layout's options are put before those of s.
func OpenShop(t testing.TB, layout Layout, s Setup) *Pair {
	t.Helper()
	mixed := slices.ContainsFunc(s.Members, func(e testdb.Engine) bool { return e != s.Members[0] })
	throughDriver := layout == Sharded && !mixed
	placement := map[Layout]string{Sharded: modPlacement, Spread: "replicated=regions"}[layout]
	if throughDriver {
		placement = shop.Placement
	}
	s.Options = strings.TrimSuffix(placement+","+s.Options, ",")
	p := Open(t, s)

	tables := shop.Generate(shop.Small, 1)
	load := func(side Side, driver string, tables []shop.Table) {
		t.Helper()
		if err := shop.Load(t.Context(), side.DB, shop.Dialect(driver), tables...); err != nil {
			t.Fatalf("load the shop: %v", err)
		}
	}
	load(p.Oracle.Side, p.Oracle.Info.Driver, tables)
	if throughDriver {
		load(p.Federation, p.Oracle.Info.Driver, tables)
	}
	for i, m := range p.Members {
		share := layout.share(tables, i, len(p.Members))
		if !throughDriver {
			load(m.Side, m.Info.Driver, share)
		}
		// Plans that are chosen by size must not depend on when the engine gathers statistics.
		for _, table := range share {
			if _, err := m.DB.ExecContext(t.Context(), table.Analyze(shop.Dialect(m.Info.Driver))); err != nil {
				t.Fatalf("analyze %s on member %d: %v", table.Name, i, err)
			}
		}
	}
	p.Reopen(t)
	return p
}

// share returns the tables that a member holds, with the rows that it is dealt when loaded directly.
func (l Layout) share(tables []shop.Table, member, members int) (held []shop.Table) {
	for i, table := range tables {
		if table.Name == "products" && member != productsMember {
			continue
		}
		if table.ShardKey != "" {
			table = table.Where(func(row shop.Row) bool {
				key := table.Key(row)
				if l == Spread {
					key = row[0].(int64) / int64(i) // runs of ids, of another length in each table
				}
				return key%int64(members) == int64(member)
			})
		}
		held = append(held, table)
	}
	return held
}
