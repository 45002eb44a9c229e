#include "sandbox-hooks/harness/channel.h"

#include <limits.h>
#include <poll.h>
#include <sys/xattr.h>

#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/protocol/control.h"

#define RETRY_MS 20
/* Tries, and not a time, since the sandbox may be frozen between two of them. */
#define ABSENCES_MAX 100

/* The socket that a collector has named on our cgroup or on one above it; NULL if none has. */
static char *socket_of_cgroup(void)
{
	AUTO(buf_free) struct buf cgroup = { 0 };
	char socket[PATH_MAX];

	if (!cgroup_mount(NULL) || cgroup_of_pid(getpid(), &cgroup))
		return NULL;
	for (;;) {
		AUTO(free) char *folder = cgroup_folder(buf_str(&cgroup));
		ssize_t len = getxattr(folder, HOOK_SOCKET_ATTRIBUTE, socket, sizeof(socket));
		const char *slash = strrchr(buf_str(&cgroup), '/');

		if (len > 0)
			return xstrndup(socket, len);
		if (!slash || slash == cgroup.data)
			return NULL;
		buf_truncate(&cgroup, slash - cgroup.data);
	}
}

void channel_init(struct channel *channel, const char *state)
{
	/* An MCP client starts its servers with next to nothing of its own environment. */
	*channel = (struct channel){ .socket = xstrdup(getenv(HOOK_SOCKET_VARIABLE)) ?:
						       socket_of_cgroup() };
	channel->in_sandbox = channel->socket;
	if (!channel->socket)
		channel->socket = xprintf("%s/" TOOL_SOCKET, state);
}

void channel_free(struct channel *channel)
{
	free(channel->socket);
}

/* -EPIPE if the collector hung up without a reply. */
static int exchange_once(const struct channel *channel, const struct buf *request, cJSON **reply)
{
	const char *name = path_basename(channel->socket);
	AUTO(free) char *folder = xstrndup(channel->socket, MAX(name - channel->socket - 1, 0));
	AUTO(close) int fd = socket_connect_at(folder, name);
	AUTO(buf_free) struct buf in = { 0 };

	if (fd < 0)
		return fd == -EINTR ? -EPIPE : fd;
	/* The reply may come before the report has been taken, so a failure here settles nothing.
	 */
	socket_send(fd, request->data, request->len, NULL, 0);
	while (!memchr(buf_str(&in), '\n', in.len))
		if (in.len > TOOL_REPORT_MAX || socket_receive(fd, &in, NULL, &(size_t){ 0 }) <= 0)
			return -EPIPE;
	return json_parse(in.data, in.len, reply, NULL) ? -EPROTO : 0;
}

/* *reply stays NULL outside a sandbox. */
static int exchange(struct channel *channel, const struct buf *request, cJSON **out,
		    struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int absences = 0, ret;

	/*
	 * A collector that hangs up is busy or is restarting. While there is none, the connect of
	 * an enforcing sandbox waits at its gate, so only one that is observed comes to give up.
	 */
	while ((ret = exchange_once(channel, request, &reply))) {
		bool may_return = ret == -ENOENT || ret == -ECONNREFUSED;

		if (ret != -EPIPE && !channel->in_sandbox)
			return 0;
		if (ret != -EPIPE && (!may_return || ++absences > ABSENCES_MAX))
			return error_set(err, -ENOTCONN, "cannot reach the collector on %s: %s",
					 channel->socket, strerror(-ret));
		poll(NULL, 0, RETRY_MS);
	}
	channel->in_sandbox = !json_get_bool(reply, "outside");
	if (channel->in_sandbox)
		*out = MOVE(reply);
	return 0;
}

int channel_report(struct channel *channel, const struct tool_report *report,
		   struct channel_reply *out, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	int ret;

	tool_report_write(&request, report);
	ret = exchange(channel, &request, &reply, err);
	if (ret || !reply)
		return ret;
	if (json_get_str(reply, "error"))
		return error_set(err, -EINVAL, "%s", json_get_str(reply, "error"));
	channel->only_observed = !json_get_bool(reply, "enforcing");
	out->refused = json_get_bool(reply, "refused");
	buf_add_str(&out->text, json_get_str(reply, "text") ?: "");
	return 0;
}

bool channel_is_in_sandbox(struct channel *channel)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf nothing = { 0 };

	buf_add_char(&nothing, '\n');
	if (!channel->in_sandbox)
		exchange(channel, &nothing, &reply, NULL);
	return channel->in_sandbox;
}
