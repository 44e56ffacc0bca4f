package dialect_test

import (
	"strings"

	"github.com/federate/federate/internal/sqltype"
)

// sample is a column type and awkward values of it.
type sample struct {
	declared string
	// values holds SQL expressions, parted by " | ".
	values string
	flags  flags
}

type flags uint8

const (
	ranked    flags = 1 << iota // Go cannot order it
	unordered                   // the engine cannot either
	renamed                     // a shipped column reports another DatabaseTypeName
	either                      // whether Go can order it differs between MySQL and MariaDB
	mariaDB                     // it is tried on MariaDB only
)

const (
	words     = `'' | ' ' | 'a' | 'A' | 'a ' | 'a	' | 'ab' | 'B' | 'b' | 'é' | 'E' | 'ß' | 'ss' | 'NULL' | 'null' | '10' | '9' | '€'`
	hostile   = words + ` | '😀' | '😁' | 'it''s' | '"' | '{a,"b"}' | '?' | '$1' | '*/ --' | '\\' | '\\u0041' | 'two` + "\n" + `lines'`
	bigFloats = `0 | 1.5 | -1.5 | 0.1 | 1e-30 | 16777216 | 1.2345678 | 3.4028234e38`
)

var longText = "'" + strings.Repeat("x", 1500)

var setup = map[sqltype.Engine][]string{
	sqltype.Postgres: {
		`CREATE TYPE "Mood" AS ENUM ('sad', 'ok', 'a "b", c', '')`,
		`CREATE TYPE pair AS (n numeric, s text)`,
		`CREATE DOMAIN code AS varchar(3)`,
		`CREATE EXTENSION citext`,
		`CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)`,
	},
}

// sessionSetup lets MySQL store zero dates.
var sessionSetup = map[sqltype.Engine][]string{sqltype.MySQL: {`SET sql_mode = 'STRICT_ALL_TABLES'`}}

