/*
 * One connection to PostgreSQL, for one thread. It connects when it is first used, and again after
 * the server has gone. Every value is a parameter, and every change is one statement, so a change
 * that returns zero is committed.
 *
 * A statement fails with -ECONNREFUSED while the database is out of reach, with -EINVAL for a value
 * that the database will not take, and with the errno and text of the SQL function refuse().
 */
#pragma once

#include <libpq-fe.h>

#include "common/base/buf.h"
#include "common/base/table.h"

DEFINE_AUTO(PGresult *, PQclear)

/* Only url is set at first. */
struct db {
	const char *url;
	PGconn *connection;
	struct table prepared; /* the name of each statement on this connection, by its text */
	bool serves; /* its errors go to clients, who are not to learn where the database is */
	bool patient; /* its statements may take longer than 30 s */
};

#define DB_VALUES_MAX 12

struct db_values {
	const char *const *items; /* text; NULL is SQL's null */
	int count;
	const struct buf *bytes; /* if set, one more value, of the type bytea */
	bool binary_result;
};

#define VALUES(...)                                                    \
	((struct db_values){ .items = (const char *[]){ __VA_ARGS__ }, \
			     .count = sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *) })
#define NO_VALUES ((struct db_values){ 0 })

int db_connect(struct db *db, struct error *err);
void db_close(struct db *db);

/* The connection keeps the plan, so sql must be one of a fixed few texts. rows may be NULL. */
int db_query(struct db *db, const char *sql, struct db_values values, PGresult **rows,
	     struct error *err);
/* Appends the first cell. -ENOENT if there is no row: the caller then says what was not found. */
int db_get(struct db *db, const char *sql, struct db_values values, struct buf *out,
	   struct error *err);
/* Several statements of our own, without values. */
int db_script(struct db *db, const char *sql, struct error *err);

/* NULL for SQL's null. */
const char *db_text(const PGresult *rows, int row, int column);
int64_t db_int(const PGresult *rows, int row, int column);
bool db_bool(const PGresult *rows, int row, int column);

/* NUMBER(42) is the value "42", until the end of the block. */
#define NUMBER(value) db_number((char[24]){ 0 }, (value))
const char *db_number(char text[24], int64_t value);

static inline void db_close_auto(struct db *db)
{
	db_close(db);
}
