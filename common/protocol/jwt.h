/*
 * Checks JSON Web Tokens: the identity that an agent presents, and the ID token of a person who
 * signs in to the hub. Only signatures by a public key count: RS, PS and ES, with 256, 384 or 512.
 */
#pragma once

#include "common/base/json.h"

#define JWT_MAX (16 << 10)
#define JWKS_MAX (1 << 20)

struct jwt_issuer {
	const char *issuer; /* compared with "iss" byte for byte */
	const char *audience; /* must be "aud", or one of them */
	const char *jwks; /* the text of its key set */
};

/* Whether the text is a key set with a key that tokens can be checked with. */
int jwks_check(const char *jwks, struct error *err);
/*
 * Yields the claims, which have "iss", "sub" and "exp", if one of the issuers signed the token for
 * its audience and the token is valid now. -ENOKEY means that the key set lacks the token's key,
 * so that a newer set may help; -EKEYEXPIRED, that it has expired; -EACCES, any other refusal.
 */
int jwt_verify(const char *token, const struct jwt_issuer *issuers, size_t count, cJSON **claims,
	       struct error *err);
/* The time at which verified claims expire, in nanoseconds since 1970. */
int64_t jwt_expires(const cJSON *claims);

/* Without padding. */
void base64url_add(struct buf *out, const void *data, size_t len);
