/*
 * The command's process, from fork to exec. It does nothing until it is told to, and ends if run
 * does, so the command never starts unwatched.
 *
 * On a pty it is our grandchild. The session leader between us stays outside the sandbox, stops
 * when the command stops and exits as it does; without one the kernel would ignore Ctrl-Z.
 */
#pragma once

#include "sandbox-hooks/run/identity.h"

#define EXIT_RUN_FAILED 125
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

struct child_plan {
	char *const *argv;
	struct strlist environment; /* "NAME=VALUE", set after the identity's own */
	const struct identity *identity;
	int master, slave; /* of the pty, or -1 */
	const char *refusals; /* the path of that file, or NULL */
};

struct child {
	pid_t pid; /* the command's */
	pid_t waited; /* ours: the command, or its session leader */
	int channel;
};

int child_fork(const struct child_plan *plan, struct child *child, struct error *err);
/* Has it install a filter, and returns the listener. */
int child_filter(struct child *child, unsigned int classes, struct error *err);
int child_release(struct child *child, const char *sandbox_id, struct error *err);
/* Ends one that was not released. */
void child_abandon(struct child *child);

/* As a shell reports a wait status. */
int exit_code_of(int status);
