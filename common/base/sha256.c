/* OpenSSL's newer interface allocates for each hash, which costs more than hashing a path does. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "common/base/sha256.h"

void sha256_begin(SHA256_CTX *state)
{
	SHA256_Init(state);
}

void sha256_add(SHA256_CTX *state, const void *data, size_t len)
{
	SHA256_Update(state, data, len);
}

void sha256_end(SHA256_CTX *state, uint8_t out[HASH_SIZE])
{
	SHA256_Final(out, state);
}

void sha256(const void *data, size_t len, uint8_t out[HASH_SIZE])
{
	SHA256_CTX state;

	sha256_begin(&state);
	sha256_add(&state, data, len);
	sha256_end(&state, out);
}
