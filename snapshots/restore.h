/*
 * Makes a workspace what a snapshot says. Each step names one entry of a folder that is held open,
 * and follows no link, so nothing that is swapped in meanwhile leads elsewhere. A file gets its
 * name only when it is whole, and nothing is replaced or removed unless the store has a good copy
 * of it.
 */
#pragma once

#include "snapshots/store.h"

struct restoration {
	struct objects *objects;
	struct reporter *reporter;
	const struct snapshot *target;
	const struct snapshot *saved; /* of the workspace as it is now */
	struct strlist paths;
	/* Called for each path that cannot be restored; the others still are. */
	void (*fail)(void *context, const char *path, const char *why);
	void *context;
};

/* The caller has become the sandbox's user. */
void restore_workspace(const struct restoration *restoration, int workspace_fd);
