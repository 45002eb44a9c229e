#include "journal/seal.h"

#include <openssl/crypto.h>

#define CONTEXT "cgwarden seal 1"
#define SIGNED_SIZE (SEAL_SIZE - SIGNATURE_SIZE)

static void seal_encode(const struct seal *seal, uint8_t out[SEAL_SIZE])
{
	const int64_t numbers[] = { seal->segment, seal->seq, seal->time, seal->oldest };
	uint8_t *at = mempcpy(out, seal->journal, JOURNAL_ID_SIZE);

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++, at += 8)
		put_le(at, numbers[i], 8);
	*at++ = seal->flags;
	at = mempcpy(at, seal->chain, HASH_SIZE);
	memcpy(at, seal->signature, SIGNATURE_SIZE);
}

int seal_parse(struct cursor in, struct seal *seal)
{
	if (cursor_left(&in) < SEAL_SIZE)
		return -EBADMSG;
	memcpy(seal->journal, cursor_take(&in, JOURNAL_ID_SIZE), JOURNAL_ID_SIZE);
	seal->segment = (int64_t)cursor_le(&in, 8);
	seal->seq = (int64_t)cursor_le(&in, 8);
	seal->time = (int64_t)cursor_le(&in, 8);
	seal->oldest = (int64_t)cursor_le(&in, 8);
	seal->flags = cursor_le(&in, 1);
	memcpy(seal->chain, cursor_take(&in, HASH_SIZE), HASH_SIZE);
	memcpy(seal->signature, cursor_take(&in, SIGNATURE_SIZE), SIGNATURE_SIZE);
	return 0;
}

struct message {
	uint8_t bytes[sizeof(CONTEXT) + SEAL_SIZE];
	size_t len;
};

static struct message seal_message(const struct seal *seal)
{
	struct message message = { CONTEXT, sizeof(CONTEXT) + SIGNED_SIZE };

	seal_encode(seal, message.bytes + sizeof(CONTEXT));
	return message;
}

void seal_sign(struct seal *seal, const struct signing_key *key)
{
	struct message message = seal_message(seal);

	key_sign(key, message.bytes, message.len, seal->signature);
}

bool seal_signed_by(const struct seal *seal, const uint8_t key[PUBLIC_KEY_SIZE])
{
	struct message message = seal_message(seal);

	return key_signed(key, message.bytes, message.len, seal->signature);
}

void seal_chain(struct seal *seal, const struct signing_key *key, struct chain *chain,
		struct buf *out)
{
	uint8_t bytes[SEAL_SIZE];

	memcpy(seal->chain, chain->value, HASH_SIZE);
	if (key)
		seal_sign(seal, key);
	seal_encode(seal, bytes);
	chain_add(chain, out, BLOCK_SEAL, &(struct buf){ .data = (char *)bytes, .len = SEAL_SIZE },
		  NULL, 0);
}

void seal_to_text(struct buf *out, const struct seal *seal)
{
	uint8_t bytes[SEAL_SIZE];

	seal_encode(seal, bytes);
	buf_add_str(out, SEAL_TEXT_PREFIX);
	buf_add_hex(out, bytes, sizeof(bytes));
}

int seal_find(struct cursor *text, struct seal *seal)
{
	size_t prefix_len = strlen(SEAL_TEXT_PREFIX);
	size_t left = cursor_left(text);
	const uint8_t *hit = left ? memmem(text->at, left, SEAL_TEXT_PREFIX, prefix_len) : NULL;
	uint8_t bytes[SEAL_SIZE] = { 0 };

	if (!hit)
		return -ENOENT;
	text->at = hit + prefix_len;
	for (size_t i = 0; i < 2 * sizeof(bytes); i++, text->at++) {
		int digit = cursor_left(text) ? OPENSSL_hexchar2int(*text->at) : -1;

		if (digit < 0)
			return -EBADMSG;
		bytes[i / 2] = bytes[i / 2] << 4 | digit;
	}
	return seal_parse(cursor_over(bytes, sizeof(bytes)), seal);
}
