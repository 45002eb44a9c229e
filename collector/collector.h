/*
 * The collector: one event loop that scores what sandboxes do, answers the gates, writes the
 * journal and serves the control socket. It never waits on the network or on a sandbox.
 */
#pragma once

#include "common/protocol/config.h"

#define COLLECTOR_LOG "collector.log" /* in the state folder */

struct collector_options {
	const char *state;
	const char *config_path; /* may be NULL */
	struct strlist rule_paths;
	bool no_default_rules;
	bool transient; /* started by run: it ends with its last sandbox, and logs to a file */
	/* Checks the sections that "cgwarden service" will run. */
	int (*service_check)(const char *state, const struct config *config, struct error *err);
};

/* Returns at SIGTERM or SIGINT. -EBUSY if another collector has the state folder. */
int collector_run(const struct collector_options *options, struct error *err);
