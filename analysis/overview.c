#include "analysis/overview.h"

#include "analysis/follow.h"
#include "analysis/outcome.h"
#include "analysis/outline.h"
#include "common/base/json.h"
#include "common/base/lock.h"
#include "common/base/table.h"
#include "common/record/sandbox_name.h"

#define SANDBOXES_MAX 2000
#define REQUESTS_MAX 500
#define ANSWERS_LISTED 50
#define ARGV_KEPT 2048 /* bytes of a request's command, and of its parent's */
#define RULES_MAX 5000
#define GAPS_MAX 100
#define SPARKLINE_POINTS 64
#define UPDATE_BUDGET_NS (3 * NS_PER_SEC)
/* cgwarden's own records, as opposed to what sandboxes did. */
#define CONTROL_KINDS \
	(1u << KIND_SANDBOX | 1u << KIND_APPROVAL | 1u << KIND_GAP | 1u << KIND_CONFIG)

struct request {
	struct arena arena;
	const char *id, *sandbox;
	const char *event; /* JSON: the record that it is about */
	int64_t time;
	bool holds_call;
	const struct event *answer;
};

struct rule_tally {
	char *name, *title;
	enum level level;
	int64_t hits, interventions, justified, unjustified, latest;
};

/* A reader, and the record that it has read ahead. */
struct source {
	struct follower follower;
	struct event *next;
	bool exhausted;
};

struct overview {
	pthread_mutex_t lock;
	const atomic_bool *stopping;
	struct source controls, findings;
	bool complete;
	struct error error;
	struct table sandboxes, requests, rules; /* by id */
	struct table gaps; /* a record's JSON, by seq */
	struct table judged; /* the latest enum flag, by the id of the annotated record */
	struct overview_counters counters;
};

static void release_outline(void *outline)
{
	outline_free(outline);
	free(outline);
}

static void release_request(void *request)
{
	arena_free(&((struct request *)request)->arena);
	free(request);
}

static void release_rule(void *value)
{
	struct rule_tally *rule = value;

	free(rule->name);
	free(rule->title);
	free(rule);
}

static void forget_oldest(struct table *table, size_t max, void (*release)(void *value))
{
	if (table->count > max)
		release(table_remove(table, table->oldest->key, table->oldest->key_len));
}

static void note_sandbox(struct overview *overview, const struct event *event)
{
	const char *id = event->sandbox ? event->sandbox->id : NULL;
	struct outline *outline;

	if (!id)
		return;
	outline = table_get(&overview->sandboxes, STR_KEY(id));
	if (!outline) {
		outline = xalloc(sizeof(*outline));
		outline->curve_max = SPARKLINE_POINTS;
		table_put(&overview->sandboxes, STR_KEY(id), outline);
		forget_oldest(&overview->sandboxes, SANDBOXES_MAX, release_outline);
	}
	outline_add(outline, event);
}

static struct rule_tally *tally_of(struct overview *overview, const struct finding *finding)
{
	const char *id = finding->rule ?: finding->name ?: "";
	struct rule_tally *rule = table_get(&overview->rules, STR_KEY(id));

	if (!rule) {
		rule = xalloc(sizeof(*rule));
		rule->name = xstrdup(finding->name);
		rule->title = xstrdup(finding->title);
		rule->level = finding->level;
		table_put(&overview->rules, STR_KEY(id), rule);
		forget_oldest(&overview->rules, RULES_MAX, release_rule);
	}
	return rule;
}

static void note_findings(struct overview *overview, const struct event *event)
{
	for (size_t i = 0; i < event->finding_count; i++) {
		const struct finding *finding = &event->findings[i];
		struct rule_tally *rule = tally_of(overview, finding);

		rule->hits++;
		rule->interventions += finding->action > ACTION_ALERT &&
				       finding->shadow != FLAG_TRUE &&
				       event->enforced != FLAG_FALSE;
		rule->latest = event->time;
		overview->counters.findings[finding->level % LEVEL_COUNT]++;
	}
	if (!(CONTROL_KINDS & 1u << event->kind))
		note_sandbox(overview, event);
}

