#include "common/protocol/jwt.h"

#include <cjose/cjose.h>

#include "common/base/text.h"

/* The issuer's clock may be this far ahead of ours. An expiry gets no such grace. */
#define CLOCK_SKEW_S 60
#define LATEST_S (INT64_MAX / NS_PER_SEC)

DEFINE_AUTO(cjose_jws_t *, cjose_jws_release)
DEFINE_AUTO(cjose_jwk_t *, cjose_jwk_release)

static const char *const algorithms[] = { "RS256", "RS384", "RS512", "PS256", "PS384",
					  "PS512", "ES256", "ES384", "ES512", NULL };

/* NULL for a member of a key set that is not a public key for signatures. */
static cjose_jwk_t *key_import(const cJSON *key)
{
	const char *type = json_get_str(key, "kty"), *use = json_get_str(key, "use");
	AUTO(buf_free) struct buf text = { 0 };

	if (!(streq(type, "RSA") || streq(type, "EC")) || (use && !streq(use, "sig")))
		return NULL;
	json_value(&text, NULL, key);
	return cjose_jwk_import(text.data, text.len, NULL);
}

int jwks_check(const char *jwks, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *set = NULL;
	const cJSON *member;

	if (json_parse(jwks, strlen(jwks), &set, err))
		return -EINVAL;
	cJSON_ArrayForEach(member, json_get(set, "keys")) {
		AUTO(cjose_jwk_release) cjose_jwk_t *key = key_import(member);

		if (key)
			return 0;
	}
	return error_set(err, -EINVAL,
			 "expected a key set, {\"keys\": [...]}, with an RSA or EC signing key");
}

static int signature_check(cjose_jws_t *jws, const struct jwt_issuer *issuer, struct error *err)
{
	cjose_header_t *header = cjose_jws_get_protected(jws);
	const char *algorithm = cjose_header_get(header, "alg", NULL);
	const char *key_id = cjose_header_get(header, "kid", NULL);
	AUTO(free) char *extensions = cjose_header_get_raw(header, "crit", NULL);
	AUTO(cJSON_Delete) cJSON *set = NULL;
	const cJSON *member;
	bool has_key = false;

	if (!algorithm || word_index(algorithm, algorithms) < 0)
		return error_set(err, -EACCES,
				 "the token's algorithm is \"%s\"; it must be one of RS, PS or ES",
				 algorithm ? algorithm : "");
	if (extensions)
		return error_set(err, -EACCES, "the token needs extensions (\"crit\")");
	json_parse(issuer->jwks, strlen(issuer->jwks), &set, NULL);
	cJSON_ArrayForEach(member, json_get(set, "keys")) {
		const char *member_id = json_get_str(member, "kid");
		AUTO(cjose_jwk_release) cjose_jwk_t *key = NULL;

		if (key_id && member_id && !streq(key_id, member_id))
			continue;
		key = key_import(member);
		if (key && cjose_jws_verify(jws, key, NULL))
			return 0;
		has_key |= key != NULL;
	}
	if (!has_key)
		return error_set(err, -ENOKEY, "the key set of %s lacks the token's key \"%s\"",
				 issuer->issuer, key_id ? key_id : "");
	return error_set(err, -EACCES, "the token's signature is not that of %s", issuer->issuer);
}

static bool is_for_audience(const cJSON *claims, const char *audience)
{
	const cJSON *listed = json_get(claims, "aud"), *item;

	if (!cJSON_IsArray(listed))
		return streq(cJSON_GetStringValue(listed), audience);
	cJSON_ArrayForEach(item, listed)
		if (streq(cJSON_GetStringValue(item), audience))
			return true;
	return false;
}

int64_t jwt_expires(const cJSON *claims)
{
	int64_t seconds = json_get_int(claims, "exp", 0);

	return MIN(MAX(seconds, 0), LATEST_S) * NS_PER_SEC;
}

static int claims_check(const cJSON *claims, struct error *err)
{
	const char *subject = json_get_str(claims, "sub");
	int64_t now = clock_wall_ns(), expires = jwt_expires(claims);
	char when[TIME_TEXT_SIZE];

	if (!subject || !*subject)
		return error_set(err, -EACCES, "the token has no subject (\"sub\")");
	if (!expires)
		return error_set(err, -EACCES, "the token has no expiry (\"exp\")");
	time_format(when, expires);
	if (expires <= now)
		return error_set(err, -EKEYEXPIRED, "the token expired at %.19sZ", when);
	if (json_get_int(claims, "nbf", 0) > now / NS_PER_SEC + CLOCK_SKEW_S)
		return error_set(err, -EACCES, "the token is not valid yet; compare the clocks");
	return 0;
}

int jwt_verify(const char *token, const struct jwt_issuer *issuers, size_t count, cJSON **claims,
	       struct error *err)
{
	AUTO(cjose_jws_release) cjose_jws_t *jws = NULL;
	AUTO(cJSON_Delete) cJSON *claimed = NULL;
	const struct jwt_issuer *issuer = NULL;
	uint8_t *payload = NULL;
	size_t len = strlen(token);
	const char *name;
	int ret;

	if (len > JWT_MAX)
		return error_set(err, -EACCES, "the token is over %d bytes", JWT_MAX);
	jws = cjose_jws_import(token, len, NULL);
	if (!jws || !cjose_jws_get_plaintext(jws, &payload, &len, NULL) ||
	    json_parse((const char *)payload, len, &claimed, NULL))
		return error_set(err, -EACCES, "the token is not a signed JWT");

	/* Until the signature is checked, the claims only say which keys to try. */
	name = json_get_str(claimed, "iss");
	for (size_t i = 0; i < count; i++)
		if (streq(issuers[i].issuer, name) &&
		    (!issuer || is_for_audience(claimed, issuers[i].audience)))
			issuer = &issuers[i];
	if (!issuer)
		return error_set(err, -EACCES, "the token's issuer \"%s\" is not configured",
				 name ? name : "");
	ret = signature_check(jws, issuer, err);
	if (ret)
		return ret;
	if (!is_for_audience(claimed, issuer->audience))
		return error_set(err, -EACCES, "the token is not for the audience \"%s\"",
				 issuer->audience);
	ret = claims_check(claimed, err);
	if (!ret)
		*claims = MOVE(claimed);
	return ret;
}

void base64url_add(struct buf *out, const void *data, size_t len)
{
	AUTO(free) char *text = NULL;
	size_t text_len = 0;

	if (!cjose_base64url_encode(data, len, &text, &text_len, NULL))
		abort();
	buf_add(out, text, text_len);
}
