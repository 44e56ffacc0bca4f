package crash

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/federate/federate/internal/testdb"
)

// readOnlyURLs returns URLs by which the members can only be read.
func (b *bank) readOnlyURLs(t *testing.T) (urls [members]string) {
	t.Helper()
	for i, db := range b.dbs {
		role, password := "reader_"+strings.ToLower(rand.Text()[:10]), rand.Text()
		switch db.Engine {
		case testdb.SQLite:
			urls[i] = "file:" + db.Name + "?mode=ro&_busy_timeout=100"
			continue
		case testdb.MySQL:
			run(t, b.bare[i], "CREATE USER "+role+" IDENTIFIED BY '"+password+"'", "GRANT SELECT ON "+db.Name+".* TO "+role)
			t.Cleanup(func() { db.Exec(t, "DROP USER "+role) })
		default:
			// md5, because a SCRAM handshake is slow under the race detector.
			run(t, b.bare[i], "SET password_encryption = md5; CREATE ROLE "+role+" LOGIN PASSWORD '"+password+"'; GRANT SELECT ON accounts, ledger TO "+role)
			t.Cleanup(func() { db.Exec(t, "SET lock_timeout = '20s'; DROP OWNED BY "+role+"; DROP ROLE "+role) })
		}
		u, err := url.Parse(db.URL)
		must(t, err)
		u.User = url.UserPassword(role, password)
		urls[i] = u.String()
	}
	return urls
}

// openWithoutRecovery opens the bank for a role that cannot finish anyone's transaction.
func (r *rig) openWithoutRecovery(options ...string) *sql.DB {
	return open(r.t, dsnOf(r.readOnlyURLs(r.t), options...))
}
