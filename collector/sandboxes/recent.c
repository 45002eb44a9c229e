#include "collector/sandboxes/recent.h"

#include "common/base/json.h"

#define ARGV_KEPT 2048

/* The whole arguments that fit. */
static struct strlist argv_cut(struct strlist argv)
{
	const char *last = argv.len > ARGV_KEPT ? memrchr(argv.data, '\0', ARGV_KEPT) : NULL;

	if (argv.len > ARGV_KEPT)
		argv.len = last ? (size_t)(last + 1 - argv.data) : 0;
	return argv;
}

void event_abridge(struct event *event, struct process *room)
{
	static const char cut[] = "process.argv";

	if (!event->process)
		return;
	*room = *event->process;
	room->stamp = 0;
	room->argv = argv_cut(room->argv);
	room->parent.argv = room->ancestors = (struct strlist){ 0 };
	if (room->command && strnlen(room->command, ARGV_KEPT) == ARGV_KEPT)
		room->command = NULL;
	if (room->argv.len != event->process->argv.len)
		event->truncated = (struct strlist){ cut, sizeof(cut) };
	event->process = room;
}

void recent_keep(struct recent *recent, const struct event *event)
{
	bool found = event->finding_count;
	struct buf *slot = &recent->packed[found][recent->next[found]];
	struct event brief = *event;
	AUTO(buf_free) struct buf bytes = { 0 };
	struct process process;
	uint64_t action;

	event_action(&bytes, event);
	action = hash_bytes(bytes.data, bytes.len, 0);
	/* Tries and retries would push out what came before them. */
	if (!found && (event_is_path_miss(event) || action == recent->last_action))
		return;
	recent->last_action = action;
	event_abridge(&brief, &process);
	brief.sandbox = NULL;
	recent->next[found] = (recent->next[found] + 1) % RECENT_EACH;
	buf_truncate(slot, 0);
	event_pack(slot, &brief);
}

static int seq_compare(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return (a->seq > b->seq) - (a->seq < b->seq);
}

void recent_to_json(struct buf *out, const char *key, const struct recent *recent, int64_t seq)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct event events[2 * RECENT_EACH];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		const struct buf *slot = &recent->packed[i % 2][i / 2];
		struct cursor in = cursor_over(slot->data, slot->len);

		if (slot->len && !event_unpack(&arena, &in, &events[count]) &&
		    events[count].seq < seq)
			count++;
	}
	qsort(events, count, sizeof(*events), seq_compare);
	json_open_array(out, key);
	for (size_t i = 0; i < count; i++)
		event_to_json(out, &events[i]);
	json_close_array(out);
}

void recent_free(struct recent *recent)
{
	for (size_t i = 0; i < RECENT_EACH; i++) {
		buf_free(&recent->packed[0][i]);
		buf_free(&recent->packed[1][i]);
	}
}
