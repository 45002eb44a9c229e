#include "common/base/sha256.h"

#include <openssl/evp.h>
#include <pthread.h>

static EVP_MD *digest;

static void digest_fetch(void)
{
	digest = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void sha256_pair(const void *first, size_t first_len, const void *second, size_t second_len,
		 uint8_t out[HASH_SIZE])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	EVP_MD_CTX *context = EVP_MD_CTX_new();

	pthread_once(&once, digest_fetch);
	if (!context || !EVP_DigestInit_ex(context, digest, NULL) ||
	    !EVP_DigestUpdate(context, first, first_len) ||
	    !EVP_DigestUpdate(context, second, second_len) ||
	    !EVP_DigestFinal_ex(context, out, NULL))
		abort();
	EVP_MD_CTX_free(context);
}

void sha256(const void *data, size_t len, uint8_t out[HASH_SIZE])
{
	sha256_pair(data, len, "", 0, out);
}
