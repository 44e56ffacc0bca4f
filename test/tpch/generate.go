package tpch

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Days are counted from the first day of 1992.
const (
	today   = 1263 // 1995-06-17
	lastDay = 2556 // 1998-12-31
)

const suppliersPerPart = 4

// Generate returns the eight tables at a positive scale, where 1 is about six million line items.
// Rows are made as they are read, and equal arguments give equal rows.
func Generate(scale float64, seed uint64) []Table {
	count := func(atOne float64, least int) int { return max(least, int(atOne*scale+0.5)) }
	g := generator{
		seed:      seed,
		suppliers: count(10_000, suppliersPerPart),
		parts:     count(200_000, 1),
		customers: count(150_000, 1),
		clerks:    count(1000, 1),
	}
	orders := count(1_500_000, 1)
	return []Table{{
		Name: "region", primaryKey: "r_regionkey",
		columns: "r_regionkey integer, r_name char(25), r_comment varchar(152)",
		Rows:    rowsOf(len(regions), g.region),
	}, {
		Name: "nation", primaryKey: "n_nationkey",
		columns: "n_nationkey integer, n_name char(25), n_regionkey integer, n_comment varchar(152)",
		Rows:    rowsOf(len(nations), g.nation),
	}, {
		Name: "supplier", ShardKey: "s_suppkey", primaryKey: "s_suppkey", indexes: []string{"s_nationkey"},
		columns: "s_suppkey integer, s_name char(25), s_address varchar(40), s_nationkey integer, s_phone char(15), " +
			"s_acctbal decimal(15,2), s_comment varchar(101)",
		Rows: rowsOf(g.suppliers, g.supplier),
	}, {
		Name: "customer", ShardKey: "c_custkey", primaryKey: "c_custkey", indexes: []string{"c_nationkey"},
		columns: "c_custkey integer, c_name varchar(25), c_address varchar(40), c_nationkey integer, c_phone char(15), " +
			"c_acctbal decimal(15,2), c_mktsegment char(10), c_comment varchar(117)",
		Rows: rowsOf(g.customers, g.customer),
	}, {
		Name: "part", ShardKey: "p_partkey", primaryKey: "p_partkey",
		columns: "p_partkey integer, p_name varchar(55), p_mfgr char(25), p_brand char(10), p_type varchar(25), " +
			"p_size integer, p_container char(10), p_retailprice decimal(15,2), p_comment varchar(23)",
		Rows: rowsOf(g.parts, g.part),
	}, {
		Name: "partsupp", ShardKey: "ps_partkey", primaryKey: "ps_partkey, ps_suppkey", indexes: []string{"ps_suppkey"},
		columns: "ps_partkey integer, ps_suppkey integer, ps_availqty integer, ps_supplycost decimal(15,2), ps_comment varchar(199)",
		Rows:    rowsOf(g.parts, g.offers),
	}, {
		Name: "orders", ShardKey: "o_orderkey", primaryKey: "o_orderkey", indexes: []string{"o_custkey"},
		columns: "o_orderkey integer, o_custkey integer, o_orderstatus char(1), o_totalprice decimal(15,2), o_orderdate date, " +
			"o_orderpriority char(15), o_clerk char(15), o_shippriority integer, o_comment varchar(79)",
		Rows: rowsOf(orders, func(n int) []Row { return g.sale(n)[:1] }),
	}, {
		Name: "lineitem", ShardKey: "l_orderkey", primaryKey: "l_orderkey, l_linenumber", indexes: []string{"l_partkey, l_suppkey"},
		columns: "l_orderkey integer, l_partkey integer, l_suppkey integer, l_linenumber integer, l_quantity decimal(15,2), " +
			"l_extendedprice decimal(15,2), l_discount decimal(15,2), l_tax decimal(15,2), l_returnflag char(1), " +
			"l_linestatus char(1), l_shipdate date, l_commitdate date, l_receiptdate date, l_shipinstruct char(25), " +
			"l_shipmode char(10), l_comment varchar(44)",
		Rows: rowsOf(orders, func(n int) []Row { return g.sale(n)[1:] }),
	}}
}

// rowsOf yields the rows that produce gives for each number from 1 to count.
func rowsOf(count int, produce func(n int) []Row) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for n := 1; n <= count; n++ {
			for _, row := range produce(n) {
				if !yield(row) {
					return
				}
			}
		}
	}
}

type generator struct {
	seed                                uint64
	suppliers, parts, customers, clerks int
}

// dice gives each entity, named by a letter and a number, random numbers of its own.
// So orders and their lines agree though they are read apart.
func (g generator) dice(kind byte, n int) dice {
	return dice{rand.New(rand.NewPCG(g.seed<<8|uint64(kind), uint64(n)))}
}

func (g generator) region(n int) []Row {
	return []Row{{n - 1, regions[n-1], g.dice('r', n).text(31, 115)}}
}

func (g generator) nation(n int) []Row {
	return []Row{{n - 1, nations[n-1].name, nations[n-1].region, g.dice('n', n).text(31, 114)}}
}

