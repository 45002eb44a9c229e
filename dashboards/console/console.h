/* The HTTP API and the web console, served on threads of their own. */
#pragma once

#include "common/protocol/config.h"
#include "dashboards/console/token.h"

struct console;

struct console_options {
	const char *state; /* or, when standalone, anything that records_open() takes */
	const struct config *config; /* its "console" section */
	void (*sink_status)(const char *state, struct buf *json); /* as exporters_status() */

	/*
	 * A standalone console belongs to a command instead of a collector. It writes nothing,
	 * admits the holder of this token as well, and is read-only while no collector runs.
	 */
	const struct token *standalone;
	const char *listen; /* instead of the configured address */
};

/* Checks the "console" section without listening. */
int console_check(const struct config *config, struct error *err);
/* In the service, while it is still root: names what the console will need of the file broker. */
void console_permit_files(const char *state, const struct config *config);
int console_start(const struct console_options *options, struct console **out, struct error *err);
/* One that does not listen, for dashboards/console/relay.h. It reads no configuration. */
struct console *console_open(const struct console_options *options);
void console_stop(struct console *console);
DEFINE_AUTO(struct console *, console_stop)

/* Where people reach it, without a trailing slash. */
const char *console_url(const struct console *console);
/* The same for the console of the collector on that state folder; false if it serves none. */
bool console_find(const char *state, struct buf *url);
