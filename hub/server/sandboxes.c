#include "hub/server/sandboxes.h"

#include <sys/mman.h>

#include "analysis/report.h"
#include "common/base/file.h"
#include "dashboards/console/events.h"
#include "dashboards/console/routes.h"
#include "hub/server/access.h"
#include "hub/server/calls.h"
#include "hub/server/listing.h"
#include "hub/server/report.h"

#define BUNDLE_PATIENCE_NS (30 * NS_PER_SEC)

int sandboxes_list(struct exchange *exchange)
{
	static const char *const parameters[] = { "all", "host", "q", "limit", NULL };
	struct visit *visit = visit_of(exchange);

	if (listing_check(exchange, parameters))
		return -EINVAL;
	/* The live ones come first, and among them those that wait for somebody. */
	return listing_reply(
		visit,
		"select sandbox_json(s, h), 0 from sandboxes s join hosts_for($1) h on h.id = s.host "
		"where (live or $2 = 'true') and h.name = coalesce($3, h.name) "
		"and ($4::text is null or mentions(concat_ws(' ', s.id, s.name, h.name, "
		"     info ->> 'profile', state), info -> 'labels', $4)) "
		"order by live desc, live and state <> 'running' desc, started desc",
		VALUES(visit->grants, listing_parameter(exchange, "all"),
		       listing_parameter(exchange, "host"), listing_parameter(exchange, "q")),
		NULL);
}

int sandboxes_get(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_of_sandbox(visit, exchange->id);

	if (code)
		return code;
	return db_get(visit->db,
		      "select sandbox_json(s, h) from sandboxes s join hosts h on h.id = s.host "
		      "where s.id = $1",
		      VALUES(visit->sandbox), &exchange->out, &exchange->error);
}

int sandboxes_relay(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	bool reads = streq(exchange->route->method, "GET");
	int code = access_host_of_sandbox(visit, exchange->id);

	return code ? code : call_host(visit, reads ? CALL_READ : CALL_ORDER, visit->sandbox, NULL);
}

/* number counts from 1 for the first that arrived; NULL is the last. */
static int bundle_get(struct visit *visit, const char *number, struct buf *out)
{
	struct db_values values = VALUES(visit->sandbox, NUMBER(visit->host.id), number);
	struct error *err = &visit->exchange.error;
	int code;

	values.binary_result = true;
	code = db_get(visit->db,
		      "select data from (select data, row_number() over (order by id) as number "
		      "                  from bundles where sandbox = $1 and host = $2) numbered "
		      "where number = coalesce($3, number) order by number desc limit 1",
		      values, out, err);
	if (code == -ENOENT)
		return error_set(err, code, "the hub has no such bundle of this sandbox");
	return code;
}

static int bundle_send(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;

	exchange->type = "application/octet-stream";
	return bundle_get(visit, listing_parameter(exchange, "number"), &exchange->out);
}

int sandboxes_bundle(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_of_sandbox(visit, exchange->id);

	return code ? code : visit_move(visit, LANE_BUNDLES, bundle_send);
}

/* The story is the host's, but the page around it is the hub's own, and keeps it as text. */
static int story_finish(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	AUTO(free) char *story = NULL;

	if (exchange->route->handle != sandboxes_report)
		return 0;
	story = buf_take(&exchange->out);
	report_from_json(story, "Only a report that is made on the host lists them here.",
			 &exchange->out);
	exchange->type = "text/html; charset=utf-8";
	return 0;
}

static bool reading_is_wanted(void *context)
{
	const struct exchange *exchange = context;

	return clock_monotonic_ns() - exchange->started < BUNDLE_PATIENCE_NS &&
	       client_waits(exchange->console, exchange_socket(exchange));
}

static int bundle_tell(struct visit *visit, const char *path)
{
	struct exchange *exchange = &visit->exchange;
	AUTO(story_free) struct story *story = NULL;
	int code;

	exchange->cancel = (struct cancel){ .is_wanted = reading_is_wanted, .context = exchange };
	if (!exchange->id)
		return events_page_from(exchange, path);
	story = story_new(path, visit->sandbox);
	code = story_update(story, &exchange->cancel, &exchange->error);
	if (!code)
		story_to_json(story, &exchange->out);
	return code;
}

/* Makes from the bundle the reply that the host would have given. */
static int bundle_read(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	AUTO(close) int fd = memfd_create("bundle", MFD_CLOEXEC);
	AUTO(free) char *path = xprintf("/proc/self/fd/%d", fd);
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf bundle = { 0 };
	int code = bundle_get(visit, NULL, &bundle);

	if (code == -ENOENT && visit->host.connected)
		return 0; /* the host's own reply stands */
	if (code == -ENOENT)
		return error_set(&exchange->error, -ECONNREFUSED,
				 "%s is not connected, and the hub has no bundle of this sandbox",
				 visit->host.name);
	if (code)
		return code;
	if (fd < 0 || fd_write_all(fd, bundle.data, bundle.len))
		return error_set(&exchange->error, -EBUSY,
				 "the hub has no room to read the bundle");
	buf_free(&bundle);
	buf_truncate(&exchange->out, 0);
	exchange->status = 0;
	code = bundle_tell(visit, path);
	if (!code)
		code = json_parse(exchange->out.data, exchange->out.len, &reply, &exchange->error);
	if (code)
		return error_prefix(&exchange->error, code, "the bundle from %s", visit->host.name);
	result_name_host(reply, visit->host.name);
	buf_truncate(&exchange->out, 0);
	json_value(&exchange->out, NULL, reply);
	return story_finish(visit);
}

/* Retention may have removed from the host what the bundle still has. */
static int history_check(struct visit *visit)
{
	const struct exchange *exchange = &visit->exchange;

	if (exchange->status == MHD_HTTP_NOT_FOUND || streq(exchange->out.data, "[]"))
		return visit_move(visit, LANE_BUNDLES, bundle_read);
	return exchange->status == MHD_HTTP_OK ? story_finish(visit) : 0;
}

int sandboxes_story(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(buf_free) struct buf target = { 0 };
	int code = access_host_of_sandbox(visit, exchange->id);

	if (code)
		return code;
	if (!visit->host.connected)
		return visit_move(visit, LANE_BUNDLES, bundle_read);
	buf_add_str(&target, API "/sandboxes/");
	url_add_escaped(&target, visit->sandbox);
	buf_add_str(&target, "/story");
	return call_host_at(visit, target.data, history_check);
}

/* It differs from the story only in story_finish(). */
int sandboxes_report(struct exchange *exchange)
{
	return sandboxes_story(exchange);
}

int sandboxes_timeline(struct visit *visit, const char *sandbox)
{
	struct exchange *exchange = &visit->exchange;
	int code = access_host_of_sandbox(visit, sandbox);
	size_t kept = 0;

	if (code)
		return code;
	/* The id says it all, also in the link to the next page. */
	for (size_t i = 0; i < exchange->parameter_count; i++) {
		struct query_parameter parameter = exchange->parameters[i];

		if (!strcasecmp(parameter.key, "sandbox"))
			parameter.value = visit->sandbox;
		if (strcasecmp(parameter.key, "host") != 0)
			exchange->parameters[kept++] = parameter;
	}
	exchange->parameter_count = kept;
	if (!visit->host.connected)
		return visit_move(visit, LANE_BUNDLES, bundle_read);
	return call_host(visit, CALL_READ, NULL, history_check);
}
