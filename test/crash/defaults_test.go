package crash

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/federate/federate"
	"github.com/federate/federate/internal/testdb"
)

var onDefaults = layout{name: "postgres-default", engines: [...]testdb.Engine{testdb.PostgresDefault, testdb.PostgresDefault, testdb.PostgresDefault}}

func TestPostgresDefaults_Definitions(t *testing.T) {
	t.Parallel()
	b := newBank(t, onDefaults)
	db := b.open(t)
	columns := func(want int64) {
		t.Helper()
		for i, bare := range b.bare {
			if got := number(t, bare, "SELECT COUNT(*) FROM information_schema.columns WHERE table_name = 'ledger'"); got != want {
				t.Fatalf("member %d has %d columns in ledger, want %d", i, got, want)
			}
		}
	}
	run(t, db, "DROP TABLE ledger")
	columns(0)
	run(t, db, "CREATE TABLE ledger (transfer bigint, account integer)", "ALTER TABLE ledger ADD amount bigint", "CREATE INDEX ON ledger (transfer)")
	columns(3)

	// As a migration tool does it: DDL, and a row on one member.
	tx := begin(t, db, nil)
	run(t, tx, "ALTER TABLE ledger ADD note text", "INSERT INTO ledger VALUES (1, 1, 0, 'migrated')")
	must(t, tx.Commit())
	columns(4)

	tx = begin(t, db, nil)
	run(t, tx, "ALTER TABLE ledger DROP note")
	must(t, tx.Rollback())
	columns(4)

	// Only the member that has a row can object, and the others must not keep the column.
	if _, err := db.Exec("ALTER TABLE ledger ADD required integer NOT NULL"); err == nil {
		t.Error("a column without a default was added to a table that has a row")
	}
	columns(4)
}

func TestPostgresDefaults_WritesThatChangeOneMember(t *testing.T) {
	t.Parallel()
	b := newBank(t, onDefaults)
	db := b.open(t)
	for _, c := range []struct {
		statements []string
		// money and entries are what member 1 gains.
		money, entries int64
	}{
		{[]string{"UPDATE accounts SET balance = 1007 WHERE id = 1"}, 7, 0},
		{[]string{"INSERT INTO ledger VALUES (1, 1, 0), (1, 4, 0)"}, 0, 2},
		{[]string{"UPDATE accounts SET balance = balance + 1 WHERE balance = 1007"}, 1, 0},
		{[]string{"UPDATE accounts SET balance = balance + 1 WHERE balance > 1000 RETURNING id"}, 1, 0},
		{[]string{"UPDATE accounts SET balance = 0 WHERE balance < 0"}, 0, 0},
		{[]string{"UPDATE accounts SET balance = balance + 1 WHERE balance = (SELECT MAX(balance) FROM accounts)"}, 1, 0},
		{[]string{"DELETE FROM ledger WHERE transfer = 1"}, 0, -2},
		{[]string{"SELECT SUM(balance) FROM accounts", "UPDATE accounts SET balance = balance + 2 WHERE id = 4", "SELECT COUNT(*) FROM ledger"}, 2, 0},
		{[]string{"SELECT id FROM accounts FOR UPDATE", "UPDATE accounts SET balance = balance + 2 WHERE id = 4"}, 2, 0},
		{[]string{"DELETE FROM ledger WHERE account = 0", "INSERT INTO ledger VALUES (2, 1, 0)", "UPDATE accounts SET balance = 0 WHERE id = 999"}, 0, 1},
		{[]string{"SAVEPOINT s", "UPDATE accounts SET balance = 0 WHERE id = 0", "ROLLBACK TO s", "UPDATE accounts SET balance = balance + 3 WHERE id = 1"}, 3, 0},
	} {
		want := b.holdings(t)
		want[1].money += c.money
		want[1].entries += c.entries
		if len(c.statements) == 1 {
			run(t, db, c.statements...)
		} else {
			tx := begin(t, db, nil)
			run(t, tx, c.statements...)
			must(t, tx.Commit())
		}
		if got := b.holdings(t); got != want {
			t.Errorf("%q left %v, want %v", c.statements, got, want)
		}
	}
	for i, bare := range b.bare {
		if number(t, bare, "SELECT COUNT(*) FROM pg_tables WHERE tablename LIKE 'federate%'") != 0 {
			t.Errorf("member %d has a table of federate's, which one writer does not need", i)
		}
	}
}

func TestPostgresDefaults_WritesThatChangeTwoAreRefused(t *testing.T) {
	t.Parallel()
	b := newBank(t, onDefaults)
	db := b.open(t)
	run(t, db, "INSERT INTO ledger VALUES (1, 0, 0)", "INSERT INTO ledger VALUES (1, 2, 0)")
	before := b.holdings(t)
	refused := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, federate.ErrNotAtomic) {
			t.Fatalf("%s gave %v, want ErrNotAtomic", what, err)
		}
		for _, part := range []string{"members 0, ", "max_prepared_transactions", "strictTransactions=false"} {
			if !strings.Contains(err.Error(), part) {
				t.Errorf("%s gave %q, which lacks %q", what, err, part)
			}
		}
		if got := b.holdings(t); got != before {
			t.Fatalf("%s left %v, want %v", what, got, before)
		}
		eventually(t, b.held)
	}
	for _, statement := range []string{
		"UPDATE accounts SET balance = balance + 1",
		"UPDATE accounts SET balance = balance + 1 WHERE id IN (0, 1) RETURNING id",
		"INSERT INTO ledger VALUES (2, 0, 1), (2, 1, -1)",
		"DELETE FROM ledger",
	} {
		_, err := db.Exec(statement)
		refused(statement, err)
	}
	var id int
	refused("a query that writes", db.QueryRow("UPDATE accounts SET balance = 0 WHERE id IN (0, 1) RETURNING id").Scan(&id))

	tx := begin(t, db, nil)
	run(t, tx, "UPDATE accounts SET balance = 0 WHERE id = 0")
	_, err := tx.Exec("UPDATE accounts SET balance = 0 WHERE id = 1")
	refused("the second write of a transaction", err)
	refused("its commit", tx.Commit())

	tr := everywhere(3, asTransaction)
	must(t, tr.run(b.open(t, "strictTransactions=false")))
	if got := b.holdings(t); got != before.after(tr) {
		t.Errorf("with the remedy the members hold %v, want %v", got, before.after(tr))
	}
}

func begin(t *testing.T, db *sql.DB, options *sql.TxOptions) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}
