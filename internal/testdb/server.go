package testdb

import (
	"database/sql"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/lib/pq"
)

// flavor is what differs between PostgreSQL and MySQL servers.
type flavor interface {
	driver() string
	dsn(u url.URL) string
	create(admin *sql.DB, name string) error
	// drop removes a database even if a test has left connections open.
	drop(s *server, name string) error
	sessions(admin *sql.DB, name string) ([]string, error)
	prepared(admin *sql.DB, name string) ([]string, error)
}

type server struct {
	flavor
	admin url.URL
}

func serverOf(t testing.TB, e Engine) *server {
	t.Helper()
	switch e {
	case Postgres:
		return &server{postgresFlavor{}, urlIn(t, "FEDERATE_TEST_POSTGRES")}
	case PostgresDefault:
		return &server{postgresFlavor{}, urlIn(t, "FEDERATE_TEST_POSTGRES_DEFAULT")}
	case MySQL:
		return &server{mysqlFlavor{}, urlIn(t, "FEDERATE_TEST_MYSQL")}
	default:
		t.Fatalf("no server for engine %q", e)
		return nil
	}
}

func urlIn(t testing.TB, variable string) url.URL {
	t.Helper()
	raw := os.Getenv(variable)
	if raw == "" {
		Missing(t, variable+" is not set (scripts/test starts the servers)")
	}
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		t.Fatalf("%s is not a URL with a host", variable)
	}
	return *u
}

func (s *server) database() string { return strings.TrimPrefix(s.admin.Path, "/") }

func (s *server) locate(database string) url.URL {
	u := s.admin
	u.Path = "/" + database
	return u
}

// administer keeps no pool between calls, since its goroutines would look like a leak to the tests.
func (s *server) administer(database string, f func(*sql.DB) error) error {
	db, err := sql.Open(s.driver(), s.dsn(s.locate(database)))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	return f(db)
}

// lastColumn runs a query and returns the last column of its rows.
func lastColumn(db *sql.DB, query string, args ...any) ([]string, error) {
	rows, err := db.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var value string
	dest := make([]any, len(columns))
	for i := range dest {
		dest[i] = &value
	}
	var values []string
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

type postgresFlavor struct{}

func (postgresFlavor) driver() string       { return "postgres" }
func (postgresFlavor) dsn(u url.URL) string { return u.String() }

func (postgresFlavor) create(admin *sql.DB, name string) error {
	_, err := admin.Exec("CREATE DATABASE " + name +
		" TEMPLATE template0 STRATEGY file_copy ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
	return err
}

func (f postgresFlavor) drop(s *server, name string) error {
	return s.administer(s.database(), func(admin *sql.DB) error {
		ids, err := f.prepared(admin, name)
		if err != nil {
			return err
		}
		for _, id := range ids {
			err := s.administer(name, func(db *sql.DB) error {
				_, err := db.Exec("ROLLBACK PREPARED " + pq.QuoteLiteral(id))
				return err
			})
			if err != nil {
				return err
			}
		}
		_, err = admin.Exec("DROP DATABASE IF EXISTS " + name + " WITH (FORCE)")
		return err
	})
}

func (postgresFlavor) sessions(admin *sql.DB, name string) ([]string, error) {
	return lastColumn(admin, "SELECT pid FROM pg_stat_activity WHERE datname = $1 AND backend_type = 'client backend'", name)
}

func (postgresFlavor) prepared(admin *sql.DB, name string) ([]string, error) {
	return lastColumn(admin, "SELECT gid FROM pg_prepared_xacts WHERE database = $1", name)
}

type mysqlFlavor struct{}

func (mysqlFlavor) driver() string { return "mysql" }

func (mysqlFlavor) dsn(u url.URL) string {
	c := mysql.NewConfig()
	c.User = u.User.Username()
	c.Passwd, _ = u.User.Password()
	c.Net, c.Addr, c.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	if u.RawQuery != "" {
		return c.FormatDSN() + "?" + u.RawQuery
	}
	return c.FormatDSN()
}

func (mysqlFlavor) create(admin *sql.DB, name string) error {
	_, err := admin.Exec("CREATE DATABASE " + name + " CHARACTER SET utf8mb4")
	return err
}

func (f mysqlFlavor) drop(s *server, name string) error {
	return s.administer(s.database(), func(admin *sql.DB) error {
		ids, err := f.sessions(admin, name)
		if err != nil {
			return err
		}
		for _, id := range ids {
			_, _ = admin.Exec("KILL " + id) // fails if the session has ended meanwhile
		}
		// A forgotten XA branch keeps its locks, and the default wait for them is a day or more.
		if _, err := admin.Exec("SET SESSION lock_wait_timeout = 20, innodb_lock_wait_timeout = 20"); err != nil {
			return err
		}
		_, err = admin.Exec("DROP DATABASE IF EXISTS " + name)
		return err
	})
}

func (mysqlFlavor) sessions(admin *sql.DB, name string) ([]string, error) {
	return lastColumn(admin, "SELECT id FROM information_schema.processlist WHERE db = ?", name)
}

func (mysqlFlavor) prepared(admin *sql.DB, _ string) ([]string, error) {
	return lastColumn(admin, "XA RECOVER")
}
