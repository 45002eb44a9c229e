/* Ed25519 keys and signatures: of the journal's seals, of hosts, and of a fleet's policies. */
#pragma once

#include "common/base/buf.h"

#define PUBLIC_KEY_SIZE 32
#define SIGNATURE_SIZE 64
#define FINGERPRINT_SIZE 33

/* Several threads may sign with one key. */
struct signing_key {
	struct evp_pkey_st *secret;
	uint8_t public[PUBLIC_KEY_SIZE];
};

/* Key files are PEM. -ENOENT if there is none. */
int signing_key_load(const char *path, struct signing_key *key, struct error *err);
int signing_key_create(const char *path, struct signing_key *key, struct error *err);
void signing_key_free(struct signing_key *key);
/* From a file with a public key, which may also be in hexadecimal, or with a private one. */
int public_key_load(const char *path, uint8_t key[PUBLIC_KEY_SIZE], struct error *err);
int public_key_save(const char *path, const struct signing_key *key, struct error *err);
/* The first half of the key's SHA-256, in hexadecimal. */
void key_fingerprint(const uint8_t key[PUBLIC_KEY_SIZE], char out[FINGERPRINT_SIZE]);

/* A message must begin with a text that says what it is, so that none can pass for another. */
void key_sign(const struct signing_key *key, const void *message, size_t len,
	      uint8_t signature[SIGNATURE_SIZE]);
bool key_signed(const uint8_t key[PUBLIC_KEY_SIZE], const void *message, size_t len,
		const uint8_t signature[SIGNATURE_SIZE]);

/* Reads a key or a signature as buf_add_hex() wrote it: exactly size bytes. text may be NULL. */
int hex_parse(const char *text, void *bytes, size_t size);
