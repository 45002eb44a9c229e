/*
 * The collector's two helper processes, each started when it is needed and again if it dies.
 *
 * The keeper (sandbox-hooks/keeper/keeper.h) serves the seccomp listeners. The collector holds a
 * copy of each, so that either process can die without the listener closing. The service runs the
 * exporters and the console without capabilities, and does not outlive the collector.
 */
#pragma once

#include <sys/types.h>

#include "common/base/table.h"

struct collector;

struct children {
	pid_t keeper;
	int channel; /* to the keeper, while there is one */
	struct table listeners; /* by the inode of their slot */
	bool unhanded; /* some have no keeper */
	int64_t keeper_due; /* monotonic: not before this */
};

/* A seccomp listener that is in use. */
struct listener;

/* Takes the descriptor, and passes it on to the keeper. */
int listener_add(struct collector *collector, const char *sandbox_id, int fd, struct error *err);
/* A keeper has called in for it. Takes both descriptors. */
struct listener *listener_kept(struct collector *collector, const char *sandbox_id, int fd,
			       int slot);
/* That keeper's connection has closed: the listener is spent, or needs another keeper. */
void listener_released(struct collector *collector, struct listener *listener);

void children_reap(struct collector *collector);
/* Starts what is missing; returns the monotonic time to call again at, or 0. */
int64_t children_poll(struct collector *collector, int64_t now);
/* Lets the service drain the journal, and waits a bounded time for those that should end. */
void children_stop(struct collector *collector);