var samples = map[sqltype.Engine][]sample{
	sqltype.Postgres: {
		{"boolean", "true | false", 0},
		{"smallint", "-32768 | 0 | 32767", 0},
		{"bigint", "-9223372036854775808 | 0 | 9 | 10 | 9223372036854775807", 0},
		{"numeric", "1.0 | 1.00 | 1 | 0 | 0.00 | -0.5 | -0.45 | 10 | 9.99 | 1e40 | 1e-40 | 'NaN' | 'Infinity' | '-Infinity'", 0},
		{"numeric(12,2)", "1.5 | -9999999999.99 | 0 | 'NaN'", 0},
		{"numeric(5,-2)", "1200 | -100", 0},
		{"real", bigFloats + " | '-0' | 'NaN' | 'Infinity' | '-Infinity' | 1e-45", 0},
		{"double precision", bigFloats + " | '-0' | 'NaN' | 'Infinity' | '-Infinity' | 5e-324 | 0.30000000000000004", 0},
		{"text", hostile + " | " + longText + "b' | " + longText + "a'", ranked},
		{`varchar(20) COLLATE "C"`, hostile, 0},
		{`char(4) COLLATE "C"`, words, 0},
		{"char(4)", words, ranked},
		{"text COLLATE blind", words, ranked},
		{"citext", words, ranked},
		{"name", words, 0},
		{`"char"`, "'a' | 'B' | ''", ranked},
		{"code", "'abc' | '€€€'", ranked},
		{"bytea", `'' | '\x00' | '\x0000' | '\xff5c22' | 'NULL'`, 0},
		{"date", "'2024-02-29' | '0001-01-01' | '0001-02-29 BC' | '4713-01-01 BC' | '12345-01-01' | 'infinity' | '-infinity'", 0},
		{"timestamp", "'2024-03-10 02:30' | '2024-01-01 00:00:00.000001' | '0044-03-15 12:00 BC' | 'infinity' | '-infinity'", 0},
		{"timestamptz(3)", "'2024-11-03 05:30Z' | '2024-11-03 06:30Z' | '2024-11-03 01:30-05' | '1800-01-01 00:00:00.5Z' | '0001-01-01 00:00Z' | 'infinity'", 0},
		{"time", "'00:00' | '24:00' | '12:00:00.000001' | '12:00'", 0},
		{"timetz", "'12:00+00' | '13:00+01' | '24:00-03:30' | '01:02:03.4+01:02:03'", ranked},
		{"interval", "'1 day' | '24 hours' | '-1 month +2 days -00:00:00.000001' | '0'", ranked},
		{"money", "1234.5 | -0.01 | 0", ranked},
		{"uuid", "'ffffffff-0000-1000-8000-000000000000' | '00000000-0000-1000-8000-00000000000a'", 0},
		{"json", `' {"b": 1,  "a": "\u0000", "b": 2}' | 'null' | '"x"'`, unordered},
		{"jsonb", `'{"a": 1.0}' | '{"a": 1.00}' | 'null' | '"\\ \""' | '[]'`, ranked},
		{`"Mood"`, `'ok' | 'sad' | '' | 'a "b", c'`, 0},
		{"integer[]", "'{}' | '{1,NULL}' | '{{1,2},{3,4}}' | '[0:1]={5,6}'", ranked},
		{`varchar(9)[] COLLATE "C"`, `ARRAY['a"', NULL, 'NULL', '\'] | '{B}' | '{a}'`, ranked},
		{"pair", `ROW(1.0, 'a "b"') | ROW(1.00, 'a "b"') | ROW(NULL, NULL) | ROW(2, '')`, ranked},
		{"inet", "'10.0.0.1' | '10.0.0.0/8' | '::1'", ranked},
		{"bit(3)", "'101' | '000'", ranked},
		{"varbit", "'101' | ''", ranked},
		{"int4range", "'[1,5)' | 'empty'", ranked},
		{"tsvector", "'a:1 b:2' | ''", ranked},
		{"box", "'(1,1),(0,0)' | '(2,0.1),(0,0)'", unordered},
	},
	sqltype.MySQL: {
		{"boolean", "0 | 1 | 2 | -1", 0},
		{"tinyint unsigned", "0 | 255", 0},
		{"mediumint", "-8388608 | 8388607", 0},
		{"int(5) zerofill", "1 | 4294967295", mariaDB},
		{"bigint", "-9223372036854775808 | 0 | 9223372036854775807", 0},
		{"bigint unsigned", "0 | 9223372036854775807 | 9223372036854775808 | 18446744073709551615", 0},
		{"decimal(12,2)", "1.5 | -9999999999.99 | 0 | -0.05 | 10", 0},
		{"decimal(65,30)", "12345678901234567890123456789012345.123456789012345678901234567891 | 12345678901234567890123456789012345.123456789012345678901234567892", 0},
		{"float", bigFloats, 0},
		{"float(7,2)", "1.1 | -99999.99", 0},
		{"double", bigFloats + " | 5e-324 | 1.7976931348623157e308 | 0.30000000000000004e0", 0},
		{"varchar(20)", hostile + ` | 'a\0b'`, ranked},
		{"varchar(20) COLLATE utf8mb4_bin", hostile + ` | 'a\0'`, 0},
		{"varchar(20) COLLATE utf8mb4_nopad_bin", words, mariaDB},
		{"varchar(2000) COLLATE utf8mb4_unicode_ci", words, ranked},
		{"char(4)", words, ranked},
		{"varchar(9) CHARACTER SET latin1", words, ranked},
		{"varchar(9) COLLATE latin1_bin", words, ranked},
		{"varchar(9) CHARACTER SET utf16", words + " | '😀'", ranked},
		{"text", hostile, ranked},
		{"mediumtext", "'a' | REPEAT('é', 70000)", ranked},
		{"longtext", "'a' | REPEAT('é', 70000)", ranked},
		{"longblob", "X'00ff' | REPEAT(X'fe', 70000)", 0},
		{"binary(3)", "X'00' | X'0001' | X'ff5c22' | 'a'", renamed},
		{"varbinary(9)", "'' | X'00' | X'0000' | X'ff5c22' | 'a' | 'a '", 0},
		{"blob", "'' | X'00ff' | REPEAT(X'fe', 65535)", 0},
		{"date", "'2024-02-29' | '0000-00-00' | '0001-01-01' | '2020-00-00' | '2020-10-10' | '9999-12-31'", 0},
		{"datetime(6)", "'2024-03-10 02:30:00' | '2024-03-10 02:30:00.000001' | '2024-03-10 02:03:00' | '0000-00-00 00:00:00' | '0001-01-01 00:00:00'", 0},
		{"timestamp(3) NULL", "'2024-03-10 02:30:00.5' | '2038-01-18 00:00:00' | '0000-00-00 00:00:00'", 0},
		{"time(1)", "'-838:59:59' | '-00:00:00.5' | '00:00:00' | '99:00:00' | '100:00:00.1'", 0},
		{"year", "0 | 1901 | 2000 | 2155", 0},
		{"bit(1)", "0 | 1", 0},
		{"bit(64)", "0 | 53 | 256 | 18446744073709551615", 0},
		{`enum('z','a','it''s */ \\','2','é')`, `'a' | 'z' | 'it''s */ \\' | '2' | 'é'`, 0},
		{"set('z','a','m')", "'' | 'a' | 'z' | 'z,a' | 'm'", 0},
		{"json", `' {"b": 1,  "a": "😀\\n"}' | 'null' | '"x"' | '[1.0]' | '10' | '9' | CONCAT('"', REPEAT('x', 70000), '"')`, either},
		{"uuid", "'00000000-0000-1000-8000-000000000001' | '00000001-0000-1000-8000-000000000000' | 'f0000000-0000-7000-8000-000000000000'", ranked | mariaDB},
		{"inet6", "'::1' | 'ff::' | '::ffff:10.0.0.1'", ranked | mariaDB},
		{"geometry", "ST_GeomFromText(CONCAT('LINESTRING(', REPEAT('1 2,', 5000), '3 4)'))", unordered},
		{"point", "POINT(1, 2) | ST_GeomFromText('POINT(10 20)', 4326)", unordered},
	},
	sqltype.SQLite: {
		{"", sqliteMix, 0},
		{"INTEGER", sqliteMix, 0},
		{"real", sqliteMix, 0},
		{"decimal(12,2)", sqliteMix, 0},
		{"varchar(3)", sqliteMix, 0},
		{"blob", sqliteMix, 0},
		{"text COLLATE NOCASE", sqliteMix + " | 'a' || char(0) || 'b' | 'A' || char(0) || 'c' | 'a' || char(0) | '_' | 'É'", 0},
		{"text COLLATE RTRIM", sqliteMix, 0},
		{"boolean", "0 | 1 | 2 | -1 | 'yes'", 0},
		{"date", "'2024-02-29' | 'never' | 1700000000 | 2460000.5", 0},
		{"TIMESTAMP", "'2024-01-01 10:00:00+02:00' | '2024-01-01T09:00:00Z' | '2025' | 1700000000000", 0},
	},
}

