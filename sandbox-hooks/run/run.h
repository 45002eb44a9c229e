/*
 * Starts a command in a new sandbox and attends to it until it ends: its terminal, its signals,
 * its requests. The sandbox does not depend on this process once the command has started.
 */
#pragma once

#include "common/protocol/agent_hooks.h"
#include "common/protocol/message.h"
#include "sandbox-hooks/run/child.h"
#include "sandbox-hooks/run/terminal.h"

struct run_options {
	const char *state;
	const char *config; /* absolute, or NULL; for a collector that run has to start */
	struct message create; /* run adds the pid, and who started it */
	const char *warning; /* a line to say if the command does start, or NULL */
	const char *user;
	enum ask ask;
	char *const *argv;
	struct strlist environment; /* "NAME=VALUE" to set for the command */
	const struct agent_hooks *hooks; /* to install in the agent, or NULL */
	int agent_place; /* of the word in argv that names the agent, or -1 */
};

/* Returns the command's exit code, or EXIT_RUN_FAILED once it has said why. */
int run_attend(const struct run_options *options);
