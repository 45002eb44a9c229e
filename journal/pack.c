#include "common/record/field.h"
#include "common/record/sandbox_name.h"
#include "journal/records.h"

#define FULL_BYTES (256 << 10)
#define FULL_RECORDS 4096
#define OVERFULL_BYTES (8 << 20)
/* As masks. A row has seq, time, host, sandbox and process apart from its other fields. */
#define TAG_OF_ID (1 << 1)
#define TAGS_IN_COLUMNS (1 << 2 | 1 << 3 | 1 << 4 | 1 << 7 | 1 << 8)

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

static void define(struct packer *packer, enum definition_type type)
{
	buf_add_char(&packer->definitions, (char)type);
	buf_add_blob(&packer->definitions, packer->scratch.data, packer->scratch.len);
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

static size_t origin_number(struct packer *packer, const struct event *event, size_t prefix_len)
{
	if (packer->origins && prefix_len == packer->prefix_len &&
	    (!prefix_len || memcmp(event->id, packer->prefix, prefix_len) == 0) &&
	    streq(event->host, packer->host))
		return packer->origins;

	char *host = xstrdup(event->host);

	free(packer->host);
	free(packer->prefix);
	packer->host = host;
	packer->prefix = prefix_len ? xstrndup(event->id, prefix_len) : NULL;
	packer->prefix_len = prefix_len;
	buf_truncate(&packer->scratch, 0);
	string_add(&packer->scratch, packer->host);
	string_add(&packer->scratch, packer->prefix);
	define(packer, DEFINE_ORIGIN);
	return ++packer->origins;
}

static size_t part_number(struct packer *packer, enum part part, const void *base, uint64_t stamp)
{
	bool sandbox = part == PART_SANDBOX;
	struct dictionary *dictionary = sandbox ? &packer->sandboxes : &packer->processes;
	struct buf *packed = &packer->scratch;
	size_t slot = stamp % STAMP_SLOTS;

	if (stamp && dictionary->recent[slot].stamp == stamp)
		return dictionary->recent[slot].number;

	buf_truncate(packed, 0);
	part_pack(packed, part, base);

	/* No later record has a process that has ended, so that one is not looked up or kept. */
	bool has_ended = !sandbox && stamp && ((const struct process *)base)->living_stamp;
	size_t *known =
		has_ended ? NULL : table_get(&dictionary->numbers, packed->data, packed->len);
	size_t number = known ? *known : ++dictionary->count;

	if (!known)
		define(packer, sandbox ? DEFINE_SANDBOX : DEFINE_PROCESS);
	if (!known && !has_ended) {
		known = arena_alloc(&packer->arena, sizeof(*known));
		*known = number;
		table_put(&dictionary->numbers, packed->data, packed->len, known);
	}
	dictionary->recent[slot].stamp = stamp;
	dictionary->recent[slot].number = number;
	return number;
}

static void summarise(struct packer *packer, const struct event *event, size_t sandbox)
{
	struct summary *summary = &packer->summary;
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

	if (sandbox > packer->tally_count)
		*ARRAY_PUSH(packer->tallies, packer->tally_count) = (struct sandbox_summary){
			.id = arena_strdup(&packer->arena, event->sandbox->id),
			.name = arena_strdup(&packer->arena, event->sandbox->name),
			.container =
				container_short_id(&packer->arena, event->sandbox->container.id),
		};
	if (sandbox)
		tally_add(&packer->tallies[sandbox - 1].tally, &tally);
}

void packer_add(struct packer *packer, const struct event *event)
{
	size_t prefix_len = id_prefix_length(event->id, event->seq);
	size_t sandbox = 0;
	size_t process = 0;

	if (event->sandbox)
		sandbox = part_number(packer, PART_SANDBOX, event->sandbox, event->sandbox->stamp);
	if (event->process)
		process = part_number(packer, PART_PROCESS, event->process, event->process->stamp);
	buf_add_varint(&packer->rows, origin_number(packer, event, prefix_len));
	buf_add_varint(&packer->rows, sandbox);
	buf_add_varint(&packer->rows, process);
	buf_add_varint(&packer->rows, zigzag((uint64_t)event->seq - packer->summary.last_seq));
	buf_add_varint(&packer->times, zigzag((uint64_t)event->time - packer->time));
	packer->time = event->time;

	buf_truncate(&packer->scratch, 0);
	part_pack_except(&packer->scratch, PART_EVENT, event,
			 TAGS_IN_COLUMNS | (prefix_len ? TAG_OF_ID : 0));
	buf_add_blob(&packer->rows, packer->scratch.data, packer->scratch.len);
	summarise(packer, event, sandbox);
}

bool packer_full(const struct packer *packer)
{
	return packer->summary.tally.records >= FULL_RECORDS ||
	       packer->rows.len + packer->definitions.len >= FULL_BYTES;
}

bool packer_overfull(const struct packer *packer)
{
	return packer->summary.tally.records >= BLOCK_MAX_RECORDS ||
	       packer->rows.len + packer->definitions.len >= OVERFULL_BYTES;
}

static void tally_write(struct buf *out, const struct tally *tally)
{
	buf_add_varint(out, tally->records);
	buf_add_varint(out, tally->findings);
	buf_add_varint(out, tally->interventions);
}

static void summary_write(struct buf *out, const struct packer *packer, struct journal_mark mark)
{
	const struct summary *summary = &packer->summary;
	bool any_container = false;

	buf_add_varint(out, summary->first_seq);
	buf_add_varint(out, (uint64_t)summary->last_seq - summary->first_seq);
	buf_add_varint(out, summary->earliest);
	buf_add_varint(out, (uint64_t)summary->latest - summary->earliest);
	buf_add_varint(out, summary->kinds);
	buf_add_varint(out, mark.ring);
	buf_add_varint(out, mark.position);
	tally_write(out, &summary->tally);
	buf_add_varint(out, packer->tally_count);
	for (size_t i = 0; i < packer->tally_count; i++) {
		string_add(out, packer->tallies[i].id);
		string_add(out, packer->tallies[i].name);
		tally_write(out, &packer->tallies[i].tally);
		any_container |= packer->tallies[i].container != NULL;
	}
	/* These come last, where a reader that does not know them ignores them. */
	for (size_t i = 0; any_container && i < packer->tally_count; i++)
		string_add(out, packer->tallies[i].container);
}

static void dictionary_clear(struct dictionary *dictionary)
{
	table_free(&dictionary->numbers, NULL);
	memset(dictionary, 0, sizeof(*dictionary));
}

/* Empties a buffer, and gives back the room that only a rare record such as a policy needs. */
static void buffer_clear(struct buf *buf)
{
	if (buf->len > (size_t)FULL_BYTES * 3 / 2)
		buf_free(buf);
	buf_truncate(buf, 0);
}

static void packer_clear(struct packer *packer)
{
	packer->summary = (struct summary){ 0 };
	buffer_clear(&packer->definitions);
	buffer_clear(&packer->times);
	buffer_clear(&packer->rows);
	buffer_clear(&packer->scratch);
	dictionary_clear(&packer->sandboxes);
	dictionary_clear(&packer->processes);
	free(MOVE(packer->tallies));
	arena_reset(&packer->arena);
	packer->tally_count = packer->origins = 0;
	packer->time = 0;
}

void packer_finish(struct packer *packer, struct journal_mark mark, struct chain *chain,
		   struct buf *out)
{
	AUTO(buf_free) struct buf summary = { 0 };
	struct buf *body = &packer->scratch;

	if (!packer->summary.tally.records)
		return;
	summary_write(&summary, packer, mark);
	buf_truncate(body, 0);
	buf_add_blob(body, packer->definitions.data, packer->definitions.len);
	buf_add_blob(body, packer->times.data, packer->times.len);
	buf_add_blob(body, packer->rows.data, packer->rows.len);
	chain_add(chain, out, BLOCK_RECORDS, &summary, body->data, body->len);
	packer_clear(packer);
}

void packer_free(struct packer *packer)
{
	packer_clear(packer);
	buf_free(&packer->definitions);
	buf_free(&packer->times);
	buf_free(&packer->rows);
	buf_free(&packer->scratch);
	arena_free(&packer->arena);
	free(packer->host);
	free(packer->prefix);
}
