/* SHA-256, for any thread. */
#pragma once

#include <openssl/sha.h>

#include "common/base/util.h"

#define HASH_SIZE 32

void sha256(const void *data, size_t len, uint8_t out[HASH_SIZE]);

/* The same for a text that comes in pieces. The state owns no memory. */
void sha256_begin(SHA256_CTX *state);
void sha256_add(SHA256_CTX *state, const void *data, size_t len);
void sha256_end(SHA256_CTX *state, uint8_t out[HASH_SIZE]);
