/*
 * The seccomp listeners that are in use, and the keeper that serves them
 * (sandbox-hooks/keeper/keeper.h). The collector holds a copy of each, so that either process can
 * die without the listener closing, and starts another keeper when one is needed.
 */
#pragma once

#include <sys/types.h>

#include "common/base/table.h"

struct listeners {
	const char *state;
	struct table by_slot; /* by the inode of the memory that each shares with its keeper */
	pid_t keeper; /* our child, or 0 */
	int channel; /* to it */
	bool some_unserved;
	int64_t due; /* monotonic: no keeper is started before this */
};

struct listener;

/* Takes the descriptor, and passes it on to the keeper. -EINVAL if it is no seccomp listener. */
int listener_add(struct listeners *listeners, const char *sandbox_id, int given, struct error *err);
/* A keeper has connected to serve it. Takes both descriptors. */
struct listener *listener_kept(struct listeners *listeners, const char *sandbox_id, int fd,
			       int slot);
/* That keeper's connection has closed: the listener has no task left, or needs another keeper. */
void listener_released(struct listeners *listeners, struct listener *listener);

void listeners_keeper_ended(struct listeners *listeners);
/* Hands over those that no keeper serves; returns the monotonic time to call again at, or 0. */
int64_t listeners_poll(struct listeners *listeners, int64_t now);
/* The keeper stays for as long as one of its listeners has a task. */
void listeners_close(struct listeners *listeners);
