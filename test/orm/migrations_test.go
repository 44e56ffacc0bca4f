package orm_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"golang.org/x/sync/errgroup"

	"github.com/federate/federate/internal/testdb"
)

const migrationOptions = "shardKey=users:id,tableRouting=audit:2,replicated=plans"

type migration struct{ up, down string }

func migrationsFor(e testdb.Engine) []migration {
	dropIndex := "DROP INDEX users_plan;"
	if e == testdb.MySQL {
		dropIndex = "DROP INDEX users_plan ON users;"
	}
	return []migration{{
		up: `-- A comment; with a semicolon.
CREATE TABLE plans (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE audit (note VARCHAR(20));
INSERT INTO plans VALUES (1, 'free;'), (2, 'paid');
INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'), (6, 'f');`,
		down: "DROP TABLE audit;\nDROP TABLE users;\nDROP TABLE plans;",
	}, {
		up: `ALTER TABLE users ADD COLUMN plan_id INT;
UPDATE users SET plan_id = (SELECT MAX(id) FROM plans) WHERE id > 2;
CREATE INDEX users_plan ON users (plan_id);
INSERT INTO audit SELECT name FROM users WHERE plan_id IS NULL;`,
		down: dropIndex + "\nALTER TABLE users DROP COLUMN plan_id;",
	}}
}

// failing changes every member before it fails.
var failing = migration{up: "DELETE FROM users;\nDELETE FROM audit;\nINSERT INTO plans VALUES (1, 'again');", down: "SELECT 1;"}

func (c cluster) expectMigrated(t *testing.T, history string) {
	t.Helper()
	c.expectSharded(t, "users", 6)
	equal(t, "backfilled", []int{c.count(t, c.db, "users WHERE plan_id = 2"), c.count(t, c.db, "audit")}, []int{4, 2})
	equal(t, "members with each table", []int{c.holders(t, "plans"), c.holders(t, "audit"), c.holders(t, history)}, []int{3, 1, 1})
}

func TestGoose(t *testing.T) {
	eachEngine(t, migrationOptions, func(t *testing.T, c cluster) {
		files := fstest.MapFS{}
		for i, m := range append(migrationsFor(c.engine), failing) {
			files[fmt.Sprintf("%d_step.sql", i+1)] = &fstest.MapFile{Data: []byte("-- +goose Up\n" + m.up + "\n-- +goose Down\n" + m.down + "\n")}
		}
		provider, err := openGoose(c.engine, c.db, files)
		must(t, err)
		_, err = provider.Up(t.Context())
		equal(t, "the last migration fails", err != nil, true)
		version, err := provider.GetDBVersion(t.Context())
		must(t, err)
		equal(t, "version", version, 2)
		c.expectMigrated(t, "goose_db_version")

		provider, err = openGoose(c.engine, c.db, files)
		must(t, err)
		applied, err := provider.UpTo(t.Context(), 2)
		must(t, err)
		equal(t, "applied by a second run", len(applied), 0)
		_, err = provider.DownTo(t.Context(), 0)
		must(t, err)
		equal(t, "tables left", c.holders(t, "users")+c.holders(t, "plans")+c.holders(t, "audit"), 0)
	})
}

// withMigrate runs golang-migrate on a pool of its own, as another process would.
func (c cluster) withMigrate(run func(*migrate.Migrate) error) (err error) {
	files := fstest.MapFS{}
	for i, m := range append(migrationsFor(c.engine), failing) {
		files[fmt.Sprintf("%d_step.up.sql", i+1)] = &fstest.MapFile{Data: []byte(m.up)}
		files[fmt.Sprintf("%d_step.down.sql", i+1)] = &fstest.MapFile{Data: []byte(m.down)}
	}
	source, err := iofs.New(files, ".")
	if err != nil {
		return err
	}
	db, err := sql.Open("federate", c.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	m, err := openMigrate(c.engine, db, source)
	if err != nil {
		return err
	}
	defer m.Close()
	if err = run(m); errors.Is(err, migrate.ErrNoChange) {
		return nil
	}
	return err
}

func TestGolangMigrate(t *testing.T) {
	eachEngine(t, migrationOptions, func(t *testing.T, c cluster) {
		starters := 2 // an advisory lock lets one of them in at a time
		if c.engine == testdb.SQLite {
			starters = 1 // it has none
		}
		var group errgroup.Group
		for range starters {
			group.Go(func() error { return c.withMigrate(func(m *migrate.Migrate) error { return m.Migrate(2) }) })
		}
		must(t, group.Wait())
		c.expectMigrated(t, "schema_migrations")

		must(t, c.withMigrate(func(m *migrate.Migrate) error {
			if c.engine != testdb.MySQL { // where a file is not one transaction
				equal(t, "the last migration fails", m.Up() != nil, true)
				c.expectMigrated(t, "schema_migrations")
				must(t, m.Force(2))
			}
			must(t, m.Steps(-1))
			version, dirty, err := m.Version()
			equal(t, "version", fmt.Sprint(version, dirty, err), "1 false <nil>")
			if c.engine == testdb.SQLite {
				return m.Down() // its Drop leaks a connection of any driver
			}
			return m.Drop() // it drops what the catalog lists
		}))
		equal(t, "tables left", c.holders(t, "users")+c.holders(t, "plans")+c.holders(t, "audit"), 0)
	})
}
