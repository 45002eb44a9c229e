/*
 * The hub as a client of an OpenID provider: the code flow, with PKCE. Nothing is kept between the
 * two halves of a sign-in, which may reach different hub processes. The browser keeps a random
 * secret, and the state, the nonce and the code's verifier are each a hash of it.
 */
#pragma once

#include "common/base/json.h"
#include "hub/server/settings.h"

struct sign_in {
	const struct oidc_settings *oidc;
	const char *redirect_uri;
	const char *secret;
};

/*
 * Both fail with -ECONNREFUSED if the provider is out of reach or makes no sense, and the second
 * with -EPERM if the provider or the hub refuses the person.
 */
int provider_address(const struct sign_in *sign_in, struct buf *url, struct error *err);
/* Trades the code for the person's verified claims. */
int provider_redeem(const struct sign_in *sign_in, const char *code, const char *state,
		    cJSON **claims, struct error *err);
