package member

import (
	"context"
	"database/sql/driver"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/federate/federate/internal/testdb"
)

func TestArgumentsTogetherPastThePacketLimit(t *testing.T) {
	each(t, mySQL, func(t *testing.T, _ *testdb.DB, c client) {
		size := must(strconv.Atoi(c.get("SELECT @@max_allowed_packet")))(t) * 3 / 8
		part := strings.Repeat("x", size)
		c.want(fmt.Sprint(3*size), "SELECT LENGTH(?) + LENGTH(?) + LENGTH(?)", part, part, part)
	})
}

func TestMySQLURLReachesTheDriver(t *testing.T) {
	each(t, mySQL, func(t *testing.T, db *testdb.DB, _ client) {
		for _, url := range []string{db.URL, "mariadb://" + db.DSN} {
			c := connect(t, withParam(url, "parseTime=true&loc=America/New_York&charset=absent,utf8mb4&sql_mode='ANSI_QUOTES,NO_ZERO_DATE'"))
			row := values(t, c.open("SELECT CAST('2020-01-02' AS DATETIME)"))[0]
			if at, ok := row[0].(time.Time); !ok || at.Location().String() != "America/New_York" || !c.Info().Mode.ANSIQuotes {
				t.Errorf("got %#v, %+v", row, c.Info())
			}
		}
		for _, param := range []string{"strict=true", "parseTime=perhaps"} {
			if _, err := NewConnector(must(ParseURL(withParam(db.URL, param)))(t), Options{}); err == nil {
				t.Errorf("%s was accepted", param)
			}
		}
	})
}

func TestRegisteredNetwork(t *testing.T) {
	each(t, mySQL, func(t *testing.T, db *testdb.DB, watcher client) {
		mysql.RegisterDialContext("tunnel", func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		})
		defer mysql.DeregisterDialContext("tunnel")
		c := connect(t, "mysql://"+strings.Replace(db.DSN, "@tcp(", "@tunnel(", 1))
		c.begin(driver.TxOptions{})
		cancelWhileRunning(t, db, watcher, func(ctx context.Context) error {
			_, err := c.text(ctx, c.st(endlessWork))
			return err
		})
	})
}
