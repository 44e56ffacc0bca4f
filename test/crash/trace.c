//go:build cgo

#include "_cgo_export.h"

// These come from the SQLite that go-sqlite3 links in, whose header is not on the include path.
typedef struct sqlite3 sqlite3;
int sqlite3_auto_extension(void (*entry)(void));
int sqlite3_trace_v2(sqlite3 *db, unsigned mask, int (*trace)(unsigned, void *, void *, void *), void *context);
const char *sqlite3_db_filename(sqlite3 *db, const char *schema);
enum { SQLITE_TRACE_STMT = 1 };

static int trace(unsigned event, void *db, void *statement, void *sql) {
	statementBegins((char *)sqlite3_db_filename(db, "main"), sql);
	return 0;
}

static int attach(sqlite3 *db, char **message, const void *api) {
	return sqlite3_trace_v2(db, SQLITE_TRACE_STMT, trace, db);
}

int trace_new_connections(void) { return sqlite3_auto_extension((void (*)(void))attach); }
