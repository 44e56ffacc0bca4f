package shop_test

import (
	"reflect"
	"testing"

	"github.com/federate/federate/internal/shop"
	"github.com/federate/federate/internal/testdb"
)

func TestGenerate_FollowsTheSeed(t *testing.T) {
	if !reflect.DeepEqual(shop.Generate(shop.Small, 1), shop.Generate(shop.Small, 1)) {
		t.Error("one seed gave two shops")
	}
	if reflect.DeepEqual(shop.Generate(shop.Small, 1), shop.Generate(shop.Small, 2)) {
		t.Error("two seeds gave one shop")
	}
}

func TestCents_String(t *testing.T) {
	for cents, want := range map[shop.Cents]string{0: "0.00", 5: "0.05", -5: "-0.05", -12340: "-123.40"} {
		if got := cents.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLoad_HoldsTheAwkwardRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, e testdb.Engine) {
		d := testdb.New(t, e)
		db := d.Open(t)
		if err := shop.Load(t.Context(), db, shop.Dialect(d.Driver), shop.Generate(shop.Small, 1)...); err != nil {
			t.Fatal(err)
		}
		for _, claim := range []string{
			"COUNT(*) = 3000 AND MIN(id) = 1 AND MAX(id) = 3000 AND MAX(order_id) <= 1200 FROM items",
			"COUNT(*) > COUNT(email) AND COUNT(*) > COUNT(tier) AND MIN(balance) < 0 FROM customers",
			"COUNT(*) > COUNT(DISTINCT balance) AND COUNT(*) > COUNT(DISTINCT name) FROM customers",
			"COUNT(DISTINCT LOWER(name)) < COUNT(DISTINCT name) OR 'a' = 'A' FROM customers",
			"COUNT(*) > COUNT(note) AND COUNT(DISTINCT status) = 4 AND MAX(placed_at) > '2025-12-01' FROM orders",
			"COUNT(*) > COUNT(category) FROM products",
			"COUNT(*) > 0 FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)",
			"COUNT(*) > 0 FROM products WHERE id NOT IN (SELECT product_id FROM items)",
			"COUNT(*) = 1 FROM regions WHERE code NOT IN (SELECT region FROM customers)",
		} {
			var holds bool
			if err := db.QueryRow("SELECT " + claim).Scan(&holds); err != nil || !holds {
				t.Errorf("%s: %v, %v", claim, holds, err)
			}
		}
	})
}
