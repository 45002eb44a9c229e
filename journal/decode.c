#include "common/field.h"
#include "journal/records.h"

struct origin {
	const char *host, *prefix;
};

static uint64_t take_difference(struct cursor *in)
{
	uint64_t zigzag = cursor_varint(in);

	return (zigzag >> 1) ^ -(zigzag & 1);
}

static struct cursor take_section(struct cursor *in)
{
	size_t len = 0;
	const void *data = cursor_blob(in, &len);

	return cursor_over(data, data ? len : 0);
}

static void take_tally(struct cursor *in, struct tally *tally)
{
	tally->records = cursor_varint(in);
	tally->findings = cursor_varint(in);
	tally->interventions = cursor_varint(in);
	in->bad |= tally->records > BLOCK_MAX_RECORDS;
}

int summary_parse(const struct block *block, struct summary *summary)
{
	struct cursor in = block->summary;

	summary->first_seq = (int64_t)cursor_varint(&in);
	summary->last_seq = wrapping_add(summary->first_seq, cursor_varint(&in));
	summary->earliest = (int64_t)cursor_varint(&in);
	summary->latest = wrapping_add(summary->earliest, cursor_varint(&in));
	summary->kinds = cursor_varint(&in);
	summary->mark.ring = cursor_varint(&in);
	summary->mark.position = cursor_varint(&in);
	take_tally(&in, &summary->tally);
	summary->sandboxes_left = cursor_varint(&in);
	summary->sandboxes = in;
	if (in.bad || summary->first_seq < 0 || summary->last_seq < summary->first_seq ||
	    summary->last_seq > INT64_MAX / 2)
		return -EBADMSG;
	return 0;
}

bool summary_next_sandbox(struct summary *summary, struct sandbox_summary *sandbox)
{
	if (!summary->sandboxes_left)
		return false;
	summary->sandboxes_left--;
	sandbox->id = string_take(&summary->sandboxes);
	sandbox->name = string_take(&summary->sandboxes);
	take_tally(&summary->sandboxes, &sandbox->tally);
	return !summary->sandboxes.bad;
}

static int decoder_fail(struct decoder *decoder)
{
	decoder->rows = (struct cursor){ 0 };
	return -EBADMSG;
}

static bool definitions_add(struct definitions *list, struct cursor packed)
{
	if (list->count == BLOCK_MAX_RECORDS)
		return false;
	if (list->count == list->room) {
		list->room = MAX(16, 2 * list->room);
		list->items = xresize(list->items, list->room, sizeof(*list->items));
	}
	list->items[list->count++] = (struct definition){ .packed = packed };
	return true;
}

static bool decoder_define(struct decoder *decoder, struct cursor in)
{
	struct definitions *lists[] = {
		[DEFINE_ORIGIN] = &decoder->origins,
		[DEFINE_SANDBOX] = &decoder->sandboxes,
		[DEFINE_PROCESS] = &decoder->processes,
	};

	decoder->origins.count = decoder->sandboxes.count = decoder->processes.count = 0;
	while (cursor_left(&in)) {
		uint64_t type = cursor_le(&in, 1);
		struct cursor packed = take_section(&in);

		if (type < ARRAY_SIZE(lists) && lists[type] &&
		    !definitions_add(lists[type], packed))
			return false;
	}
	return !in.bad;
}

int decoder_start(struct decoder *decoder, struct scanner *scanner, struct block *block)
{
	int err = scanner_body(scanner, block, &decoder->body);
	struct cursor in = cursor_over(decoder->body.data, decoder->body.len);
	struct cursor definitions = take_section(&in);

	decoder->times = take_section(&in);
	decoder->rows = take_section(&in);
	decoder->seq = decoder->time = 0;
	arena_reset(&decoder->block_arena);
	if (err)
		return err;
	return in.bad || !decoder_define(decoder, definitions) ? decoder_fail(decoder) : 0;
}

static void *unpack_origin(struct arena *arena, struct cursor *in)
{
	struct origin *origin = arena_alloc(arena, sizeof(*origin));

	origin->host = string_take(in);
	origin->prefix = string_take(in);
	return in->bad ? NULL : origin;
}

static void *unpack_sandbox(struct arena *arena, struct cursor *in)
{
	struct sandbox_info *sandbox = arena_alloc(arena, sizeof(*sandbox));

	sandbox->stamp = stamp_next();
	return part_unpack(arena, in, PART_SANDBOX, sandbox) ? NULL : sandbox;
}

static void *unpack_process(struct arena *arena, struct cursor *in)
{
	struct process *process = arena_alloc(arena, sizeof(*process));

	process->stamp = stamp_next();
	return part_unpack(arena, in, PART_PROCESS, process) ? NULL : process;
}

/* NULL for number 0, and for damage, which also spoils the rows. */
static const void *decoder_part(struct decoder *decoder, struct definitions *list, size_t number,
				void *(*unpack)(struct arena *, struct cursor *))
{
	if (!number || number > list->count) {
		decoder->rows.bad |= number != 0;
		return NULL;
	}
	struct definition *definition = &list->items[number - 1];

	if (!definition->part)
		definition->part = unpack(&decoder->block_arena, &definition->packed);
	decoder->rows.bad |= !definition->part;
	return definition->part;
}

int decoder_advance(struct decoder *decoder)
{
	struct cursor *rows = &decoder->rows;

	if (!cursor_left(rows))
		return 0;
	decoder->origin = cursor_varint(rows);
	decoder->sandbox =
		decoder_part(decoder, &decoder->sandboxes, cursor_varint(rows), unpack_sandbox);
	decoder->process = cursor_varint(rows);
	decoder->seq = wrapping_add(decoder->seq, take_difference(rows));
	decoder->time = wrapping_add(decoder->time, take_difference(&decoder->times));
	decoder->fields = take_section(rows);
	return rows->bad || decoder->times.bad ? decoder_fail(decoder) : 1;
}

static const char *decoder_id(struct decoder *decoder, const char *prefix)
{
	buf_truncate(&decoder->id, 0);
	buf_add_str(&decoder->id, prefix);
	buf_add_char(&decoder->id, '-');
	buf_add_int(&decoder->id, decoder->seq);
	return decoder->id.data;
}

int decoder_event(struct decoder *decoder, struct event *event)
{
	const struct origin *origin =
		decoder_part(decoder, &decoder->origins, decoder->origin, unpack_origin);

	*event = (struct event){
		.seq = decoder->seq,
		.time = decoder->time,
		.host = origin ? origin->host : NULL,
		.sandbox = decoder->sandbox,
		.process = decoder_part(decoder, &decoder->processes, decoder->process,
					unpack_process),
	};
	arena_reset(&decoder->record_arena);
	if (decoder->rows.bad ||
	    part_unpack(&decoder->record_arena, &decoder->fields, PART_EVENT, event))
		return decoder_fail(decoder);
	if (!event->id && origin && origin->prefix)
		event->id = decoder_id(decoder, origin->prefix);
	return 0;
}

void decoder_free(struct decoder *decoder)
{
	buf_free(&decoder->body);
	buf_free(&decoder->id);
	free(decoder->origins.items);
	free(decoder->sandboxes.items);
	free(decoder->processes.items);
	arena_free(&decoder->block_arena);
	arena_free(&decoder->record_arena);
}