/* Looks the annotated record up, to learn its rules. A later annotation replaces an earlier. */
static void note_annotation(struct overview *overview, const struct event *note)
{
	AUTO(follower_close) struct follower lookup = { .path = overview->controls.follower.path };
	const struct event *event = follower_find_findings(&lookup, note->ref);
	enum flag before;

	if (!event)
		return;
	before = (uintptr_t)table_put(&overview->judged, STR_KEY(note->ref),
				      (void *)(uintptr_t)note->justified);
	for (size_t i = 0; i < event->finding_count; i++) {
		struct rule_tally *rule = tally_of(overview, &event->findings[i]);

		rule->justified += (note->justified == FLAG_TRUE) - (before == FLAG_TRUE);
		rule->unjustified += (note->justified == FLAG_FALSE) - (before == FLAG_FALSE);
	}
}

static bool argv_cut(struct arena *arena, struct strlist *argv)
{
	if (argv->len <= ARGV_KEPT)
		return false;
	*argv = (struct strlist){ arena_strndup(arena, argv->data, ARGV_KEPT), ARGV_KEPT + 1 };
	return true;
}

/* Hundreds of requests are kept, and each page fetches fifty, so long commands are cut. */
static void request_keep_event(struct request *request, const char *json)
{
	static const char cut[] = "process.argv";
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf shorter = { 0 };
	struct event about = { 0 };
	struct process process;

	if (!json || event_from_json(&arena, STR_KEY(json), &about, NULL))
		return;
	request->holds_call = outcome_request_holds(&about);
	if (about.process) {
		process = *about.process;
		argv_cut(&arena, &process.parent.argv);
		if (argv_cut(&arena, &process.argv))
			about.truncated = (struct strlist){ cut, sizeof(cut) };
		if (process.command && strlen(process.command) > ARGV_KEPT)
			process.command = arena_strndup(&arena, process.command, ARGV_KEPT);
		about.process = &process;
	}
	event_to_json(&shorter, &about);
	request->event = arena_strdup(&request->arena, shorter.data);
}

static void note_request(struct overview *overview, const struct event *event)
{
	struct request *request;

	if (table_get(&overview->requests, STR_KEY(event->request)))
		return;
	request = xalloc(sizeof(*request));
	request->id = arena_strdup(&request->arena, event->request);
	request->sandbox =
		arena_strdup(&request->arena, event->sandbox ? event->sandbox->id : NULL);
	request->time = event->time;
	request_keep_event(request, event->event);
	table_put(&overview->requests, STR_KEY(event->request), request);
	forget_oldest(&overview->requests, REQUESTS_MAX, release_request);
}

static void note_answer(struct overview *overview, const struct event *event)
{
	struct request *request = table_get(&overview->requests, STR_KEY(event->request));
	struct overview_counters *counters = &overview->counters;

	counters->approved += event->op == OP_APPROVE;
	counters->denied += event->op == OP_DENY;
	counters->timed_out += event->op == OP_TIMEOUT;
	if (!request || request->answer)
		return;
	request->answer = event_copy(&request->arena, event);
	counters->wait_ns += event->time - request->time;
}

static void note_gap(struct overview *overview, const struct event *event)
{
	struct buf json = { 0 };

	overview->counters.gaps++;
	event_to_json(&json, event);
	free(table_put(&overview->gaps, KEY(event->seq), buf_take(&json)));
	forget_oldest(&overview->gaps, GAPS_MAX, free);
}

static void note_control(struct overview *overview, const struct event *event)
{
	enum op op = event->op;

	if (event->kind == KIND_CONFIG && op == OP_START)
		overview->counters = (struct overview_counters){ 0 };
	else if (event->kind == KIND_GAP)
		note_gap(overview, event);
	else if (op == OP_ANNOTATE && event->ref)
		note_annotation(overview, event);
	else if (op == OP_REQUEST && event->request)
		note_request(overview, event);
	else if ((op == OP_APPROVE || op == OP_DENY || op == OP_TIMEOUT) && event->request)
		note_answer(overview, event);
	note_sandbox(overview, event);
}

