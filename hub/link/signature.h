/*
 * How a host proves to the hub that a message is its own: the Authorization header of
 * docs/hub-protocol.md. It has the body's hash, so the hub knows the host before it reads a body.
 */
#pragma once

#include "common/base/sha256.h"
#include "common/base/signing.h"

#define LINK_CLOCK_SKEW_S 300

struct link_signature {
	uint8_t key[PUBLIC_KEY_SIZE];
	uint8_t body_hash[HASH_SIZE];
};

/* Appends the header's value. path starts with "/link/". */
void link_sign(const struct signing_key *key, const char *path, const void *body, size_t len,
	       struct buf *header);
/*
 * -EACCES unless the key in the header signed it just now. The caller must still find out whether
 * that key is a host's, and compare body_hash with the body. header may be NULL.
 */
int link_signature_check(const char *header, const char *path, struct link_signature *out,
			 struct error *err);
