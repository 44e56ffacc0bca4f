package orm_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/federate/federate/internal/testdb"
)

type member struct {
	ID   int64
	Name string
	City sql.NullString
}

func TestSqlx(t *testing.T) {
	eachEngine(t, "shardKey=users:id", func(t *testing.T, c cluster) {
		db, err := openSqlx(c.DSN)
		must(t, err)
		defer db.Close()
		db.MustExec("CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20) NOT NULL, city VARCHAR(20))")
		var all []member
		for i := range int64(12) {
			all = append(all, member{i + 1, fmt.Sprintf("n%02d", i+1), sql.NullString{String: "Oslo", Valid: i%3 == 0}})
			if i%3 != 0 {
				all[i].City.String = ""
			}
		}
		_, err = db.NamedExec("INSERT INTO users (id, name, city) VALUES (:id, :name, :city)", all)
		must(t, err)
		c.expectSharded(t, "users", 12)

		var page []member
		must(t, db.Select(&page, db.Rebind("SELECT * FROM users ORDER BY name LIMIT ? OFFSET ?"), 4, 3))
		equal(t, "page", page, all[3:7])
		var n int
		must(t, db.Get(&n, "SELECT COUNT(city) FROM users"))
		equal(t, "cities", n, 4)
		query, args, err := sqlx.In("SELECT SUM(id) FROM users WHERE id IN (?)", []int{2, 3, 5, 7})
		must(t, err)
		must(t, db.Get(&n, db.Rebind(query), args...))
		equal(t, "sum", n, 17)

		byName, err := db.PrepareNamed("SELECT * FROM users WHERE name = :name")
		must(t, err)
		defer byName.Close()
		var one member
		must(t, byName.Get(&one, all[8]))
		equal(t, "by name", one, all[8])
		equal(t, "no row", byName.Get(&one, member{Name: "nobody"}), sql.ErrNoRows)

		tx := db.MustBegin()
		deleted, err := tx.MustExec("DELETE FROM users WHERE city IS NULL").RowsAffected()
		must(t, err)
		equal(t, "deleted", deleted, 8)
		must(t, tx.Rollback())
		c.expectSharded(t, "users", 12)

		if c.engine == testdb.Postgres {
			for _, ids := range []any{pq.Array([]int64{1, 4, 9}), []int64{1, 4, 9}} {
				var names pq.StringArray
				must(t, db.Get(&names, "SELECT array_agg(name ORDER BY id) FROM users WHERE id = ANY(?)", ids))
				equal(t, "names", names, pq.StringArray{"n01", "n04", "n09"})
			}
		}
	})
}