static void source_fill(struct source *source, struct error *err)
{
	if (source->next || source->exhausted)
		return;
	source->exhausted = follower_next(&source->follower, &source->next, err) <= 0;
	if (source->exhausted)
		source->next = NULL;
}

/* Merges the two sources by seq. A long journal is taken in over several calls. */
static void catch_up(struct overview *overview)
{
	struct source *controls = &overview->controls, *findings = &overview->findings;
	int64_t deadline = clock_monotonic_ns() + UPDATE_BUDGET_NS;

	controls->exhausted = findings->exhausted = false;
	overview->error.text[0] = '\0';
	do {
		source_fill(controls, &overview->error);
		source_fill(findings, &overview->error);
		overview->complete = !controls->next && !findings->next;
		if (controls->next &&
		    (!findings->next || controls->next->seq <= findings->next->seq))
			note_control(overview, MOVE(controls->next));
		else if (findings->next)
			note_findings(overview, MOVE(findings->next));
	} while (!overview->complete && !*overview->stopping && clock_monotonic_ns() < deadline);
}

struct overview *overview_new(const char *path, const atomic_bool *stopping)
{
	struct overview *overview = xalloc(sizeof(*overview));

	pthread_mutex_init(&overview->lock, NULL);
	overview->stopping = stopping;
	overview->controls.follower =
		(struct follower){ .path = path, .query.kinds = CONTROL_KINDS };
	overview->findings.follower = (struct follower){ .path = path, .query.findings = true };
	return overview;
}

void overview_free(struct overview *overview)
{
	follower_close(&overview->controls.follower);
	follower_close(&overview->findings.follower);
	table_free(&overview->sandboxes, release_outline);
	table_free(&overview->requests, release_request);
	table_free(&overview->rules, release_rule);
	table_free(&overview->gaps, free);
	table_free(&overview->judged, NULL);
	pthread_mutex_destroy(&overview->lock);
	free(overview);
}

void overview_update(struct overview *overview)
{
	LOCK(&overview->lock);
	catch_up(overview);
}

void overview_add_history(struct overview *overview, const char *id, struct buf *json)
{
	LOCK(&overview->lock);
	const struct outline *outline = table_get(&overview->sandboxes, STR_KEY(id));

	if (outline)
		outline_describe_curve(outline, json);
}

static void add_outline(struct buf *json, const struct outline *outline)
{
	json_open(json, NULL);
	outline_describe(outline, json);
	json_close(json);
}

void overview_add_sandboxes(struct overview *overview, struct strlist listed, struct buf *json)
{
	LOCK(&overview->lock);
	for (const struct table_entry *at = overview->sandboxes.newest; at; at = at->older) {
		if (!strlist_has(listed, at->key))
			add_outline(json, at->value);
	}
}

bool overview_get_sandbox(struct overview *overview, const char *name_or_id, struct buf *json)
{
	LOCK(&overview->lock);
	for (const struct table_entry *at = overview->sandboxes.newest; at; at = at->older) {
		const struct outline *outline = at->value;

		if (streq(at->key, name_or_id) ||
		    sandbox_is_called(outline->identity->sandbox, name_or_id)) {
			add_outline(json, outline);
			return true;
		}
	}
	return false;
}

