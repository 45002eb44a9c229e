#include "rules/engine/fingerprint.h"

#include "common/base/sha256.h"

struct fingerprint fingerprint_make(uint64_t hash, const void *text, size_t len)
{
	struct fingerprint print = { .hash = hash };
	unsigned char digest[HASH_SIZE];

	sha256(text, len, digest);
	memcpy(print.digest, digest, sizeof(print.digest));
	return print;
}

bool fingerprint_fits(const struct fingerprint *stored, const struct fingerprint *wanted)
{
	static const uint8_t unknown[FINGERPRINT_DIGEST_SIZE];

	return stored->hash == wanted->hash &&
	       (memcmp(stored->digest, wanted->digest, sizeof(unknown)) == 0 ||
		memcmp(stored->digest, unknown, sizeof(unknown)) == 0);
}

void fingerprint_save_digest(const struct fingerprint *print, struct buf *out)
{
	buf_add(out, print->digest, sizeof(print->digest));
}

struct fingerprint fingerprint_load(uint64_t hash, struct cursor *in, int version)
{
	struct fingerprint print = { .hash = hash };
	const void *digest = version > 1 ? cursor_take(in, sizeof(print.digest)) : NULL;

	if (digest)
		memcpy(print.digest, digest, sizeof(print.digest));
	return print;
}
