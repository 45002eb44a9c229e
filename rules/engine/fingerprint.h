/*
 * Stands for a text that a sandbox chose, where keeping the text would cost too much. The quick
 * hash finds an entry, but a sandbox can make it collide, so the digest decides.
 *
 * A checkpoint of version 1 has only hashes. Their digest is zero, which fits any text with that
 * hash: so a journal of that release replays as it was decided.
 */
#pragma once

#include "common/base/buf.h"

#define FINGERPRINT_DIGEST_SIZE 16

struct fingerprint {
	uint64_t hash;
	uint8_t digest[FINGERPRINT_DIGEST_SIZE]; /* the start of the text's SHA-256 */
};

struct fingerprint fingerprint_make(uint64_t hash, const void *text, size_t len);
/* Whether the stored one stands for the text that the wanted one was made of. */
bool fingerprint_fits(const struct fingerprint *stored, const struct fingerprint *wanted);

/* The caller saves the hash, in its own way. */
void fingerprint_save_digest(const struct fingerprint *print, struct buf *out);
struct fingerprint fingerprint_load(uint64_t hash, struct cursor *in, int version);
