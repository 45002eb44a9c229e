#include <fcntl.h>

#include "collector/gate/calls.h"
#include "collector/host.h"
#include "collector/parts.h"
#include "common/linux/cgroup.h"

#define STRANGERS_MAX 64 /* connections of callers that will be refused */
#define STRANGER_LINE_MAX (CONTROL_MAX_LINE / STRANGERS_MAX)
#define UNSENT_MAX (64 << 20)
#define ASK_MAX (1 << 20)
#define GROUPS_MAX 1024
#define BUFFER_KEPT (16 << 10)

static void client_ready(void *context, uint32_t events);

static void client_kill(struct client *client)
{
	client->dead = true;
	loop_forget(&client->collector->loop, client->fd);
	server_wake(client->collector);
}

static void client_fds_close(struct client *client)
{
	while (client->fd_count)
		close_auto(&client->fds[--client->fd_count]);
}

static void client_free(struct client *client)
{
	struct collector *collector = client->collector;

	if (client->listener)
		listener_released(collector, client->listener);
	collector->server.strangers -= !client->trusted;
	table_remove(&collector->server.clients, KEY(client->fd));
	loop_forget(&collector->loop, client->fd);
	client_fds_close(client);
	close_auto(&client->refusals_fd);
	close(client->fd);
	buf_free(&client->in);
	buf_free(&client->out);
	buf_free(&client->reply);
	free(client);
}

static void buffer_advance(struct buf *buf, size_t len)
{
	buf_drop(buf, len);
	if (!buf->len && buf->cap > BUFFER_KEPT)
		buf_free(buf);
}

static void client_flush(struct client *client)
{
	ssize_t sent = send(client->fd, client->out.data, client->out.len, MSG_NOSIGNAL);

	if (client->dead)
		return;
	if ((sent < 0 && errno != EAGAIN && errno != EINTR) || client->out.len > UNSENT_MAX) {
		client_kill(client);
		return;
	}
	buffer_advance(&client->out, MAX(sent, 0));
	loop_watch(&client->collector->loop, client->fd,
		   client->out.len ? EPOLLIN | EPOLLOUT : EPOLLIN, client_ready, client);
}

void client_send(struct client *client, const struct buf *message)
{
	buf_add(&client->out, message->data, message->len);
	buf_add_char(&client->out, '\n');
	client_flush(client);
}

