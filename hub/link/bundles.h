/*
 * Makes and sends the incident bundles that the hub asks for. That can take seconds, so it has a
 * thread of its own. The service cannot read the journal's key: they are signed with the host's.
 */
#pragma once

#include "hub/link/state.h"

/* For the reporter's thread. It starts out zeroed, but for link. */
struct bundle_sender {
	struct hub_link *link;
	struct buf wanted; /* a strlist of sandboxes' ids; the thread's while there is one */
	pthread_t thread;
	bool has_thread;
	atomic_bool finished;
};

/* Starts on a JSON array of ids, unless it is busy: the hub asks again for what it lacks. */
void bundles_offer(struct bundle_sender *sender, const cJSON *ids);
void bundles_await(struct bundle_sender *sender);
