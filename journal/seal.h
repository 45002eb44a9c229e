/* Seals: Ed25519 signatures of a place in the hash chain, and the keys that make them. */
#pragma once

#include "journal/block.h"

#define SEAL_SIZE 145
#define SIGNATURE_SIZE 64
#define SEAL_TEXT_PREFIX "cgwseal1:"
#define SEAL_LATE 1 /* a flag: signed by a later collector than wrote the records */
#define FINGERPRINT_SIZE 33

struct seal {
	uint8_t journal[JOURNAL_ID_SIZE];
	int64_t segment, seq, time;
	int64_t oldest; /* segments before this one were removed by retention */
	uint8_t flags;
	uint8_t chain[HASH_SIZE];
	uint8_t signature[SIGNATURE_SIZE];
};

/* Several threads may sign with one key. */
struct signing_key {
	struct evp_pkey_st *secret;
	uint8_t public[PUBLIC_KEY_SIZE];
};

/* Key files are PEM. -ENOENT if there is none. */
int signing_key_load(const char *path, struct signing_key *key, struct error *err);
int signing_key_create(const char *path, struct signing_key *key, struct error *err);
void signing_key_free(struct signing_key *key);
/* From a file with a public key, or with a private one. */
int public_key_load(const char *path, uint8_t key[PUBLIC_KEY_SIZE], struct error *err);
int public_key_save(const char *path, const struct signing_key *key, struct error *err);
/* The first half of the key's SHA-256, in hexadecimal. */
void key_fingerprint(const uint8_t key[PUBLIC_KEY_SIZE], char out[FINGERPRINT_SIZE]);

/* A message must begin with a text that says what it is, so that none can pass for another. */
void key_sign(const struct signing_key *key, const void *message, size_t len,
	      uint8_t signature[SIGNATURE_SIZE]);
bool key_signed(const uint8_t key[PUBLIC_KEY_SIZE], const void *message, size_t len,
		const uint8_t signature[SIGNATURE_SIZE]);

void seal_sign(struct seal *seal, const struct signing_key *key);
bool seal_signed_by(const struct seal *seal, const uint8_t key[PUBLIC_KEY_SIZE]);

/* Fills in the chain value, signs, and appends the block. Without a key the signature is zeroes. */
void seal_chain(struct seal *seal, const struct signing_key *key, struct chain *chain,
		struct buf *out);
int seal_parse(struct cursor in, struct seal *seal);

void seal_to_text(struct buf *out, const struct seal *seal);
/* Finds the next seal anywhere in the text and moves past it; -EBADMSG for a broken one. */
int seal_find(struct cursor *text, struct seal *seal);
