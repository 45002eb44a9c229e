/*
 * A fleet's policy as it travels: rules and profiles, signed with a key that only their author has.
 * The hub stores it and hands it on, and a host's collector checks it. It is one JSON object:
 *
 *	{"key": HEX, "signature": HEX, "signed": TEXT}
 *
 * The signature is Ed25519, over "cgwarden policy 1", a NUL and TEXT. TEXT is JSON itself:
 *
 *	{"serial": N, "labels": {KEY: VALUE}, "policy": {"rules": ..., ...}}
 *
 * The serial and the labels are inside, so that nobody who lacks the key can pass an old policy off
 * as a new one, or give one group of hosts the policy of another.
 */
#pragma once

#include "common/base/json.h"
#include "common/base/signing.h"

#define SIGNED_POLICY_MAX (8 << 20)

/* It starts out zeroed. */
struct signed_policy {
	int64_t serial; /* the time of signing in milliseconds; a host refuses a lower one */
	uint8_t key[PUBLIC_KEY_SIZE]; /* that signed it */
	struct buf labels; /* a strlist of "KEY=VALUE", all of which a host must have */
	const cJSON *policy; /* from policy_gather_fleet() in rules/engine/policy.h */
	cJSON *document; /* holds policy */
};

/* Appends the signed form. policy is JSON. */
void signed_policy_write(struct buf *out, const struct signing_key *key, int64_t serial,
			 struct strlist labels, const char *policy);
/*
 * -EACCES if it is unsigned, altered, or signed with another key than this one. A hub trusts no key
 * in particular, and passes NULL.
 */
int signed_policy_read(const char *text, size_t len, const uint8_t *key,
		       struct signed_policy *policy, struct error *err);
bool signed_policy_is_for(const struct signed_policy *policy, struct strlist host_labels);
void signed_policy_free(struct signed_policy *policy);

static inline void signed_policy_free_auto(struct signed_policy *policy)
{
	signed_policy_free(policy);
}
