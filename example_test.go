package federate_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/federate/federate"
)

// openOrders returns three orders, split over two members by customer.
func openOrders() *sql.DB {
	db, err := sql.Open("federate", "federate[shardKey=orders:customer_id:mod]:eu=sqlite::memory:;us=sqlite::memory:")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := db.Exec(`CREATE TABLE orders (customer_id INT, total INT);
		INSERT INTO orders VALUES (1, 10), (2, 20), (2, 60)`); err != nil {
		log.Fatal(err)
	}
	return db
}

func Example() {
	db := openOrders()
	defer db.Close()

	var count int
	var mean float64
	if err := db.QueryRow("SELECT COUNT(*), AVG(total) FROM orders").Scan(&count, &mean); err != nil {
		panic(err)
	}
	fmt.Println(count, mean)
	// Output: 3 30
}

func Example_explain() {
	db := openOrders()
	defer db.Close()

	rows, err := db.Query("EXPLAIN FEDERATE SELECT total FROM orders ORDER BY total DESC LIMIT 2 OFFSET 1")
	if err != nil {
		panic(err)
	}
	defer rows.Close()
	for rows.Next() {
		var line string
		if err := rows.Scan(&line); err != nil {
			panic(err)
		}
		fmt.Println(line)
	}
	if err := rows.Err(); err != nil {
		panic(err)
	}
	// Output:
	// limit 2 offset 1
	//   merge by #1 desc
	//     scatter on all: SELECT total FROM orders ORDER BY total DESC LIMIT 3
}

func ExampleWithMeta() {
	db := openOrders()
	defer db.Close()

	var meta federate.Meta
	var total int
	ctx := federate.WithMeta(context.Background(), &meta)
	if err := db.QueryRowContext(ctx, "SELECT SUM(total) FROM orders WHERE customer_id = ?", 1).Scan(&total); err != nil {
		panic(err)
	}
	fmt.Println(total, meta.Sources)
	// Output: 10 [us]
}

func ExampleOnMember() {
	db := openOrders()
	defer db.Close()

	var count int
	ctx := federate.OnMember(context.Background(), "eu")
	if err := db.QueryRowContext(ctx, "SELECT COUNT(*) FROM orders").Scan(&count); err != nil {
		panic(err)
	}
	fmt.Println(count)
	// Output: 2
}

func ExampleNewConnector() {
	config, err := federate.ParseDSN("sqlite::memory:;sqlite::memory:")
	if err != nil {
		panic(err)
	}
	config.MaxMemory = 64 << 20
	connector, err := federate.NewConnector(config)
	if err != nil {
		panic(err)
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	fmt.Println(db.Ping())
	// Output: <nil>
}

func Example_refusal() {
	db := openOrders()
	defer db.Close()

	// Each member numbers its own rows, so one database's rowids cannot be told.
	_, err := db.Exec("SELECT rowid FROM orders")
	fmt.Println(errors.Is(err, federate.ErrUnsupported))
	// Output: true
}
