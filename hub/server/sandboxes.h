/*
 * The routes for sandboxes. The hub lists them itself. What one did comes from its host, or from
 * its incident bundle once the host is gone or has forgotten it.
 */
#pragma once

#include "hub/server/visit.h"

int sandboxes_list(struct exchange *exchange);
int sandboxes_get(struct exchange *exchange);
int sandboxes_story(struct exchange *exchange);
int sandboxes_report(struct exchange *exchange);
int sandboxes_bundle(struct exchange *exchange);
/* For the routes that only the host can serve. */
int sandboxes_relay(struct exchange *exchange);
/* The route for events, when they are those of the sandbox with this name or id. */
int sandboxes_timeline(struct visit *visit, const char *sandbox);
