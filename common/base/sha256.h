/* SHA-256, for any thread. OpenSSL's own SHA256() looks the algorithm up again at every call. */
#pragma once

#include "common/base/util.h"

#define HASH_SIZE 32

void sha256(const void *data, size_t len, uint8_t out[HASH_SIZE]);
/* Of two texts, one after the other. */
void sha256_pair(const void *first, size_t first_len, const void *second, size_t second_len,
		 uint8_t out[HASH_SIZE]);
