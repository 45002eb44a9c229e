#include "journal/digest.h"

#include <openssl/crypto.h>

#include "common/base/json.h"
#include "journal/filter.h"
#include "journal/reader.h"

#define CONTEXT "cgwarden records 2"
#define DETAIL_KEY "records"
#define TEXT_PREFIX "cgwrec2:"
#define DIGEST_SIZE (2 * 8 + DIGEST_PARTS * (3 * 8 + HASH_SIZE))

/* The signature covers the context and the digest. The text of it leaves the context out. */
struct message {
	char context[sizeof(CONTEXT)];
	uint8_t digest[DIGEST_SIZE], signature[SIGNATURE_SIZE];
};

#define SIGNED_SIZE offsetof(struct message, signature)
#define STORED_SIZE (DIGEST_SIZE + SIGNATURE_SIZE)

static size_t shared_length(const uint8_t *left, const uint8_t *right, size_t limit)
{
	const size_t word = sizeof(uint64_t);
	size_t shared = 0;

	while (shared + word <= limit && !memcmp(left + shared, right + shared, word))
		shared += word;
	while (shared < limit && left[shared] == right[shared])
		shared++;
	return shared;
}

void digester_add(struct digester *digester, int64_t seq, bool routine_read, const void *bytes,
		  size_t len)
{
	int index = routine_read ? DIGEST_READS : DIGEST_OTHERS;
	struct digest_part *part = &digester->digest.parts[index];
	uint64_t number = hash_bytes(bytes, len, 0);

	if (!digester->digest.first_seq)
		digester->digest.first_seq = seq;
	digester->digest.last_seq = seq;
	part->count++;
	part->sum += number;
	part->weighted_sum += number * (uint64_t)seq;

	/* Hashing is most of the cost, and a record begins with much that the one before had too.
	 */
	struct record_start *previous = &digester->previous[index];
	uint8_t shared = shared_length(previous->bytes, bytes, MIN(len, previous->len));

	record_hash_add(&digester->hashes[index], &shared, 1);
	record_hash_add(&digester->hashes[index], (const char *)bytes + shared, len - shared);
	previous->len = MIN(len, sizeof(previous->bytes));
	memcpy(previous->bytes, bytes, previous->len);
}

struct digest digester_finish(struct digester *digester)
{
	struct digest digest = digester->digest;

	for (int i = 0; i < DIGEST_PARTS; i++) {
		record_hash_end(&digester->hashes[i], digest.parts[i].hash);
		record_hash_free(&digester->hashes[i]);
	}
	*digester = (struct digester){ 0 };
	return digest;
}

/* One wrong record moves the sum by some amount, and the weighted sum by its seq times that. */
int64_t digest_find_difference(const struct digest *sealed, const struct digest *found)
{
	uint64_t moved = 0, weighted = 0;

	for (int i = 0; i < DIGEST_PARTS; i++) {
		moved += found->parts[i].sum - sealed->parts[i].sum;
		weighted += found->parts[i].weighted_sum - sealed->parts[i].weighted_sum;
	}
	for (int64_t seq = sealed->first_seq; moved && seq <= sealed->last_seq; seq++)
		if ((uint64_t)seq * moved == weighted)
			return seq;
	return 0;
}

static void digest_encode(const struct digest *digest, uint8_t *at)
{
	put_le(at, digest->first_seq, 8);
	put_le(at + 8, digest->last_seq, 8);
	at += 16;
	for (int i = 0; i < DIGEST_PARTS; i++) {
		put_le(at, digest->parts[i].count, 8);
		put_le(at + 8, digest->parts[i].sum, 8);
		put_le(at + 16, digest->parts[i].weighted_sum, 8);
		at = mempcpy(at + 24, digest->parts[i].hash, HASH_SIZE);
	}
}

static void digest_decode(struct cursor in, struct digest *digest)
{
	digest->first_seq = (int64_t)cursor_le(&in, 8);
	digest->last_seq = (int64_t)cursor_le(&in, 8);
	for (int i = 0; i < DIGEST_PARTS; i++) {
		digest->parts[i].count = (int64_t)cursor_le(&in, 8);
		digest->parts[i].sum = cursor_le(&in, 8);
		digest->parts[i].weighted_sum = cursor_le(&in, 8);
		memcpy(digest->parts[i].hash, cursor_take(&in, HASH_SIZE), HASH_SIZE);
	}
}

