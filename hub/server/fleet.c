#include "hub/server/fleet.h"

#include "hub/server/access.h"
#include "hub/server/calls.h"
#include "hub/server/listing.h"

int fleet_healthz(struct exchange *exchange)
{
	return db_get(visit_of(exchange)->db, "select '{\"ok\":true}'", NO_VALUES, &exchange->out,
		      &exchange->error);
}

int fleet_health(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	const char *host = listing_parameter(exchange, "host");
	int code;

	if (!host)
		return db_get(visit->db, "select health_for($1)", VALUES(visit->grants),
			      &exchange->out, &exchange->error);
	code = access_host_named(visit, host);
	return code ? code : call_host(visit, CALL_READ, NULL, NULL);
}

static void gauge_add(struct buf *out, const char *name, const char *help, const char *label,
		      const cJSON *value)
{
	const cJSON *member;

	buf_printf(out, "# HELP cgwarden_hub_%s %s\n# TYPE cgwarden_hub_%s gauge\n", name, help,
		   name);
	if (!label)
		buf_printf(out, "cgwarden_hub_%s %.0f\n", name, cJSON_GetNumberValue(value));
	cJSON_ArrayForEach(member, value)
		buf_printf(out, "cgwarden_hub_%s{%s=\"%s\"} %.0f\n", name, label, member->string,
			   cJSON_GetNumberValue(member));
}

/* The labels' values are words of the schema: nothing that a host can choose makes a series. */
int fleet_metrics(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(cJSON_Delete) cJSON *counts = NULL;
	AUTO(buf_free) struct buf text = { 0 };
	struct buf *out = &exchange->out;
	int code = db_get(visit->db, "select counts_for($1)", VALUES(visit->grants), &text,
			  &exchange->error);

	if (!code)
		code = json_parse(text.data, text.len, &counts, &exchange->error);
	if (code)
		return code;
	gauge_add(out, "hosts", "Enrolled hosts.", "state", json_get(counts, "hosts"));
	gauge_add(out, "alerts", "Open alerts about hosts.", "kind", json_get(counts, "alerts"));
	gauge_add(out, "sandboxes", "Live sandboxes.", NULL, json_get(counts, "sandboxes"));
	gauge_add(out, "requests", "Open requests.", NULL, json_get(counts, "requests"));
	gauge_add(out, "queued_answers", "Answers that their host has not confirmed.", NULL,
		  json_get(counts, "queued_answers"));
	exchange->type = "text/plain; version=0.0.4; charset=utf-8";
	return 0;
}

int fleet_hosts(struct exchange *exchange)
{
	static const char *const parameters[] = { "q", "after", "limit", NULL };
	struct visit *visit = visit_of(exchange);

	if (listing_check(exchange, parameters))
		return -EINVAL;
	return listing_reply(
		visit,
		"select host_json(h), id from hosts_for($1) h where id > coalesce($3::bigint, 0) "
		"and ($2::text is null or host_state(h) = $2 or mentions(name, labels, $2)) "
		"order by id",
		VALUES(visit->grants, listing_parameter(exchange, "q"),
		       listing_parameter(exchange, "after")),
		"after");
}

int fleet_host(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_named(visit, exchange->id);

	if (code)
		return code;
	return db_get(visit->db, "select host_json(hosts) from hosts where id = $1",
		      VALUES(NUMBER(visit->host.id)), &exchange->out, &exchange->error);
}

/* Runs a statement of a subject, an actor and an address, and says who has done it. */
static int act(struct visit *visit, const char *sql)
{
	struct exchange *exchange = &visit->exchange;

	json_open(&exchange->out, NULL);
	json_bool(&exchange->out, "ok", true);
	json_str(&exchange->out, "by", exchange->caller.name);
	json_close(&exchange->out);
	return db_query(visit->db, sql,
			VALUES(exchange->id, exchange->caller.name, visit_address(visit)), NULL,
			&exchange->error);
}

int fleet_revoke(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_named(visit, exchange->id);

	return code ? code : act(visit, "select revoke_host($1, $2, $3)");
}

int fleet_alerts(struct exchange *exchange)
{
	static const char *const parameters[] = { "host", "after", "limit", NULL };
	struct visit *visit = visit_of(exchange);

	if (listing_check(exchange, parameters))
		return -EINVAL;
	return listing_reply(
		visit,
		"select alert, id from alerts_for($1) where id > coalesce($3::bigint, 0) "
		"and ($2::text is null or alert ->> 'host' = $2) order by id",
		VALUES(visit->grants, listing_parameter(exchange, "host"),
		       listing_parameter(exchange, "after")),
		"after");
}

int fleet_close_alert(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_of_alert(visit, exchange->id);

	return code ? code : act(visit, "select close_alert($1, $2, $3)");
}

int fleet_policies(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);

	return listing_reply(visit, "select policies_for($1), 0", VALUES(visit->grants), NULL);
}

int fleet_audit(struct exchange *exchange)
{
	static const char *const parameters[] = { "before", "limit", NULL };
	struct visit *visit = visit_of(exchange);

	if (listing_check(exchange, parameters))
		return -EINVAL;
	return listing_reply(visit,
			     "select entry, id from audit_for($1) "
			     "where $2::bigint is null or id < $2 order by id desc",
			     VALUES(visit->grants, listing_parameter(exchange, "before")),
			     "before");
}
