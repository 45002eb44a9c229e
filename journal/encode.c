#include "common/field.h"
#include "journal/records.h"

#define FULL_BYTES (256 << 10)
#define FULL_RECORDS 4096
#define OVERFULL_BYTES (8 << 20)

static uint64_t zigzag(uint64_t difference)
{
	return (difference << 1) ^ -(difference >> 63);
}

static bool is_intervention(const struct event *event)
{
	if (event->action >= ACTION_THROTTLE)
		return event->enforced != FLAG_FALSE;
	return event->op == OP_SUSPEND || event->op == OP_KILL || event->op == OP_REQUEST ||
	       event->op == OP_REJECT || event->state > STATE_RUNNING;
}

static void define(struct encoder *encoder, enum definition_type type)
{
	buf_add_char(&encoder->definitions, (char)type);
	buf_add_blob(&encoder->definitions, encoder->scratch.data, encoder->scratch.len);
}

/* The length of PREFIX if the id is "PREFIX-SEQ", else 0. */
static size_t id_prefix_length(const char *id, int64_t seq)
{
	size_t at = id ? strlen(id) : 0;

	if (seq <= 0)
		return 0;
	for (; seq; seq /= 10)
		if (!at || id[--at] != '0' + seq % 10)
			return 0;
	return at > 1 && id[at - 1] == '-' ? at - 1 : 0;
}

static size_t origin_number(struct encoder *encoder, const struct event *event, size_t prefix_len)
{
	if (encoder->origins && prefix_len == encoder->prefix_len &&
	    (!prefix_len || memcmp(event->id, encoder->prefix, prefix_len) == 0) &&
	    streq(event->host, encoder->host))
		return encoder->origins;

	char *host = xstrdup(event->host);

	free(encoder->host);
	free(encoder->prefix);
	encoder->host = host;
	encoder->prefix = prefix_len ? xstrndup(event->id, prefix_len) : NULL;
	encoder->prefix_len = prefix_len;
	buf_truncate(&encoder->scratch, 0);
	string_add(&encoder->scratch, encoder->host);
	string_add(&encoder->scratch, encoder->prefix);
	define(encoder, DEFINE_ORIGIN);
	return ++encoder->origins;
}

static size_t part_number(struct encoder *encoder, enum part part, const void *base, uint64_t stamp)
{
	bool sandbox = part == PART_SANDBOX;
	struct dictionary *dictionary = sandbox ? &encoder->sandboxes : &encoder->processes;
	struct buf *packed = &encoder->scratch;
	size_t slot = stamp % STAMP_SLOTS;

	if (stamp && dictionary->recent[slot].stamp == stamp)
		return dictionary->recent[slot].number;

	buf_truncate(packed, 0);
	part_pack(packed, part, base);
	size_t *number = table_get(&dictionary->numbers, packed->data, packed->len);

	if (!number) {
		number = arena_alloc(&encoder->arena, sizeof(*number));
		*number = dictionary->numbers.count + 1;
		table_put(&dictionary->numbers, packed->data, packed->len, number);
		define(encoder, sandbox ? DEFINE_SANDBOX : DEFINE_PROCESS);
	}
	dictionary->recent[slot].stamp = stamp;
	dictionary->recent[slot].number = *number;
	return *number;
}

static void summarise(struct encoder *encoder, const struct event *event, size_t sandbox)
{
	struct summary *summary = &encoder->summary;
	struct tally tally = { 1, event->finding_count > 0, is_intervention(event) };

	if (!summary->tally.records) {
		summary->first_seq = event->seq;
		summary->earliest = summary->latest = event->time;
	}
	summary->last_seq = event->seq;
	summary->earliest = MIN(summary->earliest, event->time);
	summary->latest = MAX(summary->latest, event->time);
	summary->kinds |= 1ULL << event->kind;
	tally_add(&summary->tally, &tally);

	if (sandbox > encoder->tally_count)
		*ARRAY_PUSH(encoder->tallies, encoder->tally_count) = (struct sandbox_summary){
			.id = arena_strdup(&encoder->arena, event->sandbox->id),
			.name = arena_strdup(&encoder->arena, event->sandbox->name),
		};
	if (sandbox)
		tally_add(&encoder->tallies[sandbox - 1].tally, &tally);
}

