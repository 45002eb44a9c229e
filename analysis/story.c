#include "analysis/story.h"

#include "analysis/follow.h"
#include "analysis/outline.h"
#include "analysis/process_tree.h"
#include "analysis/targets.h"
#include "common/base/json.h"
#include "common/base/text.h"

#define CURVE_POINTS 1024
#define EXCERPT_RECORDS_MAX 2000
#define EXCERPT_BYTES_MAX (8 << 20)

/* Whole records. Each sort has its own room, so that noise of one cannot push out another. */
struct excerpt {
	struct buf json;
	int64_t count, omitted;
};

struct tale {
	struct outline outline;
	struct process_tree tree;
	struct targets targets;
	struct excerpt alerts, interventions, changes;
	struct table excerpted; /* the ids of their records with findings */
	struct buf lines; /* the excerpts, for a person */
	int64_t records, kinds[KIND_COUNT];
	int64_t cpu_ms, memory_bytes, sent_bytes, received_bytes;
};

struct story {
	char *sandbox;
	struct follower follower;
	struct tale tale;
};

static void tale_reset(struct tale *tale)
{
	outline_free(&tale->outline);
	process_tree_free(&tale->tree);
	targets_free(&tale->targets);
	table_free(&tale->excerpted, NULL);
	buf_free(&tale->lines);
	buf_free(&tale->alerts.json);
	buf_free(&tale->interventions.json);
	buf_free(&tale->changes.json);
	*tale = (struct tale){ .outline.curve_max = CURVE_POINTS };
}

static void line_add(struct buf *lines, const struct event *event)
{
	char time[TIME_TEXT_SIZE];

	time_format(time, event->time);
	buf_printf(lines, "%.19sZ  %-9s ", time, kind_names[event->kind]);
	event_describe(lines, event);
	for (size_t i = 0; i < event->finding_count; i++) {
		const char *title = event->findings[i].title ?: "";

		buf_add_str(lines, "  [");
		text_add_visible(lines, title, strlen(title));
		buf_add_char(lines, ']');
	}
	if (event_intervenes(event))
		buf_printf(lines, "  %s%s", event->enforced == FLAG_FALSE ? "would " : "",
			   action_names[event->action]);
	buf_add_char(lines, '\n');
}

static void excerpt_add(struct tale *tale, struct excerpt *excerpt, struct event *event)
{
	AUTO(buf_free) struct buf record = { 0 };

	if (excerpt->count == EXCERPT_RECORDS_MAX || excerpt->json.len > EXCERPT_BYTES_MAX) {
		excerpt->omitted++;
		return;
	}
	excerpt->count++;
	if (event->finding_count && event->id)
		table_put(&tale->excerpted, STR_KEY(event->id), excerpt);
	line_add(&tale->lines, event);
	event->sandbox = NULL;
	event->event = NULL;
	event_to_json(&record, event);
	json_raw(&excerpt->json, NULL, record.data);
}

static void tale_add(struct tale *tale, struct event *event)
{
	tale->records++;
	tale->kinds[event->kind % KIND_COUNT]++;
	tale->cpu_ms += event->usage.cpu_ms.value;
	tale->sent_bytes += event->usage.sent_bytes.value;
	tale->received_bytes += event->usage.received_bytes.value;
	tale->memory_bytes = MAX(tale->memory_bytes, event->usage.memory_bytes.value);
	outline_add(&tale->outline, event);
	process_tree_add(&tale->tree, event);
	targets_add(&tale->targets, event);
	if (event_intervenes(event))
		excerpt_add(tale, &tale->interventions, event);
	else if (event->op)
		excerpt_add(tale, &tale->changes, event);
	else if (event->finding_count)
		excerpt_add(tale, &tale->alerts, event);
}

/* For a record without a sandbox. A loss on the whole host may have been this one's. */
static bool tale_concerns(const struct tale *tale, const struct event *event)
{
	if (event->op == OP_ANNOTATE && event->ref)
		return table_get(&tale->excerpted, STR_KEY(event->ref));
	return event->op == OP_LOST && tale->records && !tale->outline.ended;
}

struct story *story_new(const char *path, const char *sandbox)
{
	struct story *story = xalloc(sizeof(*story));

	story->sandbox = xstrdup(sandbox);
	story->follower =
		(struct follower){ .path = path,
				   .query = { .sandbox = story->sandbox, .with_global = true } };
	tale_reset(&story->tale);
	return story;
}

void story_free(struct story *story)
{
	tale_reset(&story->tale);
	follower_close(&story->follower);
	free(story->sandbox);
	free(story);
}

int story_update(struct story *story, struct error *err)
{
	struct tale *tale = &story->tale;
	struct event *event;
	int got;

	while ((got = follower_next(&story->follower, &event, err)) > 0) {
		const struct event *known = tale->outline.identity;

		if (!event->sandbox) {
			if (tale_concerns(tale, event))
				excerpt_add(tale, &tale->changes, event);
			continue;
		}
		if (known && !streq(known->sandbox->id, event->sandbox->id)) {
			if (event->op != OP_START)
				continue;
			tale_reset(tale);
		}
		tale_add(tale, event);
	}
	/* Without a reader, err already says why the journal did not open. */
	if (!got && !story->follower.reader)
		return -ENOENT;
	if (!got && !tale->records)
		return error_set(err, -ENOENT, "the journal has no sandbox \"%s\"", story->sandbox);
	return got;
}

static void excerpt_to_json(const struct excerpt *excerpt, const char *key, struct buf *json)
{
	json_open_array(json, key);
	buf_add_str(json, buf_str(&excerpt->json));
	json_close_array(json);
}

static void add_totals(const struct tale *tale, struct buf *json)
{
	json_int(json, "records", tale->records);
	json_open(json, "kinds");
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		if (tale->kinds[kind])
			json_int(json, kind_names[kind], tale->kinds[kind]);
	}
	json_close(json);
	json_open(json, "usage");
	json_int(json, "cpu_ms", tale->cpu_ms);
	json_int(json, "memory_bytes", tale->memory_bytes);
	json_int(json, "sent_bytes", tale->sent_bytes);
	json_int(json, "received_bytes", tale->received_bytes);
	json_close(json);
	json_open(json, "omitted");
	json_int(json, "processes", tale->tree.omitted);
	json_int(json, "files", tale->targets.files.omitted);
	json_int(json, "destinations", tale->targets.destinations.omitted);
	json_int(json, "alerts", tale->alerts.omitted);
	json_int(json, "interventions", tale->interventions.omitted);
	json_int(json, "changes", tale->changes.omitted);
	json_close(json);
}

void story_to_json(const struct story *story, struct buf *json)
{
	const struct tale *tale = &story->tale;

	json_open(json, NULL);
	json_open(json, "sandbox");
	outline_describe(&tale->outline, json);
	json_close(json);
	add_totals(tale, json);
	json_int(json, "damaged", story->follower.damaged);
	excerpt_to_json(&tale->interventions, "interventions", json);
	excerpt_to_json(&tale->changes, "changes", json);
	excerpt_to_json(&tale->alerts, "alerts", json);
	process_tree_to_json(&tale->tree, "processes", json);
	target_list_to_json(&tale->targets.files, "files", json);
	target_list_to_json(&tale->targets.destinations, "destinations", json);
	json_close(json);
}

int64_t story_damaged(const struct story *story)
{
	return story->follower.damaged;
}

const char *story_lines(const struct story *story)
{
	return buf_str(&story->tale.lines);
}