const sqliteMix = hostile + ` | 1 | 1.0 | '1' | 1.5 | -1.5 | -1 | 0 | -0.0 | 9007199254740993 | 9007199254740992.0 | 9223372036854775807 |` +
	` 9223372036854775808.0 | -9223372036854775808 | -9223372036854775808.0 | 9e999 | -9e999 | X'' | X'61' | X'00ff' | CAST(X'ff' AS text)`

// probes are expressions whose value shows a column's type, collation or affinity. Those that a type rejects are passed over.
var probes = map[sqltype.Engine][]string{
	sqltype.Postgres: {"v::text", "pg_typeof(COALESCE(v, NULL))::text", "pg_collation_for(v)", "v / 3", "to_json(v)", "upper(v)", `v < 'b' COLLATE "POSIX"`, "v IS NULL"},
	sqltype.MySQL: {
		"CONCAT('<', v, '>')", "HEX(v)", "v + 0", "v / 3", "COLLATION(v)", "REGEXP_REPLACE(JSON_OBJECT('k', v), 'base64:type[0-9]+', '')",
		"v = 'A'", "v > '2021-01-01'", "v = 1",
		"v = 'a' COLLATE utf8mb4_bin", "v IS NULL",
	},
	sqltype.SQLite: {"typeof(v)", "quote(v)", "v = '1'", "v = 1", "v > '2025'", "v = 'A'", "v = 'a  '", "v / 2"},
}
