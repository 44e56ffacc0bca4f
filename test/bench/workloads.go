package main

import (
	"fmt"
	"strconv"
	"strings"
)

// group is the table of the report that a workload belongs to.
type group string

const (
	reads    group = "reads"
	variants group = "variants"
	writes   group = "writes"
)

// workload is one thing that an application does, over and over.
type workload struct {
	name  string
	group group
	sql   string // with ? placeholders
	// calls gives the statements of the nth repetition. Nil means one, for every member, without arguments.
	calls func(l layout, n int64) []call

	byHand      bool // hand-written Go can route it or fan it out
	ordered     bool
	smallFanOut bool // also timed with consistentReads=false
	prepared    bool // through a *sql.Stmt
	transaction bool // its calls are one transaction
}

// call is one execution of a workload's statement.
type call struct {
	member int    // where hand-written Go sends it, or everyMember
	suffix string // completes the statement
	args   []any
}

const everyMember = -1

const (
	smallSideJoin = "small-side-join"
	bigJoin       = "big-join"
)

const (
	pointPrefix   = "SELECT id, name, balance FROM customers WHERE id = "
	insertPrefix  = "INSERT INTO accounts (id, owner, balance) VALUES "
	accountTuple  = "(?, ?, ?)"
	creditAccount = "UPDATE accounts SET balance = balance + ? WHERE id = ?"
	batchRows     = 1000
)

var twoMemberCommit = workload{name: "two-member-commit", group: writes, byHand: true, transaction: true, sql: creditAccount, calls: transfer(1)}

var workloads = []workload{
	{name: "point", group: reads, byHand: true, sql: pointPrefix + "?", calls: oneCustomer},
	{
		name: "routed-join", group: reads, byHand: true, calls: oneCustomer,
		sql: "SELECT o.id, c.name, o.status, o.total FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.id = ?",
	},
	{
		name: "scatter-lookup", group: reads, byHand: true, smallFanOut: true,
		sql: "SELECT id, customer_id, status, total FROM orders WHERE id = ?",
		calls: func(l layout, n int64) []call {
			return []call{{member: everyMember, args: []any{pick(n, l.Orders)}}}
		},
	},
	{
		name: "top-20", group: reads, byHand: true, smallFanOut: true, ordered: true,
		sql: "SELECT id, customer_id, total, placed_at FROM orders ORDER BY placed_at DESC, id DESC LIMIT 20",
	},
	{name: "group-by", group: reads, sql: "SELECT status, COUNT(*), SUM(total), AVG(total) FROM orders GROUP BY status"},
	{name: "count-distinct", group: reads, sql: "SELECT COUNT(DISTINCT customer_id), COUNT(DISTINCT status) FROM orders"},
	{
		name: "local-join", group: reads,
		sql: "SELECT c.region, SUM(o.total) FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.tier = 1 GROUP BY c.region",
	},
	{
		name: smallSideJoin, group: reads,
		sql: "SELECT p.category, SUM(i.qty * i.price) FROM items i JOIN products p ON p.id = i.product_id GROUP BY p.category",
	},
	{
		name: "selective-join", group: reads, calls: oneCustomer,
		sql: "SELECT i.id, o.id AS order_id, i.qty, i.price FROM orders o JOIN items i ON i.order_id = o.id WHERE o.customer_id = ?",
	},
	{
		name: bigJoin, group: reads,
		sql: "SELECT o.status, SUM(i.qty * i.price) FROM orders o JOIN items i ON i.order_id = o.id WHERE o.total > 400 GROUP BY o.status",
	},
	{name: "scan", group: reads, byHand: true, sql: "SELECT id, customer_id, status, total FROM orders"},

	{name: "point-prepared", group: variants, byHand: true, prepared: true, sql: pointPrefix + "?", calls: oneCustomer},
	{
		name: "point-literal", group: variants, byHand: true, sql: pointPrefix,
		calls: func(l layout, n int64) []call {
			id := pick(n, l.Customers)
			return []call{{member: rangeOwner(id, l.Customers), suffix: strconv.FormatInt(id, 10)}}
		},
	},

	{
		name: "insert", group: writes, byHand: true, sql: insertPrefix + accountTuple,
		calls: func(_ layout, n int64) []call {
			id := accounts + n
			return []call{{member: accountOwner(id), args: newAccount(id)}}
		},
	},
	{
		// An order's id is not its shard key, so federate must find it free on the other members. Hand-written Go does not look.
		name: "insert-checked-key", group: writes, byHand: true,
		sql: "INSERT INTO orders (id, customer_id, status, total, placed_at) VALUES (?, ?, 'new', 19.99, '2024-01-01 00:00:00')",
		calls: func(l layout, n int64) []call {
			customer := pick(n, l.Customers)
			return []call{{member: rangeOwner(customer, l.Customers), args: []any{int64(l.Orders) + n, customer}}}
		},
	},
	{
		name: "update", group: writes, byHand: true, sql: creditAccount,
		calls: func(_ layout, n int64) []call { return []call{credit(pick(n, accounts), 5)} },
	},
	{
		name: "insert-1000", group: writes, sql: insertPrefix + accountTuple + strings.Repeat(", "+accountTuple, batchRows-1),
		calls: func(_ layout, n int64) []call {
			var args []any
			for i := range int64(batchRows) {
				args = append(args, newAccount(accounts+n*batchRows+i)...)
			}
			return []call{{member: everyMember, args: args}}
		},
	},
	{name: "one-member-transaction", group: writes, byHand: true, transaction: true, sql: creditAccount, calls: transfer(members)},
	twoMemberCommit,
}

func (w workload) callsOf(l layout, n int64) []call {
	if w.calls == nil {
		return []call{{member: everyMember}}
	}
	return w.calls(l, n)
}

// pick gives an id up to count. Successive ids lie far apart, and none repeats until all have come.
func pick(n int64, count int) int64 {
	const prime = 2_654_435_761
	return 1 + n*prime%int64(count)
}

func oneCustomer(l layout, n int64) []call {
	id := pick(n, l.Customers)
	return []call{{member: rangeOwner(id, l.Customers), args: []any{id}}}
}

func newAccount(id int64) []any { return []any{id, fmt.Sprint("owner ", id), int64(100)} }

func credit(id, amount int64) call { return call{member: accountOwner(id), args: []any{amount, id}} }

// transfer moves money between two accounts whose ids are the given distance apart.
func transfer(distance int64) func(layout, int64) []call {
	return func(_ layout, n int64) []call {
		from := pick(n, accounts-members)
		return []call{credit(from, -5), credit(from+distance, 5)}
	}
}
