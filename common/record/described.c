#include "common/record/described.h"

#include <inttypes.h>

#include "common/base/sha256.h"

/* About what a table needs for an entry. */
#define ENTRY_OVERHEAD 128

/* A record that a reader has met. It has the description, or says which record has. */
struct known {
	int64_t holder;
	size_t len;
	char packed[];
};

/* A copy of the record with the description of the other. */
static struct event *with_description(struct arena *arena, const struct event *event,
				      const struct event *other)
{
	static const struct process no_process;
	static const struct sandbox_info no_sandbox;
	const struct sandbox_info *place = other->sandbox ?: &no_sandbox;
	const struct process *from = other->process ?: &no_process;
	struct event *copy = arena_alloc(arena, sizeof(*copy));

	*copy = *event;
	copy->described_in = 0;
	if (event->process) {
		struct process *process = arena_alloc(arena, sizeof(*process));

		*process = *event->process;
		process->stamp = process->living_stamp = 0;
		process->invoked = from->invoked;
		process->argv = from->argv;
		process->command = from->command;
		process->cwd = from->cwd;
		process->parent = from->parent;
		process->ancestors = from->ancestors;
		copy->process = process;
	}
	if (event->sandbox) {
		struct sandbox_info *sandbox = arena_alloc(arena, sizeof(*sandbox));

		*sandbox = *event->sandbox;
		sandbox->stamp = 0;
		sandbox->workspace = place->workspace;
		sandbox->agent = place->agent;
		sandbox->started_by = place->started_by;
		copy->sandbox = sandbox;
	}
	return copy;
}

struct event *described_strip(struct arena *arena, const struct event *event)
{
	return with_description(arena, event, &(struct event){ 0 });
}

/* With the sandbox's id, so that a search for one sandbox finds all that its records refer to. */
static void description_pack(struct buf *out, struct arena *arena, const struct event *event)
{
	struct event empty = {
		.kind = KIND_EXEC,
		.process = &(struct process){ 0 },
		.sandbox =
			&(struct sandbox_info){ .id = event->sandbox ? event->sandbox->id : NULL },
	};

	event_pack(out, with_description(arena, &empty, event));
}

const struct event *described_once(struct descriptions_sent *sent, struct arena *arena,
				   const struct event *event)
{
	AUTO(buf_free) struct buf packed = { 0 };
	struct table *seqs = &sent->seqs;
	uint8_t hash[HASH_SIZE];

	if (!event->process)
		return event;

	/* A sandbox chooses its command lines, and must not make one pass for another. */
	description_pack(&packed, arena, event);
	sha256(packed.data, packed.len, hash);

	int64_t holder = (intptr_t)table_get(seqs, KEY(hash));
	bool stands_alone = event->kind == KIND_EXEC || event->finding_count || event->request;
	struct event *out;

	if (holder && !stands_alone) {
		out = described_strip(arena, event);
		out->described_in = holder;
		return out;
	}
	table_put(seqs, KEY(hash), (void *)(intptr_t)event->seq);
	if (seqs->count > DESCRIPTIONS_SENT_MAX)
		table_remove(seqs, seqs->oldest->key, seqs->oldest->key_len);
	out = with_description(arena, event, event);
	out->described_in = event->seq;
	return out;
}

void descriptions_forget(struct descriptions_sent *sent)
{
	table_free(&sent->seqs, NULL);
	*sent = (struct descriptions_sent){ 0 };
}

static const char *key_of(struct arena *arena, const struct event *event, int64_t seq)
{
	return arena_printf(arena, "%" PRId64 " %s", seq, event->host ?: "");
}

static const struct known *known_find(const struct descriptions_read *read, struct arena *arena,
				      const struct event *event, int64_t seq)
{
	const char *key = key_of(arena, event, seq);

	return table_get(&read->known, STR_KEY(key));
}

static void known_free(struct descriptions_read *read, struct known *known)
{
	if (known)
		read->bytes -= ENTRY_OVERHEAD + known->len;
	free(known);
}

static void known_add(struct descriptions_read *read, struct arena *arena,
		      const struct event *event, int64_t holder)
{
	AUTO(buf_free) struct buf packed = { 0 };
	const char *key = key_of(arena, event, event->seq);
	struct table *table = &read->known;

	if (holder == event->seq)
		description_pack(&packed, arena, event);

	struct known *known = xalloc(sizeof(*known) + packed.len);

	*known = (struct known){ .holder = holder, .len = packed.len };
	if (packed.len)
		memcpy(known->packed, packed.data, packed.len);
	read->bytes += ENTRY_OVERHEAD + known->len;
	known_free(read, table_put(table, STR_KEY(key), known));
	while (read->bytes > DESCRIPTIONS_READ_BYTES)
		known_free(read, table_remove(table, table->oldest->key, table->oldest->key_len));
}

static bool has_description(const struct event *event)
{
	const struct sandbox_info *sandbox = event->sandbox;
	const struct process *p = event->process;

	if (sandbox && (sandbox->workspace || sandbox->agent || sandbox->started_by))
		return true;
	return p && (p->invoked || p->argv.len || p->command || p->cwd || p->ancestors.len ||
		     p->parent.id || p->parent.pid || p->parent.exe || p->parent.invoked ||
		     p->parent.script || p->parent.argv.len);
}

bool described_restore(struct descriptions_read *read, struct arena *arena, struct event *event)
{
	if (!event->described_in)
		return true;
	/* What a record says itself is never replaced, or an edit could hide behind a reference. */
	if (event->described_in == event->seq || has_description(event)) {
		known_add(read, arena, event, event->seq);
		event->described_in = 0;
		return true;
	}

	const struct known *known = known_find(read, arena, event, event->described_in);
	struct event description;

	/*
	 * A sink that starts again sends a record whole that had been sent with a reference. Later
	 * ones refer to it, and the receiver may have kept only its first form.
	 */
	if (known && !known->len)
		known = known_find(read, arena, event, known->holder);
	if (!known || !known->len)
		return false;

	struct cursor in = cursor_over(arena_strndup(arena, known->packed, known->len), known->len);

	if (event_unpack(arena, &in, &description))
		return false;
	known_add(read, arena, event, known->holder);
	*event = *with_description(arena, event, &description);
	return true;
}

void described_restore_or_warn(struct descriptions_read *read, struct arena *arena,
			       struct event *event, const char *source)
{
	if (described_restore(read, arena, event) || read->told)
		return;
	read->told = true;
	log_line(
		"%s: record %s and perhaps others lack their command lines, which are in records that were not given (seq %" PRId64
		"); rules that read them cannot match, so export from an earlier time",
		source, event->id ?: "", event->described_in);
}

void descriptions_read_free(struct descriptions_read *read)
{
	table_free(&read->known, free);
	*read = (struct descriptions_read){ 0 };
}
