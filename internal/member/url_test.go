package member

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
)

var goodURLs = map[string]string{ // user, password, network, address, name and parameters
	"postgres://db1/app":                                                "|||db1|app|[]",
	" JDBC:PostgreSQL://db1:5433/a%2Fb ":                                "|||db1:5433|a/b|[]",
	"postgres://":                                                       "|||||[]",
	"postgres://u@[::1]:5432,h2/d?sslmode=disable":                      "u|||[::1]:5432,h2|d|[{sslmode disable}]",
	"postgres://%2Frun%2Fpg/d":                                          "|||/run/pg|d|[]",
	"postgres:///d?host=/run/pg":                                        "||||d|[{host /run/pg}]",
	"postgres://u:s3%40cret@h/d":                                        "u|s3@cret||h|d|[]",
	"postgres://u:s3@c/r?e#t:%;[@h/d?a=b":                               "u|s3@c/r?e#t:%;[||h|d|[{a b}]",
	"postgres://u:123/s3@h/d":                                           "u|123/s3||h|d|[]",
	"postgres://me@corp:s3@h/d?application_name=a%40b":                  "me@corp|s3||h|d|[{application_name a@b}]",
	"jdbc:mysql://h:1/d?user=me@corp&password=s3@+&cret&parseTime=true": "me@corp|s3@+&cret||h:1|d|[{parseTime true}]",
	"mysql://u:s3)@(/t@tcp(h:3307)/d?loc=Europe/Oslo":                   "u|s3)@(/t|tcp|h:3307|d|[{loc Europe/Oslo}]",
	"mariadb://u@unix(/run/my.sock)/d":                                  "u||unix|/run/my.sock|d|[]",
	"mysql://u@localhost/d?socket=/run/my.sock":                         "u||unix|/run/my.sock|d|[]",
	"mysql://[fe80::1%25eth0]/d":                                        "|||[fe80::1%eth0]|d|[]",
	"sqlite:a%20b.db?_auth_pass=s3cret":                                 "||||a%20b.db|[{_auth_pass s3cret}]",
	"sqlite:///var/a%20b.db":                                            "||||/var/a b.db|[]",
	"sqlite3://a.db":                                                    "||||a.db|[]",
	`sqlite:C:\data\a.db`:                                               `||||C:\data\a.db|[]`,
	"file://localhost/a.db?mode=ro":                                     "||||/a.db|[{mode ro}]",
	"jdbc:sqlite:file:a.db":                                             "||||a.db|[]",
	"sqlite::memory:":                                                   "||||:memory:|[]",
	"sqlite:///:memory:":                                                "||||:memory:|[]",
}

var badURLs = map[string]string{
	"a.db":                                     "no scheme",
	"host=h password=s3cret":                   "no scheme",
	"jdbc:h2:mem:a;PASSWORD=s3cret":            `"h2": the known ones are postgres, postgresql, mysql`,
	"root:s3cret@tcp(h)/d":                     "unknown scheme",
	"postgres:u:s3cret@h":                      "write postgres://",
	"postgres://u:s3cret":                      "number for the port",
	"postgres://u:s3cret@h:99999/d":            "between 1 and 65535",
	"postgres://u:s3cret@::1/d":                "[IPv6]",
	"postgres://h/d;password=s3cret":           "?name=value",
	"postgres://h/d?s3cret":                    "name=value",
	"postgres://h/d?password=s3%00cr":          "NUL",
	"mysql://u:s3cret@tcp(h/d":                 "address",
	"mysql://u:s3cret@a,b/d":                   "one host",
	"postgres://u:123?s3=x@h/d":                "two ways",
	"postgres://u:s3@h/d?application_name=a@b": "two ways",
	"sqlite:":               "no path",
	"sqlite://u:s3cret@h/d": "no user or host",
}

func everyPrinting(u URL) string {
	nested := struct{ u URL }{u}
	return fmt.Sprintf("%v %+v %#v %s %v %+v %#v", u, u, u, &u, nested, nested, nested)
}

