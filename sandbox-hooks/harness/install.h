/*
 * Installs an agent's hooks for one launch: files in a folder of their own, and the variables and
 * arguments that point the agent at them. No file of the user's is changed.
 */
#pragma once

#include "common/protocol/agent_hooks.h"
#include "sandbox-hooks/run/identity.h"

/* It starts out zeroed. */
struct installation {
	struct buf environment; /* a strlist of "NAME=VALUE" */
	struct buf arguments; /* a strlist, to follow the agent's name */
	char *folder;
};

/* Adds the variables by which any harness in a sandbox finds the hook and the collector. */
void installation_begin(struct installation *installation, const char *state);
/* After a failure the agent can still be launched, without hooks. */
int installation_add_hooks(struct installation *installation, const char *agent,
			   const struct agent_hooks *hooks, const struct identity *identity,
			   struct error *err);
void installation_remove(struct installation *installation);
