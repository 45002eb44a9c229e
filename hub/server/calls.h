/*
 * Passes a person's request on to visit->host, as a call to that host's own API, and replies with
 * the result. The call is a row in the database, so the host may fetch it from any hub process.
 */
#pragma once

#include "hub/server/visit.h"

/* docs/hub-protocol.md says how often, and for how long, each kind is handed out. */
enum call_kind {
	CALL_ANSWER,
	CALL_READ,
	CALL_ORDER,
};

/*
 * For a handler to return. The call goes to the visit's own route, with id in place of its star.
 * If then is given it runs once the result is in the exchange, and returns what a handler does.
 */
int call_host(struct visit *visit, enum call_kind kind, const char *id, visit_step *then);
/* A read of another target than the visit's own. */
int call_host_at(struct visit *visit, const char *target, visit_step *then);
