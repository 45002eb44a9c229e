#include "hub/server/access.h"

#include <stdio.h>

#include "dashboards/console/guard.h"

#define HOST_COLUMNS "h.id, h.name, role_on($1, h.labels), is_connected(h), h.revoked is not null"

const char *visit_address(struct visit *visit)
{
	char address[NI_MAXHOST];

	exchange_peer(&visit->exchange, address);
	return arena_strdup(&visit->arena, address);
}

int audit_refusal(struct visit *visit, const char *actor, int code)
{
	AUTO(buf_free) struct buf detail = { 0 };
	int failure;

	json_open(&detail, NULL);
	json_str(&detail, "target", visit->path);
	json_str(&detail, "error", visit->exchange.error.text);
	json_close(&detail);
	failure = db_query(visit->db,
			   "insert into audit (actor, address, action, host, detail) "
			   "values ($1, $2, 'refused', nullif($3::bigint, 0), $4)",
			   VALUES(actor, visit_address(visit), NUMBER(visit->host.id), detail.data),
			   NULL, &visit->exchange.error);
	return failure ? failure : code;
}

int access_admit(struct visit *visit, enum role needed)
{
	struct exchange *exchange = &visit->exchange;
	struct token *caller = &exchange->caller;
	AUTO(PQclear) PGresult *rows = NULL;
	int code = guard_bearer(exchange);

	if (code)
		return code;
	secret_hash(exchange->secret, caller->hash);
	code = db_query(
		visit->db,
		"select name, grants, (extract(epoch from created) * 1e9)::bigint, "
		"(extract(epoch from expires) * 1e9)::bigint, expires <= now(), is_session, "
		"strongest_role(grants) from tokens where hash = $1",
		VALUES(caller->hash), &rows, &exchange->error);
	if (code)
		return code;
	if (!PQntuples(rows))
		return guard_refuse_token(exchange, "this token is unknown or revoked");
	if (db_bool(rows, 0, 4))
		return error_set(&exchange->error, -ENOKEY, "this %s has expired",
				 db_bool(rows, 0, 5) ? "session" : "token");
	snprintf(caller->name, sizeof(caller->name), "%s", db_text(rows, 0, 0));
	/* A stream is admitted again and again, and the grants of a token never change. */
	if (!visit->grants)
		visit->grants = arena_strdup(&visit->arena, db_text(rows, 0, 1));
	caller->created = db_int(rows, 0, 2);
	caller->expires = db_int(rows, 0, 3);
	caller->role = db_int(rows, 0, 6);
	code = guard_role(exchange, needed);
	return code ? audit_refusal(visit, caller->name, code) : 0;
}

/* From the first row, which starts with HOST_COLUMNS. */
static int take_host(struct visit *visit, const PGresult *rows)
{
	struct exchange *exchange = &visit->exchange;
	struct visit_host *host = &visit->host;

	host->id = db_int(rows, 0, 0);
	snprintf(host->name, sizeof(host->name), "%s", db_text(rows, 0, 1));
	host->role = db_int(rows, 0, 2);
	host->connected = db_bool(rows, 0, 3);
	host->revoked = db_bool(rows, 0, 4);
	if (host->role >= exchange->route->role)
		return 0;
	error_set(&exchange->error, 0, "this needs the %s role on %s, where %s has the %s role",
		  role_names[exchange->route->role], host->name, exchange->caller.name,
		  role_names[host->role]);
	return audit_refusal(visit, exchange->caller.name, -EPERM);
}

static int refuse_unknown(struct visit *visit, const char *what, const char *id)
{
	struct exchange *exchange = &visit->exchange;

	error_set(&exchange->error, 0, "no %s \"%s\"", what, id);
	if (streq(exchange->route->method, "POST"))
		return audit_refusal(visit, exchange->caller.name, -ENOENT);
	return -ENOENT;
}

/* The query selects HOST_COLUMNS, by the grants and an id. */
static int find_host(struct visit *visit, const char *query, const char *what, const char *id)
{
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(visit->db, query, VALUES(visit->grants, id), &rows,
			    &visit->exchange.error);

	if (code)
		return code;
	return PQntuples(rows) ? take_host(visit, rows) : refuse_unknown(visit, what, id);
}

int access_host_named(struct visit *visit, const char *name)
{
	return find_host(visit, "select " HOST_COLUMNS " from hosts_for($1) h where name = $2",
			 "host", name);
}

int access_host_of_record(struct visit *visit, const char *what, const char *id)
{
	return find_host(visit,
			 "select " HOST_COLUMNS " from claims join hosts_for($1) h on h.id = host "
			 "where claims.id = split_part($2, '-', 1)",
			 what, id);
}

int access_host_of_alert(struct visit *visit, const char *id)
{
	return find_host(visit,
			 "select " HOST_COLUMNS " from alerts join hosts_for($1) h on h.id = host "
			 "where alerts.id::text = $2",
			 "alert", id);
}

/* A live sandbox comes before those that have ended. */
#define SANDBOXES_BY(column)                                                     \
	"select " HOST_COLUMNS ", s.id, s.live "                                 \
	"from sandboxes s join hosts_for($1) h on h.id = s.host "                \
	"where s." column " = $2 and h.name = coalesce(nullif($3, ''), h.name) " \
	"order by s.live desc, s.started desc limit 2"

int access_host_of_sandbox(struct visit *visit, const char *sandbox)
{
	struct exchange *exchange = &visit->exchange;
	struct db_values values =
		VALUES(visit->grants, sandbox, exchange_parameter(exchange, "host"));
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(visit->db, SANDBOXES_BY("id"), values, &rows, &exchange->error);

	if (!code && !PQntuples(rows)) {
		PQclear(MOVE(rows));
		code = db_query(visit->db, SANDBOXES_BY("name"), values, &rows, &exchange->error);
	}
	if (code)
		return code;
	if (!PQntuples(rows))
		return refuse_unknown(visit, "sandbox", sandbox);
	visit->sandbox = arena_strdup(&visit->arena, db_text(rows, 0, 5));
	if (PQntuples(rows) > 1 && db_bool(rows, 0, 6) == db_bool(rows, 1, 6) &&
	    db_int(rows, 0, 0) != db_int(rows, 1, 0))
		return error_set(&exchange->error, -EINVAL,
				 "%s and %s both have a sandbox \"%s\"; give its id, or ?host=NAME",
				 db_text(rows, 0, 1), db_text(rows, 1, 1), sandbox);
	return take_host(visit, rows);
}
