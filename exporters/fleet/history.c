#include "exporters/fleet/history.h"

#include "common/base/text.h"

#define PAGE_IDS 1024

struct presence {
	int64_t first_offset, last_ms;
	bool ended;
};

/* An id is PREFIX-NUMBER. One of another shape is a prefix of its own, with a page to itself. */
static bool id_is_new(struct history *history, const char *id)
{
	const char *dash = strrchr(id, '-');
	int64_t number = 0;
	bool numbered = dash && dash[1] >= '1' && dash[1] <= '9' && !int_parse(dash + 1, &number);
	size_t prefix_len = numbered ? (size_t)(dash - id) : strlen(id);
	uint64_t key[] = { hash_bytes(id, prefix_len, 0), (uint64_t)number / PAGE_IDS };
	uint8_t *page = table_get(&history->pages, KEY(key));
	size_t bit = (size_t)number % PAGE_IDS;

	if (!page) {
		const struct table_entry *oldest = history->pages.oldest;

		if (history->pages.count >= HISTORY_PAGES_MAX)
			free(table_remove(&history->pages, oldest->key, oldest->key_len));
		page = xalloc(PAGE_IDS / 8);
		table_put(&history->pages, KEY(key), page);
	}
	if (page[bit / 8] & 1U << bit % 8)
		return false;
	page[bit / 8] |= 1U << bit % 8;
	return true;
}

bool history_add(struct history *history, const struct event *event, int64_t offset,
		 int64_t timestamp_ms)
{
	const struct sandbox_info *sandbox = event->sandbox;

	if (event->id && !id_is_new(history, event->id))
		return false;
	/* A host whose clock is far ahead must not put everyone else out of play. */
	history->newest_ms =
		MAX(history->newest_ms, MIN(timestamp_ms, clock_wall_ns() / NS_PER_MS));
	if (!sandbox && !kind_info[event->kind].is_scored)
		return true;

	const char *key = sandbox ? sandbox->id ?: sandbox->name ?: "" : "";
	struct presence *presence = table_get(&history->sandboxes, STR_KEY(key));

	if (!presence) {
		presence = xalloc(sizeof(*presence));
		presence->first_offset = offset;
		table_put(&history->sandboxes, STR_KEY(key), presence);
	}
	presence->last_ms = history->newest_ms;
	presence->ended |= event->kind == KIND_SANDBOX && event->op == OP_END;
	return true;
}

void history_expire(struct history *history, struct buf *abandoned)
{
	TABLE_EACH(entry, &history->sandboxes) {
		const struct presence *presence = entry->value;

		if (history->newest_ms - presence->last_ms <
		    (presence->ended ? HISTORY_ENDED_MS : HISTORY_IDLE_MS))
			continue;
		if (!presence->ended)
			strlist_add(abandoned, entry->key);
		free(table_remove(&history->sandboxes, entry->key, entry->key_len));
	}
}

int64_t history_start(const struct history *history, int64_t next)
{
	const struct table_entry *oldest = history->sandboxes.oldest;

	return oldest ? ((const struct presence *)oldest->value)->first_offset : next;
}

void history_free(struct history *history)
{
	table_free(&history->pages, free);
	table_free(&history->sandboxes, free);
	*history = (struct history){ 0 };
}