int digest_extract(struct arena *arena, struct event *event, const struct buf *keys,
		   struct digest *digest)
{
	AUTO(cJSON_Delete) cJSON *detail = NULL;
	AUTO(buf_free) struct buf rest = { 0 };
	struct message message = { .context = CONTEXT };
	size_t len = 0, key = 0;

	if (event->op == OP_SEAL && event->detail)
		json_parse(event->detail, strlen(event->detail), &detail, NULL);

	const char *hex = skip_prefix(json_get_str(detail, DETAIL_KEY) ?: "", TEXT_PREFIX);

	if (!hex ||
	    !OPENSSL_hexstr2buf_ex((uint8_t *)&message + sizeof(CONTEXT), STORED_SIZE, &len, hex,
				   0) ||
	    len != STORED_SIZE)
		return -ENOENT;
	while (key < keys->len && !key_signed((const uint8_t *)keys->data + key, &message,
					      SIGNED_SIZE, message.signature))
		key += PUBLIC_KEY_SIZE;
	if (key == keys->len)
		return -EKEYREJECTED;
	digest_decode(cursor_over(message.digest, DIGEST_SIZE), digest);
	cJSON_DeleteItemFromObjectCaseSensitive(detail, DETAIL_KEY);
	json_value(&rest, NULL, detail);
	event->detail = arena_strdup(arena, rest.data);
	return 0;
}

static void writer_add(struct digest_writer *writer, const struct event *event)
{
	const struct buf *bytes = canonical_bytes(&writer->canonical, event);

	digester_add(&writer->digester, event->seq, event_is_routine_read(event), bytes->data,
		     bytes->len);
}

/* The seq of the last seal's record from that segment on, or 0. */
static int64_t last_seal_since(const char *folder, int64_t segment)
{
	struct reader_query query = { .first_segment = segment, .kinds = 1U << KIND_HEARTBEAT };
	AUTO(reader_close) struct reader *reader = NULL;
	struct event *event;
	int64_t seq = 0;

	if (reader_open(folder, &query, &reader, NULL))
		return 0;
	for (int item; (item = reader_next(reader, &event, NULL)) > READER_END;)
		if (item == READER_EVENT && event->op == OP_SEAL)
			seq = event->seq;
	return seq;
}

/* What cannot be read is left out. Recovery reports the damage, and the digest then fails too. */
void digest_writer_resume(struct digest_writer *writer, const char *folder, int64_t last_segment)
{
	AUTO(reader_close) struct reader *reader = NULL;
	struct event *event;

	if (!last_segment)
		return;

	/* A segment's last seal has its record in the next, unless the collector died just then. */
	struct reader_query query = {
		.first_segment = last_segment - 1,
		.after_seq = last_seal_since(folder, last_segment) ?:
				     last_seal_since(folder, last_segment - 1),
	};

	if (reader_open(folder, &query, &reader, NULL))
		return;
	for (int item; (item = reader_next(reader, &event, NULL)) > READER_END;)
		if (item == READER_EVENT)
			writer_add(writer, event);
}

const struct event *digest_writer_pass(struct digest_writer *writer, const struct signing_key *key,
				       const struct event *event)
{
	writer_add(writer, event);
	if (event->op != OP_SEAL || !event->detail)
		return event;

	struct digest digest = digester_finish(&writer->digester);
	struct message message = { .context = CONTEXT };
	struct buf *detail = &writer->detail;

	digest_encode(&digest, message.digest);
	key_sign(key, &message, SIGNED_SIZE, message.signature);

	/* The detail is an object. The digest goes in before its closing brace. */
	buf_truncate(detail, 0);
	buf_add(detail, event->detail, strlen(event->detail) - 1);
	json_key(detail, DETAIL_KEY);
	buf_add_str(detail, "\"" TEXT_PREFIX);
	buf_add_hex(detail, (const uint8_t *)&message + sizeof(CONTEXT), STORED_SIZE);
	buf_add_str(detail, "\"}");
	writer->seal = *event;
	writer->seal.detail = detail->data;
	return &writer->seal;
}

void digest_writer_free(struct digest_writer *writer)
{
	digester_finish(&writer->digester);
	canonical_free(&writer->canonical);
	buf_free(&writer->detail);
}
