#include "hub/server/db.h"

#include <assert.h>
#include <poll.h>
#include <stdio.h>

/* libpq's messages run over several lines, of which the first has the cause. */
static int unreachable(struct db *db, struct error *err)
{
	const char *message = PQerrorMessage(db->connection);

	if (db->serves)
		message = "its log has the cause";
	error_set(err, 0, "the hub cannot reach its database: %.*s", (int)strcspn(message, "\n"),
		  message);
	db_close(db);
	return -ECONNREFUSED;
}

/* Between statements a server only speaks to say that it is going away. */
static bool is_stale(PGconn *connection)
{
	struct pollfd server = { .fd = PQsocket(connection), .events = POLLIN };

	return PQstatus(connection) != CONNECTION_OK || poll(&server, 1, 0) != 0;
}

int db_connect(struct db *db, struct error *err)
{
	/* What comes before dbname are defaults, which the URL can override. */
	const char *const keys[] = { "connect_timeout",
				     "tcp_user_timeout",
				     "keepalives_idle",
				     "application_name",
				     "dbname",
				     "client_encoding",
				     NULL };
	const char *const values[] = { "5", "15000", "10", "cgwarden-hub", db->url, "UTF8", NULL };
	AUTO(PQclear) PGresult *result = NULL;
	AUTO(free) char *settings = NULL;

	/* The rest of a transaction must fail with its connection, and not go on in another. */
	if (PQtransactionStatus(db->connection) == PQTRANS_INTRANS ||
	    (db->connection && !is_stale(db->connection)))
		return 0;
	db_close(db);
	db->connection = PQconnectdbParams(keys, values, true);
	if (PQstatus(db->connection) != CONNECTION_OK)
		return unreachable(db, err);
	if (!streq(PQparameterStatus(db->connection, "server_encoding"), "UTF8")) {
		db_close(db);
		return error_set(err, -EIO, "the database must be created with the encoding UTF8");
	}
	/*
	 * To compile a statement, or to plan it for each set of values, takes longer than it runs.
	 * A plan that is kept must use the indexes, also if its table was still empty when it was
	 * made.
	 */
	settings = xprintf("set jit = off; set plan_cache_mode = force_generic_plan; "
			   "set enable_seqscan = off; set client_min_messages = error; "
			   "set statement_timeout = %d",
			   db->patient ? 0 : 30000);
	result = PQexec(db->connection, settings);
	return PQresultStatus(result) == PGRES_COMMAND_OK ? 0 : unreachable(db, err);
}

void db_close(struct db *db)
{
	PQfinish(MOVE(db->connection));
	table_free(&db->prepared, free);
}

static int result_check(struct db *db, const PGresult *result, struct error *err)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
		return 0;
	/* 25006 is a server that has become a standby: another may answer at that address now. */
	if (!state || PQstatus(db->connection) != CONNECTION_OK || skip_prefix(state, "57P") ||
	    streq(state, "25006"))
		return unreachable(db, err);
	if (skip_prefix(state, "CW"))
		return error_set(err, -(int)strtol(state + 2, NULL, 10), "%s", message);
	/* The classes of bad data, and of data beyond the database's limits. */
	if (skip_prefix(state, "22") || skip_prefix(state, "54"))
		return error_set(err, -EINVAL, "%s", message);
	return error_set(err, -EBUSY, "the hub's database failed: %s", message);
}

static int prepare(struct db *db, const char *sql, struct error *err)
{
	AUTO(PQclear) PGresult *result = NULL;
	AUTO(free) char *name = NULL;
	int code = db_connect(db, err);

	if (code || table_get(&db->prepared, STR_KEY(sql)))
		return code;
	name = xprintf("s%zu", db->prepared.count);
	result = PQprepare(db->connection, name, sql, 0, NULL);
	code = result_check(db, result, err);
	if (!code)
		table_put(&db->prepared, STR_KEY(sql), MOVE(name));
	return code;
}

int db_query(struct db *db, const char *sql, struct db_values values, PGresult **rows,
	     struct error *err)
{
	int lengths[DB_VALUES_MAX] = { 0 }, binary[DB_VALUES_MAX] = { 0 };
	const char *items[DB_VALUES_MAX] = { 0 };
	AUTO(PQclear) PGresult *result = NULL;
	int count = values.count, code = prepare(db, sql, err);

	if (code)
		return code;
	assert(count < DB_VALUES_MAX);
	for (int i = 0; i < count; i++)
		items[i] = values.items[i];
	if (values.bytes) {
		items[count] = buf_str(values.bytes);
		lengths[count] = (int)values.bytes->len;
		binary[count++] = true;
	}
	result = PQexecPrepared(db->connection, table_get(&db->prepared, STR_KEY(sql)), count,
				items, lengths, binary, values.binary_result);
	code = result_check(db, result, err);
	if (!code && rows)
		*rows = MOVE(result);
	return code;
}

int db_get(struct db *db, const char *sql, struct db_values values, struct buf *out,
	   struct error *err)
{
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(db, sql, values, &rows, err);

	if (code)
		return code;
	if (!PQntuples(rows))
		return error_set(err, -ENOENT, "not found");
	buf_add(out, PQgetvalue(rows, 0, 0), PQgetlength(rows, 0, 0));
	return 0;
}

int db_script(struct db *db, const char *sql, struct error *err)
{
	AUTO(PQclear) PGresult *result = NULL;
	int code = db_connect(db, err);

	if (code)
		return code;
	result = PQexec(db->connection, sql);
	return result_check(db, result, err);
}

const char *db_text(const PGresult *rows, int row, int column)
{
	return PQgetisnull(rows, row, column) ? NULL : PQgetvalue(rows, row, column);
}

int64_t db_int(const PGresult *rows, int row, int column)
{
	return strtoll(PQgetvalue(rows, row, column), NULL, 10);
}

bool db_bool(const PGresult *rows, int row, int column)
{
	return streq(db_text(rows, row, column), "t");
}

const char *db_number(char text[24], int64_t value)
{
	snprintf(text, 24, "%lld", (long long)value);
	return text;
}
