/*
 * Acts on a sandbox's socket through a descriptor that is borrowed for a moment (pidfd_getfd).
 *
 * No decision rests on this. If the socket cannot be found, released bytes leave at TCP's next try,
 * after 200 ms or more, and refused ones stay held. A sandbox can make a call on its socket block,
 * so threads do the work and the loop never waits for them.
 */
#pragma once

#include <pthread.h>

#include "bpf-progs/shared_connections.h"
#include "common/base/buf.h"

enum socket_action {
	SOCKET_PUSH, /* has TCP try its queue again now */
	SOCKET_ABORT, /* resets the connection, and discards its queue */
	SOCKET_RESEND, /* sends packets again that were dropped while they were being decided */
};

struct socket_workers;

struct socket_workers *socket_workers_new(void);
/* It does not wait for a thread that is stuck: the last one frees what they share. */
void socket_workers_free(struct socket_workers *workers);
/* For SOCKET_RESEND, packets has whole IP packets as blobs, and is emptied. Else both are NULL. */
void socket_act(struct socket_workers *workers, enum socket_action action, const char *cgroup,
		const struct connection *connection, const struct address *to, struct buf *packets);