func (g generator) supplier(key int) []Row {
	d := g.dice('s', key)
	comment := d.text(25, 100)
	// Five suppliers in 10,000 are reviewed each way, and at least one at a small scale.
	if review, ok := map[int]string{2: "Customer Complaints", 3: "Customer Recommends"}[key%2000]; ok {
		comment = review + comment[len(review):]
	}
	return []Row{append(d.party("Supplier", key), comment)}
}

func (g generator) customer(key int) []Row {
	d := g.dice('c', key)
	return []Row{append(d.party("Customer", key), d.pick(segments), d.text(29, 116))}
}

func (g generator) part(key int) []Row {
	d := g.dice('p', key)
	var name []string
	for len(name) < 5 {
		if color := d.pick(colors); !slices.Contains(name, color) {
			name = append(name, color)
		}
	}
	maker := d.between(1, 5)
	return []Row{{
		key, strings.Join(name, " "), fmt.Sprintf("Manufacturer#%d", maker), fmt.Sprintf("Brand#%d%d", maker, d.between(1, 5)),
		d.pick(grades) + " " + d.pick(finishes) + " " + d.pick(metals), d.between(1, 50),
		d.pick(containerSizes) + " " + d.pick(containerKinds), hundredths(retailCents(key)), d.text(5, 22),
	}}
}

func retailCents(part int) int { return 90000 + part/10%20001 + 100*(part%1000) }

// suppliersOf follows the specification's formula, but steps past the repeats that it gives at small scales.
func (g generator) suppliersOf(part int) (keys [suppliersPerPart]int) {
	for i := range keys {
		key := (part+i*(g.suppliers/suppliersPerPart+(part-1)/g.suppliers))%g.suppliers + 1
		for slices.Contains(keys[:i], key) {
			key = key%g.suppliers + 1
		}
		keys[i] = key
	}
	return keys
}

func (g generator) offers(part int) (rows []Row) {
	d := g.dice('f', part)
	for _, supplier := range g.suppliersOf(part) {
		rows = append(rows, Row{part, supplier, d.between(1, 9999), hundredths(d.between(100, 100_000)), d.text(49, 198)})
	}
	return rows
}

// sale returns the nth order followed by its lines.
func (g generator) sale(n int) []Row {
	d := g.dice('o', n)
	key := n/8*32 + n%8 // eight keys of every 32 are used
	customer := 0
	for customer%3 == 0 { // a third of the customers never order
		customer = d.between(1, g.customers)
	}
	ordered := d.between(0, lastDay-151)

	rows := make([]Row, 1+d.between(1, 7))
	total, status := 0, ""
	for line := 1; line < len(rows); line++ {
		part, quantity, discount, tax := d.between(1, g.parts), d.between(1, 50), d.between(0, 10), d.between(0, 8)
		price := quantity * retailCents(part)
		shipped := ordered + d.between(1, 121)
		received := shipped + d.between(1, 30)
		returnFlag, lineStatus := "N", "O"
		if received <= today {
			returnFlag = d.pick([]string{"R", "A"})
		}
		if shipped <= today {
			lineStatus = "F"
		}
		rows[line] = Row{
			key, part, g.suppliersOf(part)[d.IntN(suppliersPerPart)], line, quantity, hundredths(price), hundredths(discount),
			hundredths(tax), returnFlag, lineStatus, dates[shipped], dates[ordered+d.between(30, 90)], dates[received],
			d.pick(instructions), d.pick(modes), d.text(10, 43),
		}
		total += price * (100 - discount) / 100 * (100 + tax) / 100
		if line == 1 {
			status = lineStatus
		} else if status != lineStatus {
			status = "P"
		}
	}
	rows[0] = Row{
		key, customer, status, hundredths(total), dates[ordered], d.pick(priorities),
		fmt.Sprintf("Clerk#%09d", d.between(1, g.clerks)), 0, d.text(19, 78),
	}
	return rows
}

type dice struct{ *rand.Rand }

func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) pick(from []string) string { return from[d.IntN(len(from))] }

// text cuts a comment out of the prose.
func (d dice) text(shortest, longest int) string {
	from := d.IntN(len(prose) - longest)
	return prose[from : from+d.between(shortest, longest)]
}

// party returns the columns that suppliers and customers share: key, name, address, nation, phone and balance.
func (d dice) party(role string, key int) Row {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789, "
	address := make([]byte, d.between(10, 40))
	for i := range address {
		address[i] = alphabet[d.IntN(len(alphabet))]
	}
	nation := d.IntN(len(nations))
	phone := fmt.Sprintf("%d-%d-%d-%d", nation+10, d.between(100, 999), d.between(100, 999), d.between(1000, 9999))
	return Row{key, fmt.Sprintf("%s#%09d", role, key), string(address), nation, phone, hundredths(d.between(-99_999, 999_999))}
}

func hundredths(n int) string { return strconv.FormatFloat(float64(n)/100, 'f', 2, 64) }

var dates = func() (days [lastDay + 1]string) {
	for i := range days {
		days[i] = time.Date(1992, time.January, 1+i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	return days
}()

var prose = func() string {
	d := generator{}.dice('t', 0)
	words := make([]string, 50_000)
	for i := range words {
		words[i] = d.pick(vocabulary)
	}
	return strings.Join(words, " ")
}()