static bool peer_is_member(const struct client *client)
{
	gid_t groups[GROUPS_MAX], wanted;
	socklen_t size = sizeof(groups);

	if (host_group_id(CONTROL_GROUP, &wanted))
		return false;
	if (getsockopt(client->fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		size = 0;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == wanted)
			return true;
	return client->peer.gid == wanted;
}

static void rejection_record(const struct client *client, struct sandbox *sandbox, const char *op)
{
	struct collector *collector = client->collector;
	AUTO(free)
	char *reason = xprintf("a caller inside the sandbox was refused \"%.32s\"", op ? op : "");
	AUTO(buf_free) struct buf user = { 0 };
	struct traced traced = { .cgroup_id = sandbox->cgroup_id,
				 .tid = client->peer.pid,
				 .event.kind = KIND_APPROVAL };
	bool known = tracer_complete(collector->tracer, &traced) == 0;

	host_user_name(client->peer.uid, &user);
	recorder_note(collector, &(struct event){ .kind = KIND_APPROVAL,
						  .op = OP_REJECT,
						  .sandbox = sandbox->info,
						  .process = known ? traced.event.process : NULL,
						  .by = user.data,
						  .result = "EPERM",
						  .reason = reason });
	recorder_flush(collector);
}

static int caller_check(const struct client *client, const char *op, struct error *err)
{
	AUTO(buf_free) struct buf cgroup = { 0 };
	struct sandbox *sandbox = sandbox_by_id(client->collector, client->inside);
	int ret = cgroup_of_pid(client->peer.pid, &cgroup);

	if (!ret && !sandbox)
		sandbox = sandbox_around(client->collector, cgroup.data);
	if (sandbox)
		rejection_record(client, sandbox, op);
	if (sandbox || *client->inside)
		return error_set(err, -EPERM,
				 "refused: this caller is inside a sandbox; ask from outside it");
	/* A runtime hands over its listener, which gives it no power, and does not stay. */
	if (ret && op)
		return error_set(err, -EPERM, "refused: the process that connected has gone");
	if (!client->trusted)
		return error_set(err, -EPERM,
				 "the collector answers only root and the group \"" CONTROL_GROUP
				 "\": use sudo, or join that group");
	return 0;
}

static bool reply_ready(const struct client *client)
{
	const struct recorder *recorder = &client->collector->recorder;

	return (recorder->durable >= client->awaited_seq || recorder->failing) &&
	       !sandbox_by_id(client->collector, client->awaited_end);
}

static void reply_send(struct client *client)
{
	struct collector *collector = client->collector;

	if (*client->awaited_end) {
		recorder_flush(collector);
		client->lingers = collector->options->transient &&
				  !collector->sandboxes.by_id.count &&
				  !server_in_use(collector, client);
		collector->stopping |= client->lingers;
		json_bool(&client->reply, "last", client->lingers);
	}
	json_close(&client->reply);
	if (client->attaching && sandbox_by_id(collector, client->sandbox))
		notices_catch_up(&client->reply, sandbox_by_id(collector, client->sandbox));
	client->attaching = false;
	client->awaited_seq = 0;
	*client->awaited_end = '\0';
	client_send(client, &client->reply);
	buf_free(&client->reply);
}

static void line_handle(struct client *client, size_t len)
{
	AUTO(cJSON_Delete) cJSON *request = NULL;
	struct buf *reply = &client->reply;
	struct error err;
	int ret = json_parse(client->in.data, len, &request, &err);

	intake_drain(client->collector);
	json_open(reply, NULL);
	json_bool(reply, "ok", true);
	if (!ret)
		ret = caller_check(client, json_get_str(request, "op"), &err);
	if (!ret)
		ret = operation_run(client, request, reply, &err);
	client_fds_close(client);
	if (ret) {
		buf_truncate(reply, 1);
		json_bool(reply, "ok", false);
		json_int(reply, "errno", -ret);
		json_str(reply, "error", err.text);
	}
	if (reply_ready(client))
		reply_send(client);
}

static bool is_json(const struct buf *text)
{
	AUTO(cJSON_Delete) cJSON *value = NULL;

	return json_parse(text->data, text->len, &value, NULL) == 0;
}

/* Each returns how much of the input it used. */
static size_t line_take(struct client *client, bool ended)
{
	struct buf *in = &client->in;
	const char *end = memchr(in->data + client->searched, '\n', in->len - client->searched);
	size_t len = end ? (size_t)(end - in->data) : in->len;

	client->searched = end ? 0 : in->len;
	/* A runtime sends its listener without a newline, and may keep the connection open. */
	if (!end && !ended && !(client->trusted && client->fd_count && is_json(in)))
		return 0;
	client->searched = 0;
	line_handle(client, len);
	return len + (end != NULL);
}

static enum verdict ask_decide(struct client *client, struct traced *traced)
{
	struct collector *collector = client->collector;
	struct sandbox *sandbox;
	enum verdict verdict;

	/* Everything that happened before the call is scored before it. */
	intake_drain(collector);
	sandbox = sandbox_by_id(collector, client->sandbox);
	if (!sandbox || (sandbox->dormant && traced->event.kind != KIND_EXEC))
		return VERDICT_ALLOW;
	traced->cgroup_id = sandbox->cgroup_id;
	traced->tid = (uint32_t)traced->event.thread;
	traced->event.gate = GATE_SECCOMP;
	if (tracer_complete(collector->tracer, traced))
		return VERDICT_DENY;
	verdict = call_decide(collector, sandbox, traced);
	/* An exec that the kernel cannot check is not one that was allowed. */
	if (tracer_answer(collector->tracer, traced, verdict) && verdict == VERDICT_ALLOW &&
	    traced->event.kind == KIND_EXEC)
		return VERDICT_DENY;
	return verdict;
}

static size_t ask_take(struct client *client)
{
	struct arena *arena = &client->collector->server.arena;
	struct traced traced = { 0 };
	struct gate_ask ask;
	struct cursor in;

	if (client->in.len < sizeof(ask))
		return 0;
	memcpy(&ask, client->in.data, sizeof(ask));
	if (ask.size <= ASK_MAX && client->in.len < sizeof(ask) + ask.size)
		return 0;
	arena_reset(arena);
	in = cursor_over(client->in.data + sizeof(ask), ask.size);
	if (ask.size > ASK_MAX || event_unpack(arena, &in, &traced.event)) {
		client_kill(client);
		return 0;
	}
	traced.exec = ask.exec;
	buf_add_char(&client->out, (char)ask_decide(client, &traced));
	client_flush(client);
	cpu_expect_ask(&client->collector->cpu, ask.cpu, ask.next_us * 1000LL);
	return sizeof(ask) + ask.size;
}

static void input_handle(struct client *client, bool ended)
{
	while (client->in.len && !client->dead && !client->reply.len) {
		size_t used = client->listener ? ask_take(client) : line_take(client, ended);

		if (!used)
			break;
		buffer_advance(&client->in, used);
	}
	if (ended || client->in.len > (client->trusted ? CONTROL_MAX_LINE : STRANGER_LINE_MAX))
		client_kill(client);
}

static void client_ready(void *context, uint32_t events)
{
	struct client *client = context;
	ssize_t got;

	if (events & EPOLLOUT)
		client_flush(client);
	if (events == EPOLLOUT || client->dead)
		return;
	got = socket_receive(client->fd, &client->in, client->fds, &client->fd_count);
	if (got != -EAGAIN)
		input_handle(client, got <= 0);
}

static void client_accept(void *context, UNUSED uint32_t events)
{
	struct collector *collector = context;
	struct server *server = &collector->server;
	int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	AUTO(buf_free) struct buf cgroup = { 0 };
	socklen_t size = sizeof(struct ucred);
	const struct sandbox *around;
	struct client *client;

	/* Out of descriptors, the socket would stay readable: it rests until a client leaves. */
	if (fd < 0 && (errno == EMFILE || errno == ENFILE) && server->clients.count)
		loop_forget(&collector->loop, server->fd);
	if (fd < 0)
		return;
	client = xalloc(sizeof(*client));
	*client = (struct client){
		.collector = collector, .fd = fd, .peer.uid = -1, .refusals_fd = -1
	};
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client->peer, &size);
	/* Judged now as well, so that leaving the sandbox or the pid later gains nothing. */
	around = cgroup_of_pid(client->peer.pid, &cgroup) ? NULL :
							    sandbox_around(collector, cgroup.data);
	if (around)
		strncpy(client->inside, around->info->id, SANDBOX_ID_DIGITS);
	client->trusted = !around && (client->peer.uid == 0 || peer_is_member(client));
	server->strangers += !client->trusted;
	server->used = true;
	table_put(&server->clients, KEY(client->fd), client);
	if (server->strangers > STRANGERS_MAX && !client->trusted)
		client_free(client);
	else
		loop_watch(&collector->loop, fd, EPOLLIN, client_ready, client);
}

