/*
 * Turns a sign-in at the provider into a session: a token in the person's name, with the grants of
 * their groups, that expires. The page drives it (dashboards/web/provider.js), so the hub sets no
 * cookie, and no token ever stands in an address.
 */
#pragma once

#include "dashboards/console/server.h"

#define SIGN_IN_PATH "/auth"

int sign_in_provider(struct exchange *exchange);
int sign_in_start(struct exchange *exchange);
int sign_in_finish(struct exchange *exchange);
int sign_out(struct exchange *exchange);
