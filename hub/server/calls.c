#include "hub/server/calls.h"

#include "hub/server/access.h"

/* After the first, a person is told that their answer is kept. Other calls lapse after 30 s. */
#define ANSWER_WAIT_NS (5 * NS_PER_SEC)
#define CALL_WAIT_NS (32 * NS_PER_SEC)

static const char *const call_kinds[] = { "answer", "read", "order" };

struct call {
	enum call_kind kind;
	const char *id;
	visit_step *then;
};

static int reply_queued(struct exchange *exchange)
{
	exchange->status = MHD_HTTP_ACCEPTED;
	json_open(&exchange->out, NULL);
	json_bool(&exchange->out, "ok", true);
	json_bool(&exchange->out, "queued", true);
	json_str(&exchange->out, "by", exchange->caller.name);
	json_close(&exchange->out);
	return 0;
}

static int result_look(struct visit *visit)
{
	/* What was read is of use to nobody else, and may be large. */
	static const char take[] =
		"with gone as (delete from calls where id = $1 and kind = 'read' "
		"              and status is not null) "
		"select status, link, result from calls where id = $1";
	struct exchange *exchange = &visit->exchange;
	const struct call *call = visit->context;
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(visit->db, take, VALUES(call->id), &rows, &exchange->error);

	if (!code && !PQntuples(rows))
		return error_set(&exchange->error, -EPERM,
				 "this was withdrawn, since you or %s were revoked meanwhile",
				 visit->host.name);
	if (!code && db_text(rows, 0, 0)) {
		exchange->status = db_int(rows, 0, 0);
		if (db_text(rows, 0, 1))
			buf_add_str(&exchange->link, db_text(rows, 0, 1));
		buf_add_str(&exchange->out, db_text(rows, 0, 2));
		return call->then ? call->then(visit) : 0;
	}
	if (!code && !visit_is_due(visit) &&
	    client_waits(exchange->console, exchange_socket(exchange)))
		return visit_wait(visit, result_look, visit->deadline);
	/* The answer is committed, so it holds whatever has become of the database since. */
	if (call->kind == CALL_ANSWER)
		return reply_queued(exchange);
	if (call->kind == CALL_ORDER)
		return error_set(&exchange->error, -ETIMEDOUT,
				 "%s has not confirmed this, but may have carried it out",
				 visit->host.name);
	if (code)
		return code;
	return error_set(&exchange->error, -ETIMEDOUT, "%s does not answer", visit->host.name);
}

static int call_add(struct visit *visit, enum call_kind kind, const char *target, visit_step *then)
{
	struct exchange *exchange = &visit->exchange;
	const struct visit_host *host = &visit->host;
	AUTO(cJSON_Delete) cJSON *body = NULL;
	AUTO(buf_free) struct buf id = { 0 };
	struct call *call;
	int code = exchange_parse_body(exchange, &body);

	if (code)
		return code;
	if (host->revoked)
		return error_set(&exchange->error, -EPERM, "%s has been revoked", host->name);
	if (!host->connected && kind != CALL_ANSWER)
		return error_set(&exchange->error, -ECONNREFUSED, "%s is not connected to the hub",
				 host->name);
	code = db_get(visit->db, "select add_call($1, $2, $3, $4, $5, $6, $7)",
		      VALUES(NUMBER(host->id), call_kinds[kind], target, buf_str(&exchange->body),
			     exchange->caller.name, role_names[host->role], visit_address(visit)),
		      &id, &exchange->error);
	if (code)
		return code;
	if (!host->connected)
		return reply_queued(exchange);

	call = visit->context = arena_alloc(&visit->arena, sizeof(*call));
	*call = (struct call){ kind, arena_strdup(&visit->arena, id.data), then };
	visit->deadline =
		clock_monotonic_ns() + (kind == CALL_ANSWER ? ANSWER_WAIT_NS : CALL_WAIT_NS);
	visit_subscribe(visit, "call %s", call->id);
	return result_look(visit);
}

int call_host(struct visit *visit, enum call_kind kind, const char *id, visit_step *then)
{
	const char *path = visit->exchange.route->path, *star = strchrnul(path, '*');
	AUTO(buf_free) struct buf target = { 0 }, query = { 0 };

	buf_add(&target, path, star - path);
	if (*star) {
		url_add_escaped(&target, id);
		buf_add_str(&target, star + 1);
	}
	if (kind == CALL_READ)
		exchange_add_query(&visit->exchange, "host", &query);
	if (query.len)
		buf_printf(&target, "?%s", query.data + 1);
	return call_add(visit, kind, target.data, then);
}

int call_host_at(struct visit *visit, const char *target, visit_step *then)
{
	return call_add(visit, CALL_READ, target, then);
}
