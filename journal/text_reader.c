#include "journal/text_reader.h"

#include "common/base/table.h"
#include "common/record/described.h"
#include "journal/canonical.h"
#include "journal/lines.h"
#include "journal/sorter.h"

#define REPEATS_KNOWN 100000

struct text_reader {
	const struct reader_query *query;
	char *name;
	struct lines *lines;
	struct arena arena, sorted_arena;
	struct canonical canonical;
	struct sorter sorter;
	struct buf packed;
	struct descriptions_read descriptions;
	bool told_of_conflict;

	/* While the sorted records go out, what ended their run waits here. */
	bool releasing, paused;
	int next_item;
	struct event next_event;
	struct error next_error;

	/* What went out at a pause, by which to know a repeat or a straggler after it. */
	struct table released; /* fingerprints */
	struct table newest; /* a sandbox's id to its highest seq */
};

struct text_reader *text_reader_new(struct source *source, const struct reader_query *query)
{
	struct text_reader *reader = xalloc(sizeof(*reader));

	reader->query = query;
	reader->name = xstrdup(source->name);
	reader->lines = lines_new(MOVE_FD(source->fd), source->name, &source->start);
	return reader;
}

void text_reader_free(struct text_reader *reader)
{
	lines_free(reader->lines);
	arena_free(&reader->arena);
	arena_free(&reader->sorted_arena);
	canonical_free(&reader->canonical);
	sorter_free(&reader->sorter);
	buf_free(&reader->packed);
	descriptions_read_free(&reader->descriptions);
	table_free(&reader->released, NULL);
	table_free(&reader->newest, NULL);
	free(reader->name);
	free(reader);
}

int64_t text_reader_position(const struct text_reader *reader)
{
	return lines_position(reader->lines);
}

static uint64_t fingerprint_of(struct text_reader *reader, const struct event *event)
{
	AUTO(arena_free) struct arena arena = { 0 };
	/* A record that was sent twice may have its description in only one of the two. */
	const struct buf *bytes = canonical_bytes(
		&reader->canonical, event->described_in ? described_strip(&arena, event) : event);

	return hash_bytes(bytes->data, bytes->len, 0);
}

static void release_start(struct text_reader *reader)
{
	sorter_sort(&reader->sorter);
	reader->releasing = true;
	if (reader->sorter.conflicts && !reader->told_of_conflict)
		log_line(
			"%s: different records have the same host and seq, and all of them are used; \"cgwarden verify --records\" tells which is right",
			reader->name);
	reader->told_of_conflict |= reader->sorter.conflicts > 0;
}

static void release_remember(struct text_reader *reader, const struct event *event)
{
	struct table *released = &reader->released;
	uint64_t fingerprint = fingerprint_of(reader, event);

	table_put(released, KEY(fingerprint), reader);
	if (released->count > REPEATS_KNOWN)
		table_remove(released, released->oldest->key, released->oldest->key_len);
	if (event->sandbox && event->sandbox->id)
		table_put(&reader->newest, STR_KEY(event->sandbox->id),
			  (void *)(intptr_t)event->seq);
}

/* Returns 1 with a record, 0 after the last, or a negative errno. */
static int release_next(struct text_reader *reader, struct event *event, struct error *err)
{
	int ret = sorter_next(&reader->sorter, &reader->packed, err);

	if (ret <= 0)
		return ret;

	struct cursor in = cursor_over(reader->packed.data, reader->packed.len);

	arena_reset(&reader->sorted_arena);
	if (event_unpack(&reader->sorted_arena, &in, event))
		return error_set(err, -EIO, "%s: a record was damaged while it waited to be sorted",
				 reader->name);
	if (reader->paused)
		release_remember(reader, event);
	if (reader_selects(reader->query, event))
		described_restore_or_warn(&reader->descriptions, &reader->sorted_arena, event,
					  reader->name);
	else
		described_restore(&reader->descriptions, &reader->sorted_arena, event);
	return 1;
}

/* Returns 0, READER_DAMAGE for a record that is kept though it comes too late, or an errno. */
static int keep_for_sorting(struct text_reader *reader, const struct event *event,
			    struct error *err)
{
	uint64_t fingerprint = fingerprint_of(reader, event);
	const char *sandbox = event->sandbox ? event->sandbox->id : NULL;

	if (table_get(&reader->released, KEY(fingerprint)))
		return 0;
	buf_truncate(&reader->packed, 0);
	event_pack(&reader->packed, event);

	int ret = sorter_add(&reader->sorter, event, fingerprint, &reader->packed, err);

	if (ret || !sandbox || event->seq >= (intptr_t)table_get(&reader->newest, STR_KEY(sandbox)))
		return ret;
	error_set(
		err, 0,
		"record %s is older than some that were used when the input paused; save the input to a file first",
		event->id);
	return lines_blame(reader->lines, err);
}

int text_reader_next(struct text_reader *reader, struct event *event, struct error *err)
{
	record_decoder *decode = reader->query->decode ?: event_from_value;

	for (;;) {
		if (reader->releasing) {
			int ret = release_next(reader, event, err);

			if (ret > 0 && !reader_selects(reader->query, event))
				continue;
			if (ret)
				return ret > 0 ? READER_EVENT : ret;
			reader->releasing = false;
			if (!reader->paused) {
				*event = reader->next_event;
				return error_set(err, reader->next_item, "%s",
						 reader->next_error.text);
			}
		}
		reader->paused = reader->sorter.count && lines_pause(reader->lines, TEXT_PAUSE_MS);
		if (reader->paused) {
			release_start(reader);
			continue;
		}

		const cJSON *document;
		int item = lines_next(reader->lines, &document, err);

		if (item == READER_EVENT) {
			arena_reset(&reader->arena);
			if (decode(&reader->arena, document, event, err))
				return lines_blame(reader->lines, err);

			bool sortable = event->id && event->seq;

			/* A record that is not wanted may describe the process of one that is. */
			if (!reader_selects(reader->query, event) &&
			    !(sortable && event->described_in))
				continue;
			if (sortable) {
				item = keep_for_sorting(reader, event, err);
				if (item)
					return item;
				continue;
			}
		}
		if (item == READER_DAMAGE || !reader->sorter.count)
			return item;
		reader->next_item = item;
		reader->next_event = *event;
		error_set(&reader->next_error, 0, "%s", item < 0 && err ? err->text : "");
		release_start(reader);
	}
}
