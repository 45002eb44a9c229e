/*
 * Deciding what a connection is really for. Its connect has been allowed, but the kernel holds its
 * bytes (bpf-progs/packets.h) and sends a copy here:
 *
 *   bytes --> stream.h reads a destination --> the engine decides on a connect record for it
 *                                                |
 *        allowed: released, and TCP is prodded <-+-> refused: the connection is reset
 *                                                |
 *                     held: the flow waits, and is decided again once its sandbox runs
 *
 * Bytes are kept only until their message is decided, and only the name is ever recorded.
 */
#pragma once

#include "collector/egress/sockets.h"
#include "collector/sandboxes/sandbox.h"
#include "collector/tracer/connections.h"

struct egress {
	struct sandboxes *all;
	struct socket_workers *workers;
	struct table waiting; /* a set of the cgroup ids of sandboxes with something that waits */
};

void egress_init(struct egress *egress, struct sandboxes *all);
void egress_free(struct egress *egress);
void egress_take(struct egress *egress, struct sandbox *sandbox,
		 const struct traced_connection *traced);
/* Decides what waited while its sandbox was stopped. */
void egress_poll(struct egress *egress);
/* After a takeover: picks up the connections that an earlier collector left. */
void egress_resume(struct egress *egress);
