package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/federate/federate/internal/shop"
)

const (
	members        = 4
	productsMember = 1
	// accounts is the number of rows in the table that the writes use. It is sharded by mod, so new ids reach every member.
	accounts = 1000
)

// layout is the data and where it lies.
type layout struct {
	shop.Scale
	tables []shop.Table
}

func newLayout(scale shop.Scale) layout { return layout{scale, shop.Generate(scale, 1)} }

// keys is the highest shard key of a sharded table.
func (l layout) keys(t shop.Table) int {
	if t.ShardKey == "order_id" {
		return l.Orders
	}
	return l.Customers
}

func rangeWidth(keys int) int { return (keys + members - 1) / members }

func rangeOwner(key int64, keys int) int { return int(key-1) / rangeWidth(keys) }

func accountOwner(id int64) int { return int(id % members) }

// bounds gives the first key of each member after the first.
func (l layout) bounds(t shop.Table) []string {
	bounds := make([]string, members-1)
	for i := range bounds {
		bounds[i] = strconv.Itoa(1 + (i+1)*rangeWidth(l.keys(t)))
	}
	return bounds
}

// placement is the federation's DSN options.
func (l layout) placement() string {
	rules := "shardKey=accounts:id:mod"
	for _, t := range l.tables {
		if t.ShardKey != "" {
			rules += fmt.Sprintf(";%s:%s:range(%s)", t.Name, t.ShardKey, strings.Join(l.bounds(t), ","))
		}
	}
	return fmt.Sprintf("%s,tableRouting=products:%d,replicated=regions", rules, productsMember)
}

// load fills db with the rows of one member, or of everyMember.
func (l layout) load(ctx context.Context, db *sql.DB, d shop.Dialect, member int) error {
	holds := func(owner int) bool { return member == everyMember || member == owner }
	var tuples []string
	for id := int64(1); id <= accounts; id++ {
		if holds(accountOwner(id)) {
			tuples = append(tuples, fmt.Sprintf("(%d, 'owner', 0)", id))
		}
	}
	finish := []string{
		"CREATE TABLE accounts (id BIGINT NOT NULL PRIMARY KEY, owner VARCHAR(40) NOT NULL, balance BIGINT NOT NULL)",
		insertPrefix + strings.Join(tuples, ", "),
		shop.Table{Name: "accounts"}.Analyze(d),
	}
	for _, t := range l.tables {
		if t.Name == "products" && !holds(productsMember) {
			continue
		}
		share := t
		if t.ShardKey != "" {
			share = t.Where(func(row shop.Row) bool { return holds(rangeOwner(t.Key(row), l.keys(t))) })
		}
		if err := shop.Load(ctx, db, d, share); err != nil {
			return err
		}
		finish = append(finish, t.Analyze(d))
	}
	return execAll(ctx, db, finish...)
}

// changes finds what the write workloads did to a database.
func (l layout) changes() []string {
	return []string{
		"SELECT id, owner, balance FROM accounts WHERE balance <> 0",
		fmt.Sprintf("SELECT id, customer_id, status, total FROM orders WHERE id > %d", l.Orders),
	}
}

// undo takes those changes back.
func (l layout) undo() []string {
	return []string{
		fmt.Sprintf("DELETE FROM accounts WHERE id > %d", accounts),
		"UPDATE accounts SET balance = 0 WHERE balance <> 0",
		fmt.Sprintf("DELETE FROM orders WHERE id > %d", l.Orders),
	}
}

func execAll(ctx context.Context, db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.30s: %w", statement, err) // a peer's set-up has a password further on
		}
	}
	return nil
}
