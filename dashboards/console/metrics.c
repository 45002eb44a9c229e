/*
 * Prometheus's text format. Every label takes its values from a fixed list or from the configured
 * sinks: nothing that a sandbox can choose makes a series.
 */
#include "dashboards/console/metrics.h"
#include "analysis/overview.h"
#include "common/base/text.h"
#include "common/record/event.h"
#include "dashboards/console/live.h"

struct scrape {
	struct buf *out;
	const char *family;
};

static void family(struct scrape *scrape, const char *name, const char *help)
{
	const char *type = glob_match("*_total", name) ? "counter" : "gauge";

	scrape->family = name;
	buf_printf(scrape->out, "# HELP cgwarden_%s %s\n# TYPE cgwarden_%s %s\n", name, help, name,
		   type);
}

static void sample(struct scrape *scrape, const char *label, const char *text, double value)
{
	buf_printf(scrape->out, "cgwarden_%s", scrape->family);
	if (label) {
		buf_printf(scrape->out, "{%s=\"", label);
		for (const char *at = text; *at; at++) {
			if (strchr("\\\"\n", *at))
				buf_add_char(scrape->out, '\\');
			buf_add(scrape->out, *at == '\n' ? "n" : at, 1);
		}
		buf_add_str(scrape->out, "\"}");
	}
	buf_printf(scrape->out, " %.15g\n", value);
}

static void single(struct scrape *scrape, const char *name, const char *help, double value)
{
	family(scrape, name, help);
	sample(scrape, NULL, NULL, value);
}

static double number(const cJSON *object, const char *key)
{
	const cJSON *member = json_get(object, key);

	return cJSON_IsNumber(member) ? member->valuedouble : 0;
}

static double seconds(const cJSON *object, const char *key)
{
	const char *text = json_get_str(object, key);
	int64_t ns;

	return text && !time_parse(text, &ns) ? (double)ns / NS_PER_SEC : 0;
}

/* Every name gets its series from the start, so that the first increase is seen as one. */
static void by_name(struct scrape *scrape, const char *label, const char *const *names,
		    const cJSON *counts)
{
	for (const char *const *name = names + 1; *name; name++)
		sample(scrape, label, *name, number(counts, *name));
}

static void add_collector(struct scrape *scrape, const cJSON *status)
{
	const char *journal_error = json_get_str(status, "journal_error");

	single(scrape, "start_time_seconds", "When the collector started.",
	       seconds(status, "started"));
	single(scrape, "rules", "Rules in force.", number(json_get(status, "rules"), "rules"));
	single(scrape, "journal_failing", "1 while the journal cannot be written.",
	       journal_error && *journal_error);
	single(scrape, "lost_events_total", "Events that the kernel could not hand over.",
	       number(status, "lost"));
	family(scrape, "events_total", "Records written, by kind.");
	by_name(scrape, "kind", kind_names, json_get(status, "events"));
	family(scrape, "actions_total", "Decisions, by action.");
	by_name(scrape, "action", action_names, json_get(status, "actions"));
}

static void add_sandboxes(struct scrape *scrape, const cJSON *sandboxes)
{
	int counts[STATE_COUNT] = { 0 };
	const cJSON *sandbox;
	double risk = 0;

	cJSON_ArrayForEach(sandbox, sandboxes) {
		int state = word_index(json_get_str(sandbox, "state") ?: "", state_names);

		counts[MAX(state, 0)]++;
		risk = MAX(risk, number(sandbox, "risk"));
	}
	family(scrape, "sandboxes", "Sandboxes, by state.");
	for (int state = STATE_RUNNING; state < STATE_KILLED; state++)
		sample(scrape, "state", state_names[state], counts[state]);
	single(scrape, "risk_max", "The highest risk of any sandbox.", risk);
}

static void add_requests(struct scrape *scrape, const cJSON *requests)
{
	double now = (double)clock_wall_ns() / NS_PER_SEC, oldest = 0;
	const cJSON *request;

	cJSON_ArrayForEach(request, requests)
		oldest = MAX(oldest, now - seconds(json_get(request, "event"), "time"));
	single(scrape, "requests_open", "Requests that wait for an answer.",
	       cJSON_GetArraySize(requests));
	single(scrape, "request_oldest_age_seconds", "How long the oldest open request has waited.",
	       oldest);
}

static void add_journal(struct scrape *scrape, struct overview *overview)
{
	struct overview_counters counters = overview_count(overview);

	family(scrape, "findings_total", "Findings, by level.");
	for (int level = LEVEL_INFORMATIONAL; level < LEVEL_COUNT; level++)
		sample(scrape, "level", level_names[level], (double)counters.findings[level]);
	family(scrape, "answers_total", "Requests that were closed, by answer.");
	sample(scrape, "answer", "approve", (double)counters.approved);
	sample(scrape, "answer", "deny", (double)counters.denied);
	sample(scrape, "answer", "timeout", (double)counters.timed_out);
	single(scrape, "answer_wait_seconds_total", "Time that closed requests waited, in all.",
	       (double)counters.wait_ns / NS_PER_SEC);
	single(scrape, "gaps_total", "Gap records: losses, missing gates and expired records.",
	       (double)counters.gaps);
}

static void add_sinks(struct scrape *scrape, const struct console *console)
{
	static const char *const families[][3] = {
		{ "lag", "sink_lag_records", "Records that the sink has yet to take." },
		{ "delivered", "sink_delivered_total", "Records that the sink took." },
		{ "rejected", "sink_rejected_total", "Records that the sink refused for good." },
		{ "errors", "sink_errors_total", "Attempts at delivery that failed." },
	};
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(cJSON_Delete) cJSON *sinks = NULL;
	const cJSON *sink;

	if (console->sink_status)
		console->sink_status(console->state, &text);
	if (json_parse(buf_str(&text), text.len, &sinks, NULL))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		family(scrape, families[i][1], families[i][2]);
		cJSON_ArrayForEach(sink, sinks)
			sample(scrape, "sink", json_get_str(sink, "name") ?: "",
			       number(sink, families[i][0]));
	}
}

int metrics_scrape(struct exchange *exchange)
{
	struct scrape scrape = { .out = &exchange->out };
	AUTO(cJSON_Delete) cJSON *status = NULL;
	AUTO(cJSON_Delete) cJSON *ps = NULL;
	AUTO(cJSON_Delete) cJSON *pending = NULL;
	bool up = !live_ask(exchange, MESSAGE_STATUS, &status) &&
		  !live_ask(exchange, MESSAGE_PS, &ps) &&
		  !live_ask(exchange, MESSAGE_PENDING, &pending);

	exchange->type = "text/plain; version=0.0.4; charset=utf-8";
	family(&scrape, "build_info", "The version that runs.");
	sample(&scrape, "version", CGWARDEN_VERSION, 1);
	single(&scrape, "up", "1 if the collector answers.", up);
	if (up) {
		add_collector(&scrape, status);
		add_sandboxes(&scrape, json_get(ps, "sandboxes"));
		add_requests(&scrape, json_get(pending, "requests"));
	}
	add_journal(&scrape, exchange->console->overview);
	add_sinks(&scrape, exchange->console);
	single(&scrape, "wrong_tokens_total", "API requests with an unknown or revoked token.",
	       (double)exchange->console->refused);
	return 0;
}
