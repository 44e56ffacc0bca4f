// Package shop generates the small shop that the tests, the demo and the benchmark query.
//
// The rows are meant to trip a merge: names that differ only in case or accent, ties, NULLs, negative balances,
// customers without orders, products never sold and a region without customers.
package shop

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Placement is the DSN options that shard the shop by hash. It needs two members or more.
const Placement = "shardKey=customers:id;orders:customer_id;items:order_id,tableRouting=products:1,replicated=regions"

// Scale is the number of rows in each table. Every field must be positive.
type Scale struct{ Customers, Orders, Items, Products int }

// Small is the scale of the tests.
var Small = Scale{Customers: 200, Orders: 1200, Items: 3000, Products: 40}

// Cents is an amount of money.
type Cents int64

func (c Cents) String() string {
	if c < 0 {
		return "-" + (-c).String()
	}
	return fmt.Sprintf("%d.%02d", c/100, c%100)
}

// Row holds one value for each column: an int64, string, Cents, time.Time or nil.
type Row []any

var (
	firstNames = []string{
		"Ana", "ana", "ANA", "Åsa", "Bo", "bo", "Émile", "emile", "Emile", "élodie", "José", "Jose", "Ma", "ma",
		"Maya", "maya", "Mårten", "Noor", "O'Neil", "Zoë", "Zoe", "zoe", "de Vries", "Li",
	}
	lastNames  = []string{"", "", "", " Berg", " berg", " Müller", " Muller", " Ito"}
	statuses   = []string{"new", "paid", "paid", "shipped", "shipped", "shipped", "refunded"}
	notes      = []string{"gift", "gift", "Gift", "rush", "RUSH", "fragile", "café", "cafe", ""}
	categories = []string{"books", "garden", "Kitchen", "tools", "toys"}
	qualities  = []string{"Blue", "compact", "Deluxe", "eco", "Folding", "grand", "Heavy", "iron"}
	goods      = []string{"lamp", "kettle", "atlas", "spade", "puzzle"}

	// The last region has no customers.
	regions = []Row{{"eu", "Europe"}, {"us", "United States"}, {"apac", "Asia Pacific"}, {"latam", "Latin America"}, {"mea", "Middle East and Africa"}}
)

// Generate returns the tables regions, products, customers, orders and items. Equal arguments give equal rows.
func Generate(scale Scale, seed uint64) []Table {
	g := generator{rand.New(rand.NewPCG(seed, 0)), scale}
	return []Table{
		regionsTable.with(len(regions), func(id int64) Row { return append(Row(nil), regions[id-1]...) }),
		productsTable.with(scale.Products, g.product),
		customersTable.with(scale.Customers, g.customer),
		ordersTable.with(scale.Orders, g.order),
		itemsTable.with(scale.Items, g.item),
	}
}

type generator struct {
	*rand.Rand
	scale Scale
}

func (g generator) product(id int64) Row {
	n := int(id - 1)
	name := qualities[n%len(qualities)] + " " + goods[n/len(qualities)%len(goods)]
	return Row{id, name, g.orNull(6, g.pick(categories)), g.money(1, 120)}
}

func (g generator) customer(id int64) Row {
	return Row{
		id,
		g.pick(firstNames) + g.pick(lastNames),
		g.orNull(5, fmt.Sprintf("customer%d@example.com", id)),
		regions[g.IntN(len(regions)-1)][0],
		g.orNull(5, 1+g.Int64N(3)),
		g.money(-200, 1000),
		g.moment(2023),
	}
}

func (g generator) order(id int64) Row {
	return Row{id, g.reference(g.scale.Customers), g.pick(statuses), g.money(1, 500), g.orNull(2, g.pick(notes)), g.moment(2024)}
}

func (g generator) item(id int64) Row {
	return Row{id, g.reference(g.scale.Orders), g.reference(g.scale.Products), 1 + g.Int64N(5), g.money(1, 120)}
}

func (g generator) pick(from []string) string { return from[g.IntN(len(from))] }

// orNull is NULL once in n times.
func (g generator) orNull(n int, v any) any {
	if g.IntN(n) == 0 {
		return nil
	}
	return v
}

// reference picks an id up to n, but never a multiple of 13, so that some parents have no children.
func (g generator) reference(n int) int64 {
	for {
		if id := 1 + g.Int64N(int64(n)); id%13 != 0 {
			return id
		}
	}
}

// money lies between two whole amounts. One in six is a multiple of ten from the lower half,
// which makes ties but leaves the largest amounts distinct.
func (g generator) money(low, high int64) Cents {
	if g.IntN(6) == 0 {
		return Cents((low/10 + 1 + g.Int64N((high-low)/20)) * 1000)
	}
	return Cents(low*100 + g.Int64N((high-low)*100))
}

// moment lies in the two years from the start of year.
func (g generator) moment(year int) time.Time {
	return time.Date(year, time.January, 1, 0, 0, g.IntN(730*24*60*60), 0, time.UTC)
}