int server_open(struct collector *collector, struct error *err)
{
	int fd = socket_listen_at(collector->options->state, CONTROL_SOCKET);

	if (fd < 0)
		return error_set(err, fd, "cannot listen on %s/" CONTROL_SOCKET ": %s",
				 collector->options->state, strerror(-fd));
	fcntl(fd, F_SETFL, O_NONBLOCK);
	collector->server.fd = fd;
	loop_watch(&collector->loop, fd, EPOLLIN, client_accept, collector);
	return 0;
}

void server_wake(struct collector *collector)
{
	collector->server.changed = true;
}

void server_poll(struct collector *collector)
{
	while (collector->server.changed) {
		collector->server.changed = false;
		TABLE_EACH(entry, &collector->server.clients) {
			struct client *client = entry->value;

			if (client->dead) {
				client_free(client);
				loop_watch(&collector->loop, collector->server.fd, EPOLLIN,
					   client_accept, collector);
			} else if (client->reply.len && reply_ready(client)) {
				reply_send(client);
				input_handle(client, false);
			}
		}
	}
}

bool server_in_use(const struct collector *collector, const struct client *except)
{
	const struct children *children = &collector->children;

	TABLE_EACH(entry, &collector->server.clients) {
		const struct client *client = entry->value;

		if (client != except && client->trusted && !client->dead && !client->listener &&
		    client->peer.pid != collector->service.pid &&
		    client->peer.pid != children->keeper)
			return true;
	}
	return false;
}

void server_close(struct collector *collector)
{
	AUTO(free) char *path = xprintf("%s/" CONTROL_SOCKET, collector->options->state);
	struct server *server = &collector->server;

	if (server->fd > 0) {
		unlink(path);
		loop_forget(&collector->loop, server->fd);
		close(MOVE_FD(server->fd));
	}
	TABLE_EACH(entry, &server->clients)
		if (!((struct client *)entry->value)->lingers)
			client_free(entry->value);
	arena_free(&server->arena);
}
