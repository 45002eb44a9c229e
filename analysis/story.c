#include "analysis/story.h"

#include "analysis/outline.h"
#include "analysis/process_tree.h"
#include "analysis/targets.h"
#include "common/base/json.h"
#include "common/base/text.h"

#define CURVE_POINTS 1024
#define PROGRAMS_PLAIN_MAX 5000
#define PROGRAMS_MAX 7000 /* with findings */
#define EXCERPT_RECORDS_MAX 2000
#define EXCERPT_BYTES_MAX (8 << 20)

/* Each sort has its own room, so that noise of one cannot push out another. */
enum sort {
	SORT_INTERVENTION,
	SORT_CHANGE, /* requests, answers, orders, changes of state and gaps */
	SORT_ALERT,
	SORT_GRANTED, /* calls that passed under a grant */
	SORT_COUNT,
};

static const char *const sort_names[] = { "interventions", "changes", "alerts", "granted" };

/* A record that the story has whole. */
struct excerpt {
	enum sort sort;
	const char *json; /* without its closing brace, as the outcome may still change */
	const char *line; /* for a person */
	const struct call_outcome *call;
};

struct summary {
	struct outline outline;
	struct outcomes outcomes;
	struct process_tree tree;
	struct targets targets;
	struct arena arena;
	struct excerpt *excerpts;
	size_t excerpt_count;
	struct {
		int64_t count, bytes, omitted;
	} sorts[SORT_COUNT];
	struct table with_findings; /* the ids of those excerpts that have any */
	int64_t records, kinds[KIND_COUNT], programs;
	int64_t cpu_ms, memory_bytes, sent_bytes, received_bytes;
};

struct story {
	char *sandbox;
	struct follower follower;
	struct summary summary;
};

static void summary_reset(struct summary *summary)
{
	outline_free(&summary->outline);
	outcomes_free(&summary->outcomes);
	process_tree_free(&summary->tree);
	targets_free(&summary->targets);
	table_free(&summary->with_findings, NULL);
	arena_free(&summary->arena);
	free(summary->excerpts);
	*summary = (struct summary){
		.outline.curve_max = CURVE_POINTS,
		.tree = { .plain_max = PROGRAMS_PLAIN_MAX, .max = PROGRAMS_MAX },
	};
}

static void line_add(struct buf *line, const struct event *event)
{
	char time[TIME_TEXT_SIZE];

	time_format(time, event->time);
	buf_printf(line, "%.19sZ  %-9s ", time, kind_names[event->kind]);
	event_describe(line, event);
	for (size_t i = 0; i < event->finding_count; i++) {
		const char *title = event->findings[i].title ?: "";

		buf_add_str(line, "  [");
		text_add_visible(line, STR_KEY(title));
		buf_add_char(line, ']');
	}
	if (event_intervenes(event))
		buf_printf(line, "  %s%s", event->enforced == FLAG_FALSE ? "would " : "",
			   action_names[event->action]);
	if (event->grant.by) {
		buf_add_str(line, "  under a grant by ");
		text_add_visible(line, STR_KEY(event->grant.by));
	}
}

static void excerpt_add(struct summary *summary, enum sort sort, const struct event *event)
{
	AUTO(buf_free) struct buf json = { 0 };
	AUTO(buf_free) struct buf line = { 0 };
	struct event shorter = *event;

	if (summary->sorts[sort].count == EXCERPT_RECORDS_MAX ||
	    summary->sorts[sort].bytes > EXCERPT_BYTES_MAX) {
		summary->sorts[sort].omitted++;
		return;
	}
	if (event->finding_count && event->id)
		table_put(&summary->with_findings, STR_KEY(event->id), summary);
	/* The story has the sandbox once, and a request's record under its own id. */
	shorter.sandbox = NULL;
	shorter.event = NULL;
	event_to_json(&json, &shorter);
	line_add(&line, event);
	summary->sorts[sort].count++;
	summary->sorts[sort].bytes += (int64_t)json.len;
	*ARRAY_PUSH(summary->excerpts, summary->excerpt_count) = (struct excerpt){
		.sort = sort,
		.json = arena_strndup(&summary->arena, json.data, json.len - 1),
		.line = arena_strdup(&summary->arena, line.data),
		.call = outcomes_keep(&summary->outcomes, event),
	};
}

static void summary_add(struct summary *summary, const struct event *event)
{
	struct call_outcome *call = outcomes_add(&summary->outcomes, event);
	enum outcome before = summary->outcomes.before;
	bool retry = outline_is_retry(&summary->outline, event);

	summary->records++;
	summary->kinds[event->kind % KIND_COUNT]++;
	summary->cpu_ms += event->usage.cpu_ms.value;
	/* The bytes of a flow are in a usage record as well. */
	if (event->kind == KIND_USAGE) {
		summary->sent_bytes += event->usage.sent_bytes.value;
		summary->received_bytes += event->usage.received_bytes.value;
	}
	summary->memory_bytes = MAX(summary->memory_bytes, event->usage.memory_bytes.value);
	if (call && call->kind == KIND_EXEC && !event->hook)
		summary->programs += (call->outcome == OUTCOME_DONE) - (before == OUTCOME_DONE);
	outline_add(&summary->outline, event);
	process_tree_add(&summary->tree, event, call);
	targets_add(&summary->targets, event, call, before);
	if (retry)
		return;
	if (event_intervenes(event))
		excerpt_add(summary, SORT_INTERVENTION, event);
	else if (event->op && event->kind != KIND_TOOL)
		excerpt_add(summary, SORT_CHANGE, event);
	else if (event->grant.request || event->grant.by)
		excerpt_add(summary, SORT_GRANTED, event);
	else if (event->finding_count)
		excerpt_add(summary, SORT_ALERT, event);
}

