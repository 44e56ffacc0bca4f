package tpch_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/federate/federate/internal/testdb"
	"github.com/federate/federate/test/tpch"
)

func TestGenerate_FollowsItsSeed(t *testing.T) {
	other := tpch.Generate(0.0001, 2)
	again := tpch.Generate(0.0001, 1)
	for i, table := range tpch.Generate(0.0001, 1) {
		rows := slices.Collect(table.Rows)
		if !reflect.DeepEqual(rows, slices.Collect(again[i].Rows)) {
			t.Errorf("%s differs under one seed", table.Name)
		}
		if reflect.DeepEqual(rows, slices.Collect(other[i].Rows)) {
			t.Errorf("%s is the same under two seeds", table.Name)
		}
	}
}

func TestGenerate_KeepsTheSpecificationsRules(t *testing.T) {
	db := testdb.New(t, testdb.Postgres).Open(t)
	for _, table := range tpch.Generate(0.001, seed) {
		if err := table.Load(t.Context(), db); err != nil {
			t.Fatal(err)
		}
	}
	for _, rule := range []string{
		"count(*) = 10 FROM supplier",
		"count(*) = 150 FROM customer",
		"count(*) = 800 AND count(DISTINCT ps_partkey) = 200 FROM partsupp JOIN part ON p_partkey = ps_partkey JOIN supplier ON s_suppkey = ps_suppkey",
		"count(*) = 1500 AND bool_and(o_orderkey % 32 < 8 AND o_custkey % 3 <> 0) FROM orders JOIN customer ON c_custkey = o_custkey",
		"min(o_orderdate) >= '1992-01-01' AND max(o_orderdate) <= '1998-08-02' FROM orders",
		"count(*) BETWEEN 5700 AND 6300 AND count(*) = count(ps_partkey) FROM lineitem LEFT JOIN partsupp ON (ps_partkey, ps_suppkey) = (l_partkey, l_suppkey)",
		"bool_and(l_extendedprice = l_quantity * p_retailprice) FROM lineitem JOIN part ON p_partkey = l_partkey",
		"bool_and((l_linestatus = 'O') = (l_shipdate > '1995-06-17') AND (l_returnflag = 'N') = (l_receiptdate > '1995-06-17')) FROM lineitem",
		`bool_and(abs(o_totalprice - total) < 0.2 AND o_orderstatus = CASE WHEN low = high THEN low ELSE 'P' END) FROM orders, LATERAL (
			SELECT sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), min(l_linestatus), max(l_linestatus)
			FROM lineitem WHERE l_orderkey = o_orderkey) AS lines (total, low, high)`,
		"count(*) BETWEEN 5 AND 40 FROM orders WHERE o_comment LIKE '%special%requests%'",
		"count(*) = 1 FROM supplier WHERE s_comment LIKE '%Customer%Complaints%'",
	} {
		var holds bool
		if err := db.QueryRowContext(t.Context(), "SELECT "+rule).Scan(&holds); err != nil || !holds {
			t.Errorf("%s: got %t, %v", rule, holds, err)
		}
	}
}