void answer_describe(struct buf *json, const struct event *answer, bool holds_call,
		     const char *event, struct error *conflict)
{
	struct approval_terms terms = approval_terms(answer);

	if (answer->op == OP_TIMEOUT)
		error_set(conflict, 0, "this request has already timed out");
	else
		error_set(conflict, 0, "this request was already %s by %s",
			  answer->op == OP_APPROVE ? "approved" : "refused",
			  answer->by ?: "someone");
	json_str(json, "error", conflict ? conflict->text : NULL);
	json_str(json, "id", answer->request);
	json_str(json, "answer", op_names[answer->op]);
	json_str(json, "by", answer->by);
	json_str(json, "reason", answer->reason);
	if (answer->approvers.len)
		json_list(json, "approvers", answer->approvers);
	if (answer->op == OP_APPROVE) {
		json_str(json, "scope", terms.scope);
		json_str(json, "for", terms.duration);
	}
	json_str(json, "asked", holds_call ? "before" : "afterwards");
	json_time(json, "answered", answer->time);
	json_raw(json, "event", event);
}

static void add_answer(struct buf *json, const struct request *request, struct error *conflict)
{
	json_open(json, NULL);
	answer_describe(json, request->answer, request->holds_call, request->event, conflict);
	json_close(json);
}

void overview_list_answers(struct overview *overview, struct buf *json)
{
	LOCK(&overview->lock);
	int left = ANSWERS_LISTED;

	catch_up(overview);
	json_open_array(json, NULL);
	for (const struct table_entry *at = overview->requests.newest; at && left; at = at->older) {
		const struct request *request = at->value;

		if (request->answer) {
			add_answer(json, request, NULL);
			left--;
		}
	}
	json_close_array(json);
}

static enum request_fate fate_of(const struct overview *overview, const struct request *request)
{
	const struct outline *sandbox;

	if (!request)
		return FATE_UNKNOWN;
	if (request->answer)
		return FATE_ANSWERED;
	sandbox = table_get(&overview->sandboxes, STR_KEY(request->sandbox ?: ""));
	if (sandbox && (sandbox->ended || sandbox->state == STATE_KILLED))
		return FATE_ENDED;
	return FATE_UNANSWERED;
}

int64_t overview_count_unanswered(struct overview *overview)
{
	LOCK(&overview->lock);
	int64_t count = 0;

	catch_up(overview);
	TABLE_EACH(entry, &overview->requests)
		count += fate_of(overview, entry->value) == FATE_UNANSWERED;
	return count;
}

enum request_fate overview_get_answer(struct overview *overview, const char *id,
				      struct error *conflict, struct buf *json)
{
	LOCK(&overview->lock);
	const struct request *request;

	catch_up(overview);
	request = table_get(&overview->requests, STR_KEY(id));
	if (!request || !request->answer)
		return overview->complete ? fate_of(overview, request) : FATE_UNREAD;
	add_answer(json, request, conflict);
	return FATE_ANSWERED;
}

static void add_rule(struct buf *json, const char *id, const struct rule_tally *rule)
{
	json_open(json, NULL);
	json_str(json, "rule", id);
	json_str(json, "name", rule->name);
	json_str(json, "title", rule->title);
	json_str(json, "level", level_names[rule->level]);
	json_int(json, "hits", rule->hits);
	json_int(json, "interventions", rule->interventions);
	json_int(json, "justified", rule->justified);
	json_int(json, "unjustified", rule->unjustified);
	json_time(json, "latest", rule->latest);
	json_close(json);
}

void overview_add_health(struct overview *overview, struct buf *json)
{
	LOCK(&overview->lock);
	catch_up(overview);
	json_open_array(json, "rules");
	TABLE_EACH(entry, &overview->rules)
		add_rule(json, entry->key, entry->value);
	json_close_array(json);
	json_open_array(json, "gaps");
	for (const struct table_entry *at = overview->gaps.newest; at; at = at->older)
		json_raw(json, NULL, at->value);
	json_close_array(json);
	json_int(json, "damaged", overview->controls.follower.damaged);
	json_bool(json, "complete", overview->complete);
	json_str(json, "error", overview->error.text[0] ? overview->error.text : NULL);
}

struct overview_counters overview_count(struct overview *overview)
{
	LOCK(&overview->lock);
	catch_up(overview);
	return overview->counters;
}
