/*
 * The control socket (common/protocol/control.h): server.c has the connections and who may use
 * them, operations.c what each request does, and notices.c what attached clients are told.
 *
 * The socket is open to all so that a refusal can be explained and recorded: a caller is judged by
 * its credentials and its cgroup, at every request.
 */
#pragma once

#include <sys/socket.h>

#include "collector/sandboxes/sandbox.h"
#include "common/protocol/control.h"

struct client {
	struct collector *collector;
	int fd;
	struct ucred peer;
	bool trusted; /* root, or a member of the group */
	char inside[SANDBOX_ID_DIGITS + 1]; /* the sandbox that it connected from */
	bool attaching; /* the notices that it missed follow its reply */
	bool lingers; /* it waits to see the collector end */
	bool dead; /* to be freed when the loop is back in the server */
	struct buf in, out;
	size_t searched; /* of in, for a newline */
	int fds[CONTROL_MAX_FDS];
	size_t fd_count;

	struct buf reply; /* held back until the two below allow it */
	int64_t awaited_seq; /* durable */
	char awaited_end[SANDBOX_ID_DIGITS + 1];

	char sandbox[SANDBOX_ID_DIGITS + 1]; /* that it is attached to, or keeps */
	struct listener *listener; /* of a keeper: the connection carries gate_ask frames */
	int refusals_fd;
};

struct server {
	int fd;
	struct table clients; /* by descriptor */
	size_t strangers;
	bool changed; /* a client is dead, or may have its reply */
	bool used;
	struct arena arena; /* for the call that is being decided */
};

int server_open(struct collector *collector, struct error *err);
/* Closes the socket and its clients, but for one that lingers: it closes with the process. */
void server_close(struct collector *collector);
void server_wake(struct collector *collector);
/* Sends the replies that are ready, and frees dead clients. */
void server_poll(struct collector *collector);
/* Whether anyone but this client, which may be NULL, and our own helpers is connected. */
bool server_in_use(const struct collector *collector, const struct client *client);
/* message is one JSON object. */
void client_send(struct client *client, const struct buf *message);

/* Appends the members of the reply. */
int operation_run(struct client *client, const cJSON *request, struct buf *reply,
		  struct error *err);

void server_notify_request(struct sandbox *sandbox, const char *id);
void server_notify_answer(struct sandbox *sandbox, const struct event *answer);
void server_notify_refusal(struct sandbox *sandbox, const char *why);
void server_notify_state(struct sandbox *sandbox);
void server_notify_end(struct sandbox *sandbox);
/* Appends the notices that a client which attaches now has missed, each after a newline. */
void notices_catch_up(struct buf *out, const struct sandbox *sandbox);
