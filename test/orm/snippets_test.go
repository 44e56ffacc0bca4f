package orm_test

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	migratemysql "github.com/golang-migrate/migrate/v4/database/mysql"
	migratepostgres "github.com/golang-migrate/migrate/v4/database/postgres"
	migratesqlite "github.com/golang-migrate/migrate/v4/database/sqlite3"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"github.com/uptrace/bun/schema"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/federate/federate/internal/testdb"
)

// These are the snippets of docs/libraries.md.

func openSqlx(dsn string) (*sqlx.DB, error) {
	db, err := sqlx.Connect("federate", dsn)
	return db, err
}

func openGORM(e testdb.Engine, db *sql.DB) (*gorm.DB, error) {
	var dialector gorm.Dialector
	switch e {
	case "postgres":
		dialector = postgres.New(postgres.Config{Conn: db})
	case "mysql":
		dialector = mysql.New(mysql.Config{Conn: db})
	default:
		dialector = sqlite.New(sqlite.Config{Conn: db})
	}
	orm, err := gorm.Open(dialector, &gorm.Config{TranslateError: true})
	return orm, err
}

func openBun(e testdb.Engine, db *sql.DB) *bun.DB {
	var dialect schema.Dialect
	switch e {
	case "postgres":
		dialect = pgdialect.New()
	case "mysql":
		dialect = mysqldialect.New()
	default:
		dialect = sqlitedialect.New()
	}
	orm := bun.NewDB(db, dialect)
	return orm
}

func openGoose(e testdb.Engine, db *sql.DB, migrations fs.FS) (*goose.Provider, error) {
	dialect := map[testdb.Engine]goose.Dialect{testdb.Postgres: goose.DialectPostgres, testdb.MySQL: goose.DialectMySQL, testdb.SQLite: goose.DialectSQLite3}[e]
	provider, err := goose.NewProvider(dialect, db, migrations)
	return provider, err
}

func openMigrate(e testdb.Engine, db *sql.DB, files source.Driver) (*migrate.Migrate, error) {
	var target database.Driver
	var err error
	switch e {
	case "postgres":
		target, err = migratepostgres.WithInstance(db, &migratepostgres.Config{})
	case "mysql":
		target, err = migratemysql.WithInstance(db, &migratemysql.Config{})
	default:
		target, err = migratesqlite.WithInstance(db, &migratesqlite.Config{})
	}
	if err != nil {
		return nil, err
	}
	m, err := migrate.NewWithInstance("files", files, "federate", target)
	return m, err
}

func copyNames(ctx context.Context, tx *sql.Tx, names map[int]string) error {
	stmt, err := tx.PrepareContext(ctx, "COPY users (id, name) FROM STDIN")
	if err != nil {
		return err
	}
	defer stmt.Close()
	for id, name := range names {
		if _, err := stmt.ExecContext(ctx, id, name); err != nil {
			return err
		}
	}
	_, err = stmt.ExecContext(ctx) // ends the COPY
	return err
}
