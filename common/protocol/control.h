/*
 * The client's side of the control socket, STATE/control.sock, and the socket calls that both sides
 * use. common/protocol/message.h lists what can be said on it.
 */
#pragma once

#include "common/base/json.h"
#include "common/protocol/message.h"

#define STATE_DEFAULT "/var/lib/cgwarden"
#define CONTROL_SOCKET "control.sock"
#define CONTROL_GROUP "cgwarden"
#define CONTROL_MAX_FDS 2
#define CONTROL_PATIENCE_MS 120000
#define CONTROL_STATUS_PATIENCE_MS 10000

struct control {
	int fd;
	struct buf in; /* received, not yet returned */
};

/* These work for a folder of any length. */
int socket_listen_at(const char *dir, const char *name);
int socket_connect_at(const char *dir, const char *name);
/* Sends all of data, with the descriptors on its first byte. */
int socket_send(int fd, const void *data, size_t len, const int *fds, size_t fd_count);
/* One read, appended to in; returns its length. Adds to fds, up to CONTROL_MAX_FDS in all. */
ssize_t socket_receive(int fd, struct buf *in, int *fds, size_t *fd_count);

/* -ECONNREFUSED if no collector runs on that state folder. */
int control_connect(const char *state, struct control **out, struct error *err);
void control_close(struct control *control);
DEFINE_AUTO(struct control *, control_close)

/* request is one JSON object, without the newline. */
int control_send(struct control *control, const char *request, const int *fds, size_t fd_count,
		 struct error *err);
/* The next message of any sort: -ETIMEDOUT after timeout_ms (-1: never), -EPIPE at the end. */
int control_receive(struct control *control, int timeout_ms, cJSON **message, struct error *err);
/* Zero for a good reply, else its negative errno and its text. */
int control_check(const cJSON *reply, struct error *err);
/* Sends, receives within CONTROL_PATIENCE_MS, and checks. reply may be NULL. */
int control_call(struct control *control, const char *request, cJSON **reply, struct error *err);
/* Sends a message on a connection of its own. A "status" has only CONTROL_STATUS_PATIENCE_MS. */
int control_tell(const char *state, const struct message *message, cJSON **reply,
		 struct error *err);
