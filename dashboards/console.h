/* The HTTP API and the web console, served on threads of their own. */
#pragma once

#include "common/config.h"

struct console;

struct console_options {
	const char *state;
	const struct config *config; /* its "console" section */
	void (*sink_status)(const char *state, struct buf *json); /* as exporters_status() */
};

/* Checks the "console" section without listening. */
int console_check(const struct config *config, struct error *err);
int console_start(const struct console_options *options, struct console **out, struct error *err);
void console_stop(struct console *console);
DEFINE_AUTO(struct console *, console_stop)
