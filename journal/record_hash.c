#include "journal/record_hash.h"

#include <openssl/evp.h>

/* These calls fail only without memory, or with an OpenSSL that lacks the algorithm. */
static void must(bool worked)
{
	if (!worked) {
		log_line("OpenSSL failed: out of memory, or no BLAKE2b");
		abort();
	}
}

static EVP_MD_CTX *context_of(struct record_hash *hash)
{
	if (!hash->context) {
		hash->context = EVP_MD_CTX_new();
		must(hash->context && EVP_DigestInit_ex2(hash->context, EVP_blake2b512(), NULL));
	}
	return hash->context;
}

void record_hash_add(struct record_hash *hash, const void *data, size_t len)
{
	must(EVP_DigestUpdate(context_of(hash), data, len));
}

void record_hash_end(struct record_hash *hash, uint8_t out[HASH_SIZE])
{
	uint8_t whole[EVP_MAX_MD_SIZE];

	must(EVP_DigestFinal_ex(context_of(hash), whole, NULL) &&
	     EVP_DigestInit_ex2(hash->context, NULL, NULL));
	memcpy(out, whole, HASH_SIZE);
}

void record_hash_free(struct record_hash *hash)
{
	EVP_MD_CTX_free(MOVE(hash->context));
}
