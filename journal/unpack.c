#include "common/record/field.h"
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

static void sandbox_take(struct cursor *in, struct sandbox_summary *sandbox)
{
	sandbox->id = string_take(in);
	sandbox->name = string_take(in);
	take_tally(in, &sandbox->tally);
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
	for (uint64_t i = 0; i < summary->sandboxes_left && !in.bad; i++)
		sandbox_take(&in, &(struct sandbox_summary){ 0 });
	summary->containers = in;
	return 0;
}

bool summary_next_sandbox(struct summary *summary, struct sandbox_summary *sandbox)
{
	if (!summary->sandboxes_left)
		return false;
	summary->sandboxes_left--;
	sandbox_take(&summary->sandboxes, sandbox);
	sandbox->container = string_take(&summary->containers);
	return !summary->sandboxes.bad;
}

static int unpacker_fail(struct unpacker *unpacker)
{
	unpacker->rows = (struct cursor){ 0 };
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

static bool unpacker_define(struct unpacker *unpacker, struct cursor in)
{
	struct definitions *lists[] = {
		[DEFINE_ORIGIN] = &unpacker->origins,
		[DEFINE_SANDBOX] = &unpacker->sandboxes,
		[DEFINE_PROCESS] = &unpacker->processes,
	};

	unpacker->origins.count = unpacker->sandboxes.count = unpacker->processes.count = 0;
	while (cursor_left(&in)) {
		uint64_t type = cursor_le(&in, 1);
		struct cursor packed = take_section(&in);

		if (type < ARRAY_SIZE(lists) && lists[type] &&
		    !definitions_add(lists[type], packed))
			return false;
	}
	return !in.bad;
}

int unpacker_start(struct unpacker *unpacker, struct scanner *scanner, struct block *block)
{
	int err = scanner_body(scanner, block, &unpacker->body);
	struct cursor in = cursor_over(unpacker->body.data, unpacker->body.len);
	struct cursor definitions = take_section(&in);

	unpacker->times = take_section(&in);
	unpacker->rows = take_section(&in);
	unpacker->seq = unpacker->time = 0;
	arena_reset(&unpacker->block_arena);
	if (err)
		return err;
	return in.bad || !unpacker_define(unpacker, definitions) ? unpacker_fail(unpacker) : 0;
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
static const void *unpacker_part(struct unpacker *unpacker, struct definitions *list, size_t number,
				 void *(*unpack)(struct arena *, struct cursor *))
{
	if (!number || number > list->count) {
		unpacker->rows.bad |= number != 0;
		return NULL;
	}
	struct definition *definition = &list->items[number - 1];

	if (!definition->part)
		definition->part = unpack(&unpacker->block_arena, &definition->packed);
	unpacker->rows.bad |= !definition->part;
	return definition->part;
}

int unpacker_advance(struct unpacker *unpacker)
{
	struct cursor *rows = &unpacker->rows;

	if (!cursor_left(rows))
		return 0;
	unpacker->origin = cursor_varint(rows);
	unpacker->sandbox =
		unpacker_part(unpacker, &unpacker->sandboxes, cursor_varint(rows), unpack_sandbox);
	unpacker->process = cursor_varint(rows);
	unpacker->seq = wrapping_add(unpacker->seq, take_difference(rows));
	unpacker->time = wrapping_add(unpacker->time, take_difference(&unpacker->times));
	unpacker->fields = take_section(rows);
	return rows->bad || unpacker->times.bad ? unpacker_fail(unpacker) : 1;
}

static const char *unpacker_id(struct unpacker *unpacker, const char *prefix)
{
	buf_truncate(&unpacker->id, 0);
	buf_add_str(&unpacker->id, prefix);
	buf_add_char(&unpacker->id, '-');
	buf_add_int(&unpacker->id, unpacker->seq);
	return unpacker->id.data;
}

int unpacker_event(struct unpacker *unpacker, struct event *event)
{
	const struct origin *origin =
		unpacker_part(unpacker, &unpacker->origins, unpacker->origin, unpack_origin);

	*event = (struct event){
		.seq = unpacker->seq,
		.time = unpacker->time,
		.host = origin ? origin->host : NULL,
		.sandbox = unpacker->sandbox,
		.process = unpacker_part(unpacker, &unpacker->processes, unpacker->process,
					 unpack_process),
	};
	arena_reset(&unpacker->record_arena);
	if (unpacker->rows.bad ||
	    part_unpack(&unpacker->record_arena, &unpacker->fields, PART_EVENT, event))
		return unpacker_fail(unpacker);
	if (!event->id && origin && origin->prefix)
		event->id = unpacker_id(unpacker, origin->prefix);
	return 0;
}

void unpacker_free(struct unpacker *unpacker)
{
	buf_free(&unpacker->body);
	buf_free(&unpacker->id);
	free(unpacker->origins.items);
	free(unpacker->sandboxes.items);
	free(unpacker->processes.items);
	arena_free(&unpacker->block_arena);
	arena_free(&unpacker->record_arena);
}
