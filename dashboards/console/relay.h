/*
 * Calls to the console's API that come without a connection: those that a hub relays for a person,
 * and those with which the link asks what to report. They run the same handlers, but reach only the
 * routes that are marked as relayed. So a hub can neither read a workspace nor write to one.
 *
 * The console comes from console_open(). Any thread may call these, and they may wait for long.
 */
#pragma once

#include "common/base/json.h"
#include "dashboards/console/console.h"

struct console_call {
	const char *method;
	const char *target; /* the path and the query, escaped as in a URL */
	const char *body; /* may be NULL */
	const char *by, *role;
};

/* Appends {"status": N, "link": TEXT, "body": VALUE}, whatever becomes of the call. */
void console_relay(struct console *console, const struct console_call *call, struct buf *result);
/* A GET, as a viewer. */
int console_get(struct console *console, const char *target, cJSON **reply, struct error *err);