void encoder_add(struct encoder *encoder, const struct event *event)
{
	size_t prefix_len = id_prefix_length(event->id, event->seq);
	size_t sandbox = 0;
	size_t process = 0;
	struct event rest = *event;

	if (event->sandbox)
		sandbox = part_number(encoder, PART_SANDBOX, event->sandbox, event->sandbox->stamp);
	if (event->process)
		process = part_number(encoder, PART_PROCESS, event->process, event->process->stamp);
	buf_add_varint(&encoder->rows, origin_number(encoder, event, prefix_len));
	buf_add_varint(&encoder->rows, sandbox);
	buf_add_varint(&encoder->rows, process);
	buf_add_varint(&encoder->rows, zigzag((uint64_t)event->seq - encoder->summary.last_seq));
	buf_add_varint(&encoder->times, zigzag((uint64_t)event->time - encoder->time));
	encoder->time = event->time;

	rest.id = prefix_len ? NULL : event->id;
	rest.seq = rest.time = 0;
	rest.host = NULL;
	rest.sandbox = NULL;
	rest.process = NULL;
	buf_truncate(&encoder->scratch, 0);
	part_pack(&encoder->scratch, PART_EVENT, &rest);
	buf_add_blob(&encoder->rows, encoder->scratch.data, encoder->scratch.len);
	summarise(encoder, event, sandbox);
}

bool encoder_full(const struct encoder *encoder)
{
	return encoder->summary.tally.records >= FULL_RECORDS ||
	       encoder->rows.len + encoder->definitions.len >= FULL_BYTES;
}

bool encoder_overfull(const struct encoder *encoder)
{
	return encoder->summary.tally.records >= BLOCK_MAX_RECORDS ||
	       encoder->rows.len + encoder->definitions.len >= OVERFULL_BYTES;
}

static void tally_write(struct buf *out, const struct tally *tally)
{
	buf_add_varint(out, tally->records);
	buf_add_varint(out, tally->findings);
	buf_add_varint(out, tally->interventions);
}

static void summary_write(struct buf *out, const struct encoder *encoder, struct journal_mark mark)
{
	const struct summary *summary = &encoder->summary;

	buf_add_varint(out, summary->first_seq);
	buf_add_varint(out, (uint64_t)summary->last_seq - summary->first_seq);
	buf_add_varint(out, summary->earliest);
	buf_add_varint(out, (uint64_t)summary->latest - summary->earliest);
	buf_add_varint(out, summary->kinds);
	buf_add_varint(out, mark.ring);
	buf_add_varint(out, mark.position);
	tally_write(out, &summary->tally);
	buf_add_varint(out, encoder->tally_count);
	for (size_t i = 0; i < encoder->tally_count; i++) {
		string_add(out, encoder->tallies[i].id);
		string_add(out, encoder->tallies[i].name);
		tally_write(out, &encoder->tallies[i].tally);
	}
}

static void dictionary_clear(struct dictionary *dictionary)
{
	table_free(&dictionary->numbers, NULL);
	memset(dictionary, 0, sizeof(*dictionary));
}

/* Empties a buffer, and gives back the room that only a rare record such as a policy needs. */
static void buffer_clear(struct buf *buf)
{
	if (buf->cap > (size_t)2 * FULL_BYTES)
		buf_free(buf);
	buf_truncate(buf, 0);
}

static void encoder_clear(struct encoder *encoder)
{
	encoder->summary = (struct summary){ 0 };
	buffer_clear(&encoder->definitions);
	buffer_clear(&encoder->times);
	buffer_clear(&encoder->rows);
	buffer_clear(&encoder->scratch);
	dictionary_clear(&encoder->sandboxes);
	dictionary_clear(&encoder->processes);
	free(MOVE(encoder->tallies));
	arena_reset(&encoder->arena);
	encoder->tally_count = encoder->origins = 0;
	encoder->time = 0;
}

void encoder_finish(struct encoder *encoder, struct journal_mark mark, struct chain *chain,
		    struct buf *out)
{
	AUTO(buf_free) struct buf summary = { 0 };
	struct buf *body = &encoder->scratch;

	if (!encoder->summary.tally.records)
		return;
	summary_write(&summary, encoder, mark);
	buf_truncate(body, 0);
	buf_add_blob(body, encoder->definitions.data, encoder->definitions.len);
	buf_add_blob(body, encoder->times.data, encoder->times.len);
	buf_add_blob(body, encoder->rows.data, encoder->rows.len);
	chain_add(chain, out, BLOCK_RECORDS, &summary, body->data, body->len);
	encoder_clear(encoder);
}

void encoder_free(struct encoder *encoder)
{
	encoder_clear(encoder);
	buf_free(&encoder->definitions);
	buf_free(&encoder->times);
	buf_free(&encoder->rows);
	buf_free(&encoder->scratch);
	arena_free(&encoder->arena);
	free(encoder->host);
	free(encoder->prefix);
}
