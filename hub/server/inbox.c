#include "hub/server/inbox.h"

#include "analysis/outcome.h"
#include "analysis/overview.h"
#include "hub/server/access.h"
#include "hub/server/calls.h"
#include "hub/server/listing.h"

/* An answer, the record that was asked about unless that is large, and the host's name. */
#define ANSWERS                                                                           \
	"select a.body, (select q.body -> 'event' "                                       \
	"  from records q where q.request = a.request and q.host = a.host "               \
	"  and q.op = 'request' and q.size < 131072 limit 1), h.name "                    \
	"from records a join hosts_for($1) h on h.id = a.host where a.kind = 'approval' " \
	"and a.op in ('approve', 'deny', 'timeout') and a.size < 131072 "

int inbox_session(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(PQclear) PGresult *rows = NULL;
	struct buf *out = &exchange->out;
	int code =
		db_query(visit->db,
			 "select to_jsonb(array(select id from inbox_for($1) order by opened, id "
			 "                      limit 1000)), "
			 "(select count(*) from alerts a join hosts_for($1) h on h.id = a.host "
			 " where closed is null)",
			 VALUES(visit->grants), &rows, &exchange->error);

	if (code)
		return code;
	json_open(out, NULL);
	token_describe(out, &exchange->caller);
	json_raw(out, "grants", visit->grants);
	json_str(out, "version", CGWARDEN_VERSION);
	json_bool(out, "hub", true);
	json_bool(out, "live", true);
	json_str(out, "collector", "live");
	json_raw(out, "requests", db_text(rows, 0, 0));
	json_int(out, "alerts", db_int(rows, 0, 1));
	json_time(out, "time", clock_wall_ns());
	json_close(out);
	return 0;
}

int inbox_requests(struct exchange *exchange)
{
	static const char *const parameters[] = { "host", "limit", NULL };
	struct visit *visit = visit_of(exchange);

	if (listing_check(exchange, parameters))
		return -EINVAL;
	return listing_reply(visit,
			     "select request_json(r, h), 0 from inbox_for($1) i "
			     "join requests r using (id) join hosts h on h.id = r.host "
			     "where h.name = coalesce($2, h.name) order by r.opened, r.id",
			     VALUES(visit->grants, listing_parameter(exchange, "host")), NULL);
}

static int record_parse(struct arena *arena, const char *text, struct event *record)
{
	AUTO(cJSON_Delete) cJSON *value = NULL;

	if (!text || json_parse(text, strlen(text), &value, NULL))
		return -EINVAL;
	return event_from_value(arena, value, record, NULL);
}

/* From a row of ANSWERS, in the form that a host gives it. */
static void answer_add(const PGresult *rows, int row, struct error *conflict, struct buf *out)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const char *event = db_text(rows, row, 1);
	struct event answer = { 0 }, about = { 0 };
	bool holds_call = record_parse(&arena, event, &about) || outcome_request_holds(&about);

	record_parse(&arena, db_text(rows, row, 0), &answer);
	json_open(out, NULL);
	answer_describe(out, &answer, holds_call, event, conflict);
	json_str(out, "host", db_text(rows, row, 2));
	json_close(out);
}

int inbox_answers(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(visit->db, ANSWERS "order by a.position desc limit 50",
			    VALUES(visit->grants), &rows, &exchange->error);

	if (code)
		return code;
	json_open_array(&exchange->out, NULL);
	for (int row = 0; row < PQntuples(rows); row++)
		answer_add(rows, row, NULL, &exchange->out);
	json_close_array(&exchange->out);
	return 0;
}

/* Writes the answer to the visit's request. -ENOENT if the hub has none. */
static int answer_find(struct visit *visit, struct error *conflict)
{
	struct exchange *exchange = &visit->exchange;
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(visit->db, ANSWERS "and a.request = $2 and a.host = $3 limit 1",
			    VALUES(visit->grants, exchange->id, NUMBER(visit->host.id)), &rows,
			    &exchange->error);

	if (code)
		return code;
	if (!PQntuples(rows))
		return error_set(&exchange->error, -ENOENT,
				 "this request is not open, and the hub has no answer to it");
	answer_add(rows, 0, conflict, &exchange->out);
	return 0;
}

/* A page answers the id that it is given, so one host must not show its request under another's. */
static int result_check_id(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	AUTO(cJSON_Delete) cJSON *result = NULL;
	const cJSON *member;

	json_parse(exchange->out.data, exchange->out.len, &result, NULL);
	cJSON_ArrayForEach(member, result) {
		if (streq(member->string, "id") && !streq(member->valuestring, exchange->id))
			return error_set(&exchange->error, -ENOENT,
					 "%s replies with another request than this one",
					 visit->host.name);
	}
	return 0;
}

int inbox_request(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_of_record(visit, "request", exchange->id);

	if (code)
		return code;
	code = db_get(visit->db,
		      "select request_json(r, h) from requests r join hosts h on h.id = r.host "
		      "where r.id = $1 and r.host = $2 and closed is null",
		      VALUES(exchange->id, NUMBER(visit->host.id)), &exchange->out,
		      &exchange->error);
	if (code == -ENOENT)
		code = answer_find(visit, NULL);
	/* The request, or its answer, may be in a report that is still on its way. */
	if (code == -ENOENT && visit->host.connected)
		return call_host(visit, CALL_READ, exchange->id, result_check_id);
	return code;
}

int inbox_answer(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(buf_free) struct buf found = { 0 };
	int code = access_host_of_record(visit, "request", exchange->id);

	if (code)
		return code;
	code = db_get(visit->db,
		      "select id from requests where id = $1 and host = $2 and closed is null",
		      VALUES(exchange->id, NUMBER(visit->host.id)), &found, &exchange->error);
	if (!code)
		return call_host(visit, CALL_ANSWER, exchange->id, NULL);
	if (code == -ENOENT)
		code = answer_find(visit, &exchange->error);
	if (!code)
		return audit_refusal(visit, exchange->caller.name, -EALREADY);
	/* This one is not kept, or it could lie in wait for a request that nobody has seen yet. */
	if (code == -ENOENT)
		return call_host(visit, CALL_ORDER, exchange->id, NULL);
	return code;
}
