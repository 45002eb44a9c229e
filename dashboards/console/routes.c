/* The route table, and the handlers that only hand on what another part has made. */
#include "dashboards/console/routes.h"

#include "analysis/overview.h"
#include "analysis/report.h"
#include "analysis/story_cache.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "dashboards/console/events.h"
#include "dashboards/console/live.h"
#include "dashboards/console/metrics.h"
#include "dashboards/console/snapshots.h"
#include "dashboards/console/stream.h"

static const char *const media_types[][2] = {
	{ "*.html", "text/html; charset=utf-8" },
	{ "*.css", "text/css; charset=utf-8" },
	{ "*.js", "text/javascript; charset=utf-8" },
	{ "*.svg", "image/svg+xml" },
	{ "*.yaml", "application/yaml" },
};

static int send_embedded(struct exchange *exchange, const char *name)
{
	const struct embedded *file = embedded_find(name);

	for (size_t i = 0; file && i < ARRAY_SIZE(media_types); i++) {
		if (glob_match(media_types[i][0], name)) {
			exchange->type = media_types[i][1];
			buf_add(&exchange->out, file->data, file->len);
			return 0;
		}
	}
	return error_set(&exchange->error, -ENOENT, "no such file");
}

int route_static(struct exchange *exchange)
{
	AUTO(free) char *name = xprintf("dashboards/web/%s", exchange->id ?: "index.html");

	return send_embedded(exchange, name);
}

int route_openapi(struct exchange *exchange)
{
	return send_embedded(exchange, "dashboards/console/openapi.yaml");
}

static int get_healthz(struct exchange *exchange)
{
	if (!exchange->console->standalone && live_ask(exchange, MESSAGE_STATUS, NULL))
		return error_set(&exchange->error, -ECONNREFUSED, "the collector does not answer");
	buf_add_str(&exchange->out, "{\"ok\":true}");
	return 0;
}

static int get_health(struct exchange *exchange)
{
	struct console *console = exchange->console;
	AUTO(cJSON_Delete) cJSON *status = NULL;
	AUTO(buf_free) struct buf sinks = { 0 };
	struct buf *out = &exchange->out;

	json_open(out, NULL);
	if (!live_ask(exchange, MESSAGE_STATUS, &status)) {
		cJSON_DeleteItemFromObject(status, "ok");
		json_value(out, "collector", status);
	}
	if (console->sink_status)
		console->sink_status(console->state, &sinks);
	json_raw(out, "sinks", sinks.data ?: "[]");
	overview_add_health(console->overview, out);
	json_close(out);
	return 0;
}

static int get_answers(struct exchange *exchange)
{
	overview_list_answers(exchange->console->overview, &exchange->out);
	return 0;
}

static int get_story(struct exchange *exchange)
{
	return story_cache_get(exchange->console->stories, exchange->id, &exchange->cancel,
			       story_to_json, &exchange->out, &exchange->error);
}

static int get_report(struct exchange *exchange)
{
	exchange->type = "text/html; charset=utf-8";
	return story_cache_get(exchange->console->stories, exchange->id, &exchange->cancel,
			       report_from_story, &exchange->out, &exchange->error);
}

const struct route routes[] = {
	{ "GET", "/", route_static, .open = true },
	{ "GET", "/web/*", route_static, .open = true },
	{ "GET", "/healthz", get_healthz, .open = true },
	{ "GET", "/metrics", metrics_scrape, .role = ROLE_VIEWER },
	{ "GET", API "/openapi.yaml", route_openapi, .role = ROLE_VIEWER },
	{ "GET", API "/session", live_session, .role = ROLE_VIEWER },
	{ "GET", API "/health", get_health, .role = ROLE_VIEWER, .relayed = true },
	{ "GET", API "/events", events_page, .role = ROLE_VIEWER, .relayed = true },
	{ "POST", API "/events/*/annotate", live_annotate, ROLE_APPROVER, .relayed = true,
	  .order = MESSAGE_ANNOTATE },
	{ "GET", API "/stream", stream_open, .role = ROLE_VIEWER },
	{ "GET", API "/answers", get_answers, .role = ROLE_VIEWER },
	{ "GET", API "/requests", live_requests, .role = ROLE_VIEWER, .relayed = true },
	{ "GET", API "/requests/*", live_request, .role = ROLE_VIEWER, .relayed = true },
	{ "POST", API "/requests/*/approve", live_answer, ROLE_APPROVER, .relayed = true,
	  .order = MESSAGE_APPROVE },
	{ "POST", API "/requests/*/deny", live_answer, ROLE_APPROVER, .relayed = true,
	  .order = MESSAGE_DENY },
	{ "GET", API "/sandboxes", live_sandboxes, .role = ROLE_VIEWER, .relayed = true },
	{ "GET", API "/sandboxes/*", live_sandbox, .role = ROLE_VIEWER, .relayed = true },
	{ "GET", API "/sandboxes/*/story", get_story, .role = ROLE_VIEWER, .relayed = true },
	{ "GET", API "/sandboxes/*/report", get_report, .role = ROLE_VIEWER },
	{ "GET", API "/sandboxes/*/snapshots", snapshot_route_list, .role = ROLE_VIEWER,
	  .relayed = true },
	{ "GET", API "/sandboxes/*/diff", snapshot_route_diff, .role = ROLE_VIEWER },
	{ "POST", API "/sandboxes/*/undo", snapshot_route_undo, .role = ROLE_OPERATOR },
	{ "POST", API "/sandboxes/*/suspend", live_command, ROLE_OPERATOR, .relayed = true,
	  .order = MESSAGE_SUSPEND },
	{ "POST", API "/sandboxes/*/resume", live_command, ROLE_OPERATOR, .relayed = true,
	  .order = MESSAGE_RESUME },
	{ "POST", API "/sandboxes/*/kill", live_command, ROLE_OPERATOR, .relayed = true,
	  .order = MESSAGE_KILL },
	{ .method = NULL },
};