func TestParseURL(t *testing.T) {
	for raw, want := range goodURLs {
		u, err := ParseURL(raw)
		if err != nil {
			t.Errorf("%s: %v", raw, err)
			continue
		}
		l := u.at
		if got := strings.Join([]string{l.user, l.password, l.network, l.address, l.name, fmt.Sprint(l.params)}, "|"); got != want {
			t.Errorf("%s: got %s, want %s", raw, got, want)
		}
		if shown := everyPrinting(u) + Redact(raw); strings.Contains(shown, "s3") {
			t.Errorf("%s: shown as %s", raw, shown)
		}
	}
	for raw, want := range badURLs {
		_, err := ParseURL(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error()+Redact(raw), "s3") {
			t.Errorf("%s: got %v and %s, want an error with %q and no secret", raw, err, Redact(raw), want)
		}
	}
	equal(t, "redacted", Redact("jdbc:mysql://h/d?user=u&password=p&tls=true"), "mysql://u:xxxxx@h/d?tls=true")
	if _, err := NewConnector(URL{}, Options{}); err == nil {
		t.Error("the zero URL was accepted")
	}
}

func TestAddressesReachTheDrivers(t *testing.T) {
	for raw, want := range map[string]string{
		"postgres://[::1]:1/d":          "::1 1 []",
		"postgres://a,[::1]:2/d":        "a 5432 [{::1 invalid IP 2}]",
		"postgres://%2Frun%2Fpg:3/d":    "/run/pg 3 []",
		"postgres://:4/d?host=/run/pg":  "/run/pg 4 []",
		"mysql://[::1]/d":               "tcp [::1]:3306 d",
		"mysql://:5/a%2Fb":              "tcp 127.0.0.1:5 a/b",
		"mysql://unix(/run/a@b.sock)/d": "unix /run/a@b.sock d",
	} {
		var got string
		switch c := connector(t, raw).(type) {
		case *postgresConnector:
			got = fmt.Sprintf("%s %d %v", c.config.Host, c.config.Port, c.config.Multi)
		case *mysqlConnector:
			got = c.config.Net + " " + c.config.Addr + " " + c.config.DBName
		}
		equal(t, raw, got, want)
	}
}

func TestLongURLsParseQuickly(t *testing.T) {
	start := time.Now()
	for _, piece := range []string{"@", "&", "&password=", "a=@&", ",", "("} {
		Redact("mysql://u:p@h/d?" + strings.Repeat(piece, 20000) + "&!")
	}
	if took := time.Since(start); took > 10*time.Second {
		t.Errorf("took %v", took)
	}
}

func FuzzParseURL(f *testing.F) {
	for _, seeds := range []map[string]string{goodURLs, badURLs} {
		for raw := range seeds {
			f.Add(raw)
		}
	}
	f.Fuzz(func(t *testing.T, raw string) {
		Redact(raw)
		if u, err := ParseURL(raw); err == nil {
			if c, err := NewConnector(u, Options{}); err == nil { // it does not connect
				check(t, c.Close())
			}
		}
	})
}

func FuzzPassword(f *testing.F) {
	for _, seed := range []string{"", "a@b", "a/b?c=d", "@h/d?a=", "%zz", "1?a=", ")/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const head, tail = "Qhead", "Qtail"
		password := head + middle + tail
		for _, form := range []string{"postgres://u:%s@h/d", "mysql://u:%s@tcp(h)/d?tls=true"} {
			escaped, err := ParseURL(fmt.Sprintf(form, strings.ReplaceAll(url.QueryEscape(password), "+", "%20")))
			if !strings.Contains(middle, "\x00") && (err != nil || escaped.at.password != password) {
				t.Fatalf("escaped %q: got %v, %v", password, escaped, err)
			}
			raw := fmt.Sprintf(form, password)
			u, err := ParseURL(raw)
			if shown := fmt.Sprint(everyPrinting(u), err, Redact(raw)); strings.Contains(shown, head) || strings.Contains(shown, tail) {
				t.Fatalf("%s: shown as %s", raw, shown)
			}
			if err == nil && !strings.ContainsAny(middle, "%@") && !reflect.DeepEqual(u.at, escaped.at) {
				t.Fatalf("%s: got %v", raw, u)
			}
		}
	})
}

func FuzzStatementScanners(f *testing.F) {
	f.Add("/* a */ -- b\n(SELECT `d`.`t`.`c` from (`d`.`t`) AS temp.x);")
	f.Fuzz(func(t *testing.T, sql string) {
		if s := shapeOf(sql); !strings.Contains(strings.ToLower(sql), s.verb) {
			t.Errorf("got verb %q", s.verb)
		}
		if got := unqualify(sql, "d"); !strings.Contains(sql, "`d`.") && got != sql {
			t.Errorf("got view %q", got)
		}
	})
}
