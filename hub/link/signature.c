#include "hub/link/signature.h"

#include "common/base/text.h"

#define SCHEME "Cgwarden-Host "

static char *signed_text(const char *path, int64_t time, const char *hash)
{
	return xprintf("cgwarden link 1\n%s\n%lld\n%s\n", path, (long long)time, hash);
}

void link_sign(const struct signing_key *key, const char *path, const void *body, size_t len,
	       struct buf *header)
{
	AUTO(buf_free) struct buf hash_text = { 0 };
	AUTO(free) char *text = NULL;
	uint8_t hash[HASH_SIZE], signature[SIGNATURE_SIZE];
	int64_t time = clock_wall_ns() / NS_PER_SEC;

	sha256(body, len, hash);
	buf_add_hex(&hash_text, hash, sizeof(hash));
	text = signed_text(path, time, hash_text.data);
	key_sign(key, text, strlen(text), signature);
	buf_add_str(header, SCHEME);
	buf_add_hex(header, key->public, PUBLIC_KEY_SIZE);
	buf_printf(header, ".%lld.%s.", (long long)time, hash_text.data);
	buf_add_hex(header, signature, sizeof(signature));
}

int link_signature_check(const char *header, const char *path, struct link_signature *out,
			 struct error *err)
{
	AUTO(free) char *parts = xstrdup(skip_prefix(header ? header : "", SCHEME));
	AUTO(free) char *text = NULL;
	char *rest = parts;
	const char *key_text = strsep(&rest, ".");
	const char *time_text = strsep(&rest, ".");
	const char *hash_text = strsep(&rest, ".");
	int64_t time, now = clock_wall_ns() / NS_PER_SEC;
	uint8_t signature[SIGNATURE_SIZE];
	struct link_signature claimed;

	/* The last part first: if that is there, so are the others. */
	if (hex_parse(rest, signature, sizeof(signature)) || int_parse(time_text, &time) ||
	    hex_parse(key_text, claimed.key, sizeof(claimed.key)) ||
	    hex_parse(hash_text, claimed.body_hash, sizeof(claimed.body_hash)))
		return error_set(err, -EACCES, "the message has no host's signature");
	text = signed_text(path, time, hash_text);
	if (!key_signed(claimed.key, text, strlen(text), signature))
		return error_set(err, -EACCES, "the message's signature is not that of its key");
	if (time < now - LINK_CLOCK_SKEW_S || time > now + LINK_CLOCK_SKEW_S)
		return error_set(err, -EACCES,
				 "the clocks of the host and the hub are over %d s apart; set them",
				 LINK_CLOCK_SKEW_S);
	*out = claimed;
	return 0;
}