/* For a record without a sandbox. A loss on the whole host may have been this one's. */
static bool summary_concerns(const struct summary *summary, const struct event *event)
{
	if (event->op == OP_ANNOTATE && event->ref)
		return table_get(&summary->with_findings, STR_KEY(event->ref));
	return event->op == OP_LOST && summary->records && !summary->outline.ended;
}

struct story *story_new(const char *path, const char *sandbox)
{
	struct story *story = xalloc(sizeof(*story));

	story->sandbox = xstrdup(sandbox);
	story->follower =
		(struct follower){ .path = path,
				   .query = { .sandbox = story->sandbox, .with_global = true } };
	summary_reset(&story->summary);
	return story;
}

void story_free(struct story *story)
{
	summary_reset(&story->summary);
	follower_close(&story->follower);
	free(story->sandbox);
	free(story);
}

int story_update(struct story *story, struct cancel *cancel, struct error *err)
{
	struct summary *summary = &story->summary;
	struct event *event;
	int got;

	story->follower.cancel = cancel;
	while ((got = follower_next(&story->follower, &event, err)) > 0) {
		const struct event *known = summary->outline.identity;

		if (!event->sandbox) {
			if (summary_concerns(summary, event))
				excerpt_add(summary, SORT_CHANGE, event);
			continue;
		}
		/* A name means the last sandbox that had it. */
		if (known && !streq(known->sandbox->id, event->sandbox->id)) {
			if (event->op != OP_START)
				continue;
			summary_reset(summary);
		}
		summary_add(summary, event);
	}
	story->follower.cancel = NULL;
	/* Without a reader, err already says why the journal did not open. */
	if (!got && !story->follower.reader)
		return -ENOENT;
	if (!got && !summary->records)
		return error_set(err, -ENOENT, "the journal has no sandbox \"%s\"", story->sandbox);
	return got;
}

static void add_counts(const struct summary *summary, struct buf *json)
{
	json_int(json, "records", summary->records);
	json_open(json, "kinds");
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		if (summary->kinds[kind])
			json_int(json, kind_names[kind], summary->kinds[kind]);
	}
	json_close(json);
	json_open(json, "totals");
	json_int(json, "programs", summary->programs);
	targets_add_totals(&summary->targets, json);
	json_close(json);
	json_open(json, "usage");
	json_int(json, "cpu_ms", summary->cpu_ms);
	json_int(json, "memory_bytes", summary->memory_bytes);
	json_int(json, "sent_bytes", summary->sent_bytes);
	json_int(json, "received_bytes", summary->received_bytes);
	json_close(json);
	json_open(json, "omitted");
	json_int(json, "processes", summary->tree.omitted);
	json_int(json, "files", target_list_omitted(&summary->targets.files));
	json_int(json, "destinations", target_list_omitted(&summary->targets.destinations));
	for (enum sort sort = 0; sort < SORT_COUNT; sort++)
		json_int(json, sort_names[sort], summary->sorts[sort].omitted);
	json_close(json);
}

void story_to_json(struct story *story, struct buf *json)
{
	struct summary *summary = &story->summary;

	json_open(json, NULL);
	json_open(json, "sandbox");
	outline_describe(&summary->outline, json);
	json_close(json);
	add_counts(summary, json);
	json_int(json, "damaged", story->follower.damaged);
	for (enum sort sort = 0; sort < SORT_COUNT; sort++) {
		json_open_array(json, sort_names[sort]);
		for (size_t i = 0; i < summary->excerpt_count; i++) {
			if (summary->excerpts[i].sort != sort)
				continue;
			json_raw(json, NULL, summary->excerpts[i].json);
			outcome_to_json(json, summary->excerpts[i].call);
			json_close(json);
		}
		json_close_array(json);
	}
	process_tree_to_json(&summary->tree, "processes", json);
	targets_to_json(&summary->targets, json);
	json_close(json);
}

int64_t story_damaged(const struct story *story)
{
	return story->follower.damaged;
}

void story_to_lines(const struct story *story, struct buf *lines)
{
	for (size_t i = 0; i < story->summary.excerpt_count; i++) {
		const struct excerpt *excerpt = &story->summary.excerpts[i];

		buf_add_str(lines, excerpt->line);
		if (excerpt->call->outcome) {
			buf_add_str(lines, "  (");
			outcome_describe(lines, excerpt->call);
			buf_add_char(lines, ')');
		}
		buf_add_char(lines, '\n');
	}
}
