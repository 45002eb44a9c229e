/* One connection to the control socket: who is at its other end, and what is yet to be sent. */
#pragma once

#include <sys/socket.h>

#include "collector/gate/listeners.h"
#include "collector/sandboxes/sandbox.h"
#include "common/protocol/control.h"

struct caller {
	struct ucred ids; /* as the socket has them, from the time of the connect */
	int pidfd; /* of the process that connected; -1 if that has gone */
	enum sender role; /* SENDER_NOBODY for one that will be refused */
	char inside[SANDBOX_ID_DIGITS + 1]; /* the sandbox that it connected from */
};

struct clients {
	struct loop *loop;
	struct table by_fd;
	loop_handler *ready; /* called with the client */
	void *server;
	bool changed; /* one is dead, or its reply may be ready */
};

struct client {
	struct clients *all;
	int fd;
	struct caller caller;
	bool dead; /* it is freed once its operation is over */
	bool lingers; /* it waits to see the collector end */

	struct buf in, out;
	size_t sent; /* of out */
	struct message_decoder decoder;
	int fds[CONTROL_MAX_FDS]; /* that came with the input */
	size_t fd_count;
	struct operation *operation; /* that is being served; later input waits for it */

	char sandbox[SANDBOX_ID_DIGITS +
		     1]; /* that it is attached to, or whose listener it keeps */
	struct listener *listener; /* of a keeper */
	bool answer_waits; /* a verdict for a keeper is in out, and not to be sent yet */
	int refusals_fd;
};

struct client *client_add(struct clients *all, int fd, const struct caller *caller);
void client_free(struct client *client);
void client_kill(struct client *client);
void client_close_descriptors(struct client *client);
/* Takes bytes off the front of its input. */
void client_consume(struct client *client, size_t len);

/* Sends as much as the socket takes, and the rest later. A client that does not read is killed. */
void client_flush(struct client *client);
/* message is one JSON object. */
void client_send(struct client *client, const struct buf *message);
