/* Seals: Ed25519 signatures of a place in the hash chain. */
#pragma once

#include "journal/block.h"

#define SEAL_SIZE 145
#define SEAL_TEXT_PREFIX "cgwseal1:"
#define SEAL_LATE 1 /* a flag: signed by a later collector than wrote the records */

struct seal {
	uint8_t journal[JOURNAL_ID_SIZE];
	int64_t segment, seq, time;
	int64_t oldest; /* segments before this one were removed by retention */
	uint8_t flags;
	uint8_t chain[HASH_SIZE];
	uint8_t signature[SIGNATURE_SIZE];
};

void seal_sign(struct seal *seal, const struct signing_key *key);
bool seal_signed_by(const struct seal *seal, const uint8_t key[PUBLIC_KEY_SIZE]);

/* Fills in the chain value, signs, and appends the block. Without a key the signature is zeroes. */
void seal_chain(struct seal *seal, const struct signing_key *key, struct chain *chain,
		struct buf *out);
int seal_parse(struct cursor in, struct seal *seal);

void seal_to_text(struct buf *out, const struct seal *seal);
/* Finds the next seal anywhere in the text and moves past it; -EBADMSG for a broken one. */
int seal_find(struct cursor *text, struct seal *seal);
