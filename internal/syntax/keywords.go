package syntax

import (
	"maps"
	"strings"
)

type wordSet map[string]bool

func words(list string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// A role says where a keyword cannot stand as a name, and what else it may be.
type role uint8

const (
	reserved     role = 1 << iota // not a name unless quoted or after a dot
	callable                      // reserved, but the name of a function
	niladic                       // a call even without parentheses
	noTableAlias                  // not a table's alias without AS
	noItemAlias                   // not a select item's alias without AS

	noAlias = noTableAlias | noItemAlias
)

// A level is how tightly an operator binds. Each dialect uses some of them.
type level uint8

const (
	levelNone level = iota
	levelOr
	levelXor
	levelAnd
	levelNot
	levelIs
	levelEqual
	levelCompare
	levelBetween
	levelMatch
	levelOther // bitwise OR, and PostgreSQL's operators without a level of their own
	levelBitAnd
	levelShift
	levelAdd
	levelMultiply
	levelPower
	levelConcat
	levelZone
	levelCollate
	levelUnary
	levelPostfix
)

// grammar holds a dialect's tables.
type grammar struct {
	roles map[string]role
	infix map[string]level
	// forms holds the functions that have keywords among their arguments.
	forms map[string]*callForm
	// commands holds the first words of the statements that are read as a Command.
	commands wordSet
}

// byWord inverts lists of words. A word in several lists gets the union of their bits.
func byWord[T role | level](lists map[T]string) map[string]T {
	table := map[string]T{}
	for value, list := range lists {
		for word := range strings.FieldsSeq(list) {
			table[word] |= value
		}
	}
	return table
}

func (g grammar) withRoles(more map[role]string) *grammar {
	g.roles = maps.Clone(g.roles)
	maps.Copy(g.roles, byWord(more))
	return &g
}

var postgresGrammar = &grammar{
	roles: byWord(map[role]string{
		reserved | noTableAlias: `ALL ANALYSE ANALYZE AND ANY ARRAY AS ASC ASYMMETRIC BOTH CASE CAST CHECK COLLATE COLUMN
			CONSTRAINT CREATE DEFAULT DEFERRABLE DESC DISTINCT DO ELSE END EXCEPT FALSE FETCH FOR FOREIGN FROM GRANT GROUP
			HAVING IN INITIALLY INTERSECT INTO LATERAL LEADING LIMIT NOT NULL OFFSET ON ONLY OR ORDER PLACING PRIMARY
			REFERENCES RETURNING SELECT SOME SYMMETRIC TABLE THEN TO TRAILING TRUE UNION UNIQUE USER USING VARIADIC WHEN
			WHERE WINDOW WITH`,
		reserved | noTableAlias | callable: `AUTHORIZATION BINARY COLLATION CONCURRENTLY CROSS FREEZE FULL ILIKE INNER IS
			ISNULL JOIN LEFT LIKE NATURAL NOTNULL OUTER OVERLAPS RIGHT SIMILAR TABLESAMPLE VERBOSE`,
		reserved | noTableAlias | callable | niladic: `CURRENT_CATALOG CURRENT_DATE CURRENT_ROLE CURRENT_SCHEMA CURRENT_TIME
			CURRENT_TIMESTAMP CURRENT_USER LOCALTIME LOCALTIMESTAMP SESSION_USER USER`,
		noItemAlias: `ARRAY AS CHAR CHARACTER CREATE DAY EXCEPT FETCH FILTER FOR FROM GRANT GROUP HAVING HOUR INTERSECT INTO
			ISNULL LIMIT MINUTE MONTH NOTNULL OFFSET ON ORDER OVER OVERLAPS PRECISION RETURNING SECOND TO UNION VARYING
			WHERE WINDOW WITH WITHIN WITHOUT YEAR`,
	}),
	infix: byWord(map[level]string{
		levelOr:       "OR",
		levelAnd:      "AND",
		levelIs:       "IS ISNULL NOTNULL",
		levelEqual:    "= <> != < <= > >=",
		levelMatch:    "BETWEEN IN LIKE ILIKE SIMILAR",
		levelOther:    "OPERATOR",
		levelAdd:      "+ -",
		levelMultiply: "* / %",
		levelPower:    "^",
		levelZone:     "AT",
		levelCollate:  "COLLATE",
		levelPostfix:  ":: OVERLAPS",
	}),
	forms: postgresForms,
	commands: words(`ANALYSE ANALYZE CALL CHECKPOINT CLOSE CLUSTER COPY DEALLOCATE DECLARE DO EXECUTE FETCH IMPORT LISTEN
		LOAD LOCK MERGE MOVE NOTIFY PREPARE REASSIGN REFRESH REINDEX SECURITY SHOW UNLISTEN VACUUM`),
}

var postgres16Grammar = postgresGrammar.withRoles(map[role]string{reserved | noTableAlias | callable | niladic: "SYSTEM_USER"})

// mysqlGrammar reserves the words that both MySQL and MariaDB do.
var mysqlGrammar = &grammar{
	roles: byWord(map[role]string{
		reserved | noAlias: `ACCESSIBLE ADD ALL ALTER ANALYZE AND AS ASC ASENSITIVE BEFORE BETWEEN BIGINT BINARY BLOB BOTH BY
			CALL CASCADE CASE CHANGE CHARACTER CHECK COLLATE COLUMN CONDITION CONSTRAINT CONTINUE CREATE CROSS CURSOR
			DATABASES DAY_HOUR DAY_MICROSECOND DAY_MINUTE DAY_SECOND DEC DECIMAL DECLARE DELAYED DELETE DESC DESCRIBE
			DETERMINISTIC DISTINCT DISTINCTROW DIV DOUBLE DROP DUAL EACH ELSE ELSEIF ENCLOSED ESCAPED EXCEPT EXISTS EXIT
			EXPLAIN FALSE FETCH FLOAT FLOAT4 FLOAT8 FOR FORCE FOREIGN FROM FULLTEXT GRANT GROUP HAVING HIGH_PRIORITY
			HOUR_MICROSECOND HOUR_MINUTE HOUR_SECOND IGNORE IN INDEX INFILE INNER INOUT INSENSITIVE INT INT1 INT2 INT3 INT4
			INT8 INTEGER INTERSECT INTERVAL INTO IS ITERATE JOIN KEY KEYS KILL LEADING LEAVE LIKE LIMIT LINEAR LINES LOAD
			LOCK LONG LONGBLOB LONGTEXT LOOP LOW_PRIORITY MATCH MAXVALUE MEDIUMBLOB MEDIUMINT MEDIUMTEXT MIDDLEINT
			MINUTE_MICROSECOND MINUTE_SECOND MODIFIES NATURAL NOT NO_WRITE_TO_BINLOG NULL NUMERIC ON OPTIMIZE OPTIONALLY OR
			ORDER OUT OUTER OUTFILE OVER PARTITION PRECISION PRIMARY PROCEDURE PURGE RANGE READ READS READ_WRITE REAL
			RECURSIVE REFERENCES REGEXP RELEASE RENAME REQUIRE RESIGNAL RESTRICT RETURN REVOKE RLIKE ROWS SCHEMAS
			SECOND_MICROSECOND SELECT SENSITIVE SEPARATOR SET SHOW SIGNAL SMALLINT SPATIAL SPECIFIC SQL SQLEXCEPTION
			SQLSTATE SQLWARNING SQL_BIG_RESULT SQL_CALC_FOUND_ROWS SQL_SMALL_RESULT SSL STARTING STRAIGHT_JOIN TABLE
			TERMINATED THEN TINYBLOB TINYINT TINYTEXT TO TRAILING TRIGGER TRUE UNDO UNION UNIQUE UNLOCK UNSIGNED UPDATE
			USAGE USE USING VARBINARY VARCHAR VARCHARACTER VARYING WHEN WHERE WHILE WITH WRITE XOR YEAR_MONTH ZEROFILL`,
		reserved | noAlias | callable: "CHAR CONVERT DEFAULT IF INSERT LEFT MOD REPEAT REPLACE RIGHT VALUES",
		reserved | noAlias | callable | niladic: `CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER LOCALTIME
			LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP`,
	}),
	infix: byWord(map[level]string{
		levelOr:       "OR ||",
		levelXor:      "XOR",
		levelAnd:      "AND &&",
		levelEqual:    "= <=> <> != < <= > >= IS",
		levelBetween:  "BETWEEN",
		levelMatch:    "IN LIKE REGEXP RLIKE SOUNDS MEMBER",
		levelOther:    "|",
		levelBitAnd:   "&",
		levelShift:    "<< >>",
		levelAdd:      "+ -",
		levelMultiply: "* / % DIV MOD",
		levelPower:    "^",
		levelPostfix:  "COLLATE -> ->>",
	}),
	forms: mysqlForms,
	commands: words(`ANALYZE BACKUP BEGIN BINLOG CACHE CALL CASE CHANGE CHECK CHECKSUM CLONE DEALLOCATE DESC DESCRIBE DO
		EXECUTE EXPLAIN FLUSH FOR GET HANDLER HELP IF IMPORT INSTALL KILL LOAD LOCK LOOP OPTIMIZE PREPARE PURGE REPAIR REPEAT
		RESET RESIGNAL RESTART SHOW SHUTDOWN SIGNAL START STOP UNINSTALL UNLOCK WHILE`),
}

var mariaDBGrammar = mysqlGrammar.withRoles(map[role]string{
	reserved | noAlias:                      "RETURNING",
	reserved | noAlias | callable | niladic: "CURRENT_ROLE",
	// Older versions allow OFFSET as a name.
	noAlias: "OFFSET",
})

var sqliteGrammar = &grammar{
	roles: byWord(map[role]string{
		reserved | noAlias: `ADD ALL ALTER AND AS AUTOINCREMENT BETWEEN CASE CHECK COLLATE COMMIT CONSTRAINT CREATE DEFAULT
			DEFERRABLE DELETE DISTINCT DROP ELSE ESCAPE EXCEPT EXISTS FOREIGN FROM GROUP HAVING IN INDEX INSERT INTERSECT
			INTO IS ISNULL JOIN LIMIT NOT NOTHING NOTNULL NULL ON OR ORDER PRIMARY REFERENCES RETURNING SELECT SET TABLE
			THEN TO TRANSACTION UNION UNIQUE UPDATE USING VALUES WHEN WHERE`,
		noAlias: "CROSS FULL INDEXED INNER LEFT NATURAL OUTER RIGHT",
		niladic: "CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP",
	}),
	infix: byWord(map[level]string{
		levelOr:       "OR",
		levelAnd:      "AND",
		levelEqual:    "= == <> != IS ISNULL NOTNULL BETWEEN IN LIKE GLOB REGEXP MATCH",
		levelCompare:  "< <= > >=",
		levelOther:    "& | << >>",
		levelAdd:      "+ -",
		levelMultiply: "* / %",
		levelConcat:   "|| -> ->>",
		levelCollate:  "COLLATE",
	}),
	forms:    map[string]*callForm{"raise": form("$n", "")},
	commands: words("ANALYZE ATTACH DETACH REINDEX VACUUM"),
}

// mysqlCharsets holds the character sets that may introduce a literal, as in _utf8mb4'a'.
var mysqlCharsets = words(`ARMSCII8 ASCII BIG5 BINARY CP1250 CP1251 CP1256 CP1257 CP850 CP852 CP866 CP932 DEC8 EUCJPMS EUCKR
	FILENAME GB18030 GB2312 GBK GEOSTD8 GREEK HEBREW HP8 KEYBCS2 KOI8R KOI8U LATIN1 LATIN2 LATIN5 LATIN7 MACCE MACROMAN SJIS
	SWE7 TIS620 UCS2 UJIS UTF16 UTF16LE UTF32 UTF8 UTF8MB3 UTF8MB4`)

var mysqlIntervalUnits = words(`MICROSECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR SECOND_MICROSECOND
	MINUTE_MICROSECOND MINUTE_SECOND HOUR_MICROSECOND HOUR_SECOND HOUR_MINUTE DAY_MICROSECOND DAY_SECOND DAY_MINUTE DAY_HOUR
	YEAR_MONTH SQL_TSI_SECOND SQL_TSI_MINUTE SQL_TSI_HOUR SQL_TSI_DAY SQL_TSI_WEEK SQL_TSI_MONTH SQL_TSI_QUARTER SQL_TSI_YEAR`)
