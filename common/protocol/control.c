#include "common/protocol/control.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define RECEIVE_SIZE 4096

union fd_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int) * CONTROL_MAX_FDS)];
};

/* A socket address holds 108 bytes; a longer one is reached through the folder's descriptor. */
static int socket_at(const char *dir, const char *name, bool listening)
{
	AUTO(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const int room = sizeof(address.sun_path);
	bool fits = snprintf(address.sun_path, room, "%s/%s", dir, name) < room;
	AUTO(close) int dir_fd = -1;

	if (fd < 0)
		return -errno;
	/* Only if need be, since a hook's every open is a record. */
	if ((listening || !fits) && (dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return -errno;
	if (!fits)
		snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", dir_fd, name);
	if (!listening)
		return connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -errno :
										   MOVE_FD(fd);
	unlinkat(dir_fd, name, 0);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    fchmodat(dir_fd, name, 0666, 0) || listen(fd, SOMAXCONN))
		return -errno;
	return MOVE_FD(fd);
}

int socket_listen_at(const char *dir, const char *name)
{
	return socket_at(dir, name, true);
}

int socket_connect_at(const char *dir, const char *name)
{
	return socket_at(dir, name, false);
}

int socket_send(int fd, const void *data, size_t len, const int *fds, size_t fd_count)
{
	union fd_message rights = { 0 };
	struct iovec rest = { (void *)data, len };
	struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };

	if (fd_count > CONTROL_MAX_FDS)
		return -E2BIG;
	if (fd_count) {
		rights.header.cmsg_len = CMSG_LEN(sizeof(int) * fd_count);
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(rights.space + CMSG_LEN(0), fds, sizeof(int) * fd_count);
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
	}
	while (rest.iov_len) {
		ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return -errno;
		if (sent <= 0)
			continue;
		rest = (struct iovec){ (char *)rest.iov_base + sent, rest.iov_len - sent };
		message.msg_control = NULL;
		message.msg_controllen = 0;
	}
	return 0;
}

ssize_t socket_receive(int fd, struct buf *in, int *fds, size_t *fd_count)
{
	union fd_message rights;
	struct iovec room = { .iov_base = buf_reserve(in, RECEIVE_SIZE) };
	struct msghdr message = { .msg_iov = &room,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	ssize_t got;

	room.iov_len = in->cap - in->len - 1;
	do
		got = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
	while (got < 0 && errno == EINTR);
	if (got < 0)
		return -errno;
	buf_truncate(in, in->len + got);
	if (!CMSG_FIRSTHDR(&message) || rights.header.cmsg_type != SCM_RIGHTS)
		return got;
	for (size_t at = CMSG_LEN(0); at < rights.header.cmsg_len; at += sizeof(int)) {
		int passed;

		memcpy(&passed, rights.space + at, sizeof(passed));
		if (fds && *fd_count < CONTROL_MAX_FDS)
			fds[(*fd_count)++] = passed;
		else
			close(passed);
	}
	return got;
}

int control_connect(const char *state, struct control **out, struct error *err)
{
	int fd = socket_connect_at(state, CONTROL_SOCKET);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return error_set(
			err, -ECONNREFUSED,
			"no collector is running on %s: start \"cgwarden daemon\", or name its folder with --state",
			state);
	if (fd < 0)
		return error_set(err, fd, "cannot reach the collector on %s: %s%s", state,
				 strerror(-fd), fd == -EACCES ? "; use sudo" : "");
	*out = xalloc(sizeof(**out));
	(*out)->fd = fd;
	return 0;
}

void control_close(struct control *control)
{
	if (!control)
		return;
	close(control->fd);
	buf_free(&control->in);
	free(control);
}

static int error_gone(struct error *err)
{
	return error_set(err, -EPIPE, "the collector closed the connection; is it still running?");
}

int control_send(struct control *control, const char *request, const int *fds, size_t fd_count,
		 struct error *err)
{
	AUTO(free) char *line = xprintf("%s\n", request);

	if (strlen(line) > MESSAGE_MAX)
		return error_set(err, -E2BIG, "the request is too large: the limit is %d MiB",
				 MESSAGE_MAX >> 20);
	return socket_send(control->fd, line, strlen(line), fds, fd_count) ? error_gone(err) : 0;
}

static int control_wait(int fd, int64_t deadline)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	int ready;

	do
		ready = poll(&wanted, 1,
			     (int)(MAX(deadline - clock_monotonic_ns(), 0) / NS_PER_MS));
	while (ready < 0 && errno == EINTR);
	return ready ? 0 : -ETIMEDOUT;
}

int control_receive(struct control *control, int timeout_ms, cJSON **message, struct error *err)
{
	int64_t deadline = clock_monotonic_ns() + timeout_ms * NS_PER_MS;
	struct buf *in = &control->in;
	size_t searched = 0;
	const char *end;
	int ret;

	while (!(end = memchr(buf_str(in) + searched, '\n', in->len - searched))) {
		searched = in->len;
		if (timeout_ms >= 0 && control_wait(control->fd, deadline))
			return error_set(err, -ETIMEDOUT, "the collector does not answer");
		if (socket_receive(control->fd, in, NULL, NULL) <= 0)
			return error_gone(err);
	}
	ret = json_parse(in->data, end - in->data, message, err);
	buf_drop(in, end + 1 - in->data);
	return ret ? error_prefix(err, -EPROTO, "the collector's reply") : 0;
}

int control_check(const cJSON *reply, struct error *err)
{
	const char *text = json_get_str(reply, "error");
	int64_t code = json_get_int(reply, "errno", EPROTO);

	if (json_get_bool(reply, "ok"))
		return 0;
	return error_set(err, code > 0 && code < 4096 ? (int)-code : -EPROTO, "%s",
			 text ? text : "the collector's reply makes no sense");
}

static int call_within(struct control *control, const char *request, int patience_ms, cJSON **reply,
		       struct error *err)
{
	AUTO(cJSON_Delete) cJSON *message = NULL;
	int ret = control_send(control, request, NULL, 0, err);

	if (!ret)
		ret = control_receive(control, patience_ms, &message, err);
	if (!ret)
		ret = control_check(message, err);
	if (!ret && reply)
		*reply = MOVE(message);
	return ret;
}

int control_call(struct control *control, const char *request, cJSON **reply, struct error *err)
{
	return call_within(control, request, CONTROL_PATIENCE_MS, reply, err);
}

int control_tell(const char *state, const struct message *message, cJSON **reply, struct error *err)
{
	AUTO(control_close) struct control *control = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	int ret = control_connect(state, &control, err);

	if (ret)
		return ret;
	message_encode(&request, message);
	if (message->type == MESSAGE_STATUS)
		return call_within(control, request.data, CONTROL_STATUS_PATIENCE_MS, reply, err);
	return control_call(control, request.data, reply, err);
}
