#include "collector/control/server.h"

#include <fcntl.h>

#include "collector/control/caller.h"
#include "collector/control/lifecycle.h"
#include "collector/control/notices.h"
#include "collector/control/orders.h"
#include "collector/control/own_records.h"
#include "collector/control/policy_orders.h"
#include "collector/control/snapshot_orders.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/leases.h"
#include "collector/sandboxes/snapshots.h"
#include "common/base/file.h"
#include "common/linux/host.h"

#define STRANGERS_MAX 64 /* connections of callers that will be refused, in all */
#define STRANGER_INPUT_MAX (512 << 10)
#define MEMBER_INPUT_MAX (4 << 20)
#define MEMBER_SPARE_CONNECTIONS 32 /* for each member, beyond one for each sandbox */
#define ACCEPTS_PER_TURN 16
#define REASON_MAX 4096

static operation_handler *const handlers[MESSAGE_COUNT] = {
	[MESSAGE_STATUS] = order_status,
	[MESSAGE_PS] = order_ps,
	[MESSAGE_PENDING] = order_pending,
	[MESSAGE_APPROVE] = order_approve,
	[MESSAGE_DENY] = order_deny,
	[MESSAGE_SUSPEND] = order_suspend,
	[MESSAGE_RESUME] = order_resume,
	[MESSAGE_KILL] = order_kill,
	[MESSAGE_SET] = lifecycle_set,
	[MESSAGE_ANNOTATE] = order_annotate,
	[MESSAGE_RELOAD] = order_reload,
	[MESSAGE_POLICY] = order_policy,
	[MESSAGE_SYNC] = order_sync,
	[MESSAGE_SNAPSHOTS] = order_snapshot_job,
	[MESSAGE_SNAPSHOT] = order_snapshot_job,
	[MESSAGE_DIFF] = order_snapshot_job,
	[MESSAGE_UNDO] = order_snapshot_job,
	[MESSAGE_RECORDS] = own_records_start,
	[MESSAGE_WATCH] = lifecycle_watch,
	[MESSAGE_UNWATCH] = lifecycle_unwatch,
	[MESSAGE_CREATE] = lifecycle_create,
	[MESSAGE_CONTAINER] = lifecycle_container,
	[MESSAGE_LISTENER] = lifecycle_listener,
	[MESSAGE_ATTACH] = lifecycle_attach,
	[MESSAGE_FINISH] = lifecycle_finish,
	[MESSAGE_KEEP] = lifecycle_keep,
};

/* Checks all that the message's row says, and runs its handler. */
static int operation_begin(struct operation *operation)
{
	const struct message *message = &operation->message;
	const struct message_info *info = &message_info[message->type];
	const struct caller *caller = &operation->client->caller;
	struct sandboxes *all = operation->sandboxes;
	struct error *err = &operation->err;
	AUTO(buf_free) struct buf user = { 0 };
	int ret;

	/* What has happened so far comes first, in the journal and in the reply. */
	intake_drain(operation->scope->intake);
	ret = caller_admit(caller, all, message, err);
	if (ret)
		return ret;
	host_user_name(caller->ids.uid, &user);
	/* Only root and the service act for others. */
	operation->by = message->by && caller->role != SENDER_MEMBER ?
				message->by :
				arena_strdup(&operation->arena, user.data);
	if ((message->reason && strlen(message->reason) > REASON_MAX) ||
	    strlen(operation->by) > REASON_MAX)
		return error_set(err, -EINVAL, "the reason is too long: the limit is %d bytes",
				 REASON_MAX);
	if (info->descriptors && operation->client->fd_count != info->descriptors)
		return error_set(err, -EINVAL, "expected %zu descriptors with the request",
				 info->descriptors);
	if (info->loosens && all->recorder->failing)
		return error_set(err, -EIO, "%s; until then only suspend, kill and deny work",
				 all->recorder->failure.text);
	if (info->sandbox != SANDBOX_UNUSED &&
	    (message->sandbox || (info->sandbox != SANDBOX_OPTIONAL && !info->is_snapshot_job)))
		ret = sandbox_find(all, message->sandbox, &operation->sandbox, err);
	if (ret && !(ret == -ENOENT && info->sandbox == SANDBOX_MAY_HAVE_ENDED))
		return ret;
	if (operation->sandbox && !caller_may_manage(caller, operation->sandbox->owner))
		return operation_refuse_other_users(operation);
	return handlers[message->type](operation);
}

/* Sends the reply and ends the operation, if that is all that is left of it. */
static void operation_try_reply(struct server *server, struct client *client)
{
	struct operation *operation = client->operation;
	struct sandboxes *all = server->scope.sandboxes;
	enum message_type type = operation->message.type;
	bool durable = all->recorder->durable >= operation->awaited_seq;
	struct buf *reply = &operation->reply;

	if (operation->result == OPERATION_WAITS)
		return;
	if (!operation->result && !client->dead &&
	    ((!durable && !all->recorder->failing) || sandbox_by_id(all, operation->awaited_end)))
		return;
	/* The sandbox's witness keeps a suspension and a kill. Nothing keeps the others. */
	if (!operation->result && !durable && (type == MESSAGE_SUSPEND || type == MESSAGE_KILL))
		json_str(reply, "journal_error", all->recorder->failure.text);
	else if (!operation->result && !durable)
		operation->result = error_set(
			&operation->err, -EIO,
			"%s; this takes effect then, but is lost if the collector stops first",
			all->recorder->failure.text);

	if (operation->result) {
		buf_truncate(reply, 1);
		json_bool(reply, "ok", false);
		json_int(reply, "errno", -operation->result);
		json_str(reply, "error", operation->err.text);
	} else if (operation->awaited_end && !client->dead) {
		recorder_flush(all->recorder);
		client->lingers = all->options->transient && !all->by_id.count &&
				  !server_in_use(server, client);
		server->finished |= client->lingers;
		json_bool(reply, "last", client->lingers);
	}
	json_close(reply);
	client_send(client, reply);
	if (!operation->result && type == MESSAGE_ATTACH)
		notices_catch_up(client, operation->sandbox);
	operation_free(MOVE(client->operation));
}

static void ask_answer(struct server *server, struct client *client, const struct message *ask)
{
	struct intake *intake = server->scope.intake;
	enum verdict verdict;

	/* Everything that happened before the call is scored before it. */
	intake_drain(intake);
	verdict = gate_decide_seccomp(intake->gatekeeper, client->sandbox, ask);
	leases_renew(intake->sandboxes);
	buf_add_char(&client->out, (char)verdict);
	/* A hold must arrive while its freeze is still in force. */
	client->answer_waits = verdict == VERDICT_ALLOW &&
			       snapshots_delay_verdict(intake->sandboxes, client->sandbox);
	server->answers_wait |= client->answer_waits;
	if (!client->answer_waits)
		client_flush(client);
	cpu_expect_ask(server->cpu, ask->ask.cpu, ask->ask.next_us * 1000LL);
}

static void input_handle(struct server *server, struct client *client)
{
	size_t most = MESSAGE_MAX;

	while (client->in.len && !client->dead && !client->operation) {
		struct message message;
		struct error err;
		size_t used;
		int ret;

		arena_reset(&server->arena);
		client->decoder.has_descriptors = client->fd_count;
		ret = message_decode(&client->decoder, client->in.data, client->in.len, &used,
				     &server->arena, &message, &err);
		if (!used && ret)
			client_kill(client);
		if (!used)
			break;
		if (message.type == MESSAGE_ASK) {
			ask_answer(server, client, &message);
		} else {
			struct operation *operation = operation_new(&server->scope, client);

			/* The message may be needed for longer than this turn of the loop. */
			operation->arena = server->arena;
			server->arena = (struct arena){ 0 };
			operation->message = message;
			if (ret)
				operation->err = err;
			client->operation = operation;
			operation->result = ret ? ret : operation_begin(operation);
			client_close_descriptors(client);
			operation_try_reply(server, client);
		}
		client_consume(client, used);
	}
	if (client->caller.role == SENDER_MEMBER)
		most = MEMBER_INPUT_MAX;
	else if (!client->caller.role)
		most = STRANGER_INPUT_MAX;
	if (client->decoder.ended || client->in.len > most)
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
	if (got == -EAGAIN)
		return;
	client->decoder.ended = got <= 0;
	input_handle(client->all->server, client);
}

/* Nobody but root and the service can use up the collector's descriptors or memory. */
static bool has_room_for(const struct server *server, const struct caller *caller)
{
	int64_t others = 0, most = STRANGERS_MAX;

	if (caller->role & (SENDER_ROOT | SENDER_SERVICE))
		return true;
	if (caller->role == SENDER_MEMBER)
		most = server->scope.sandboxes->settings->members.max_sandboxes +
		       MEMBER_SPARE_CONNECTIONS;
	TABLE_EACH(entry, &server->clients.by_fd) {
		const struct caller *other = &((const struct client *)entry->value)->caller;

		others += other->role == caller->role &&
			  (!caller->role || other->ids.uid == caller->ids.uid);
	}
	return others < most && fd_room(DESCRIPTORS_SPARE);
}

static void connections_accept(void *context, UNUSED uint32_t events)
{
	struct server *server = context;
	struct intake *intake = server->scope.intake;
	struct caller caller;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0 && errno == EAGAIN)
			table_free(&intake->unix_callers, free);
		/* The socket would stay readable, so it rests until a client leaves. */
		if (fd < 0 && (errno == EMFILE || errno == ENFILE) && server->clients.by_fd.count)
			loop_forget(server->clients.loop, server->fd);
		if (fd < 0)
			return;
		server->used = true;
		caller_identify(&caller, fd, intake, server->service->pid);
		if (has_room_for(server, &caller)) {
			client_add(&server->clients, fd, &caller);
		} else {
			close_auto(&caller.pidfd);
			close(fd);
		}
	}
}

int server_open(struct server *server, struct error *err)
{
	struct sandboxes *all = server->scope.sandboxes;
	int fd = socket_listen_at(all->options->state, CONTROL_SOCKET);

	if (fd < 0)
		return error_set(err, fd, "cannot listen on %s/" CONTROL_SOCKET ": %s",
				 all->options->state, strerror(-fd));
	fcntl(fd, F_SETFL, O_NONBLOCK);
	server->fd = fd;
	server->clients = (struct clients){ all->loop, .ready = client_ready, .server = server };
	loop_watch(all->loop, fd, EPOLLIN, connections_accept, server);
	return 0;
}

static void client_remove(struct server *server, struct client *client)
{
	if (client->listener)
		listener_released(server->scope.listeners, client->listener);
	operation_free(client->operation);
	client_free(client);
}

/* Sends the verdicts that were kept back for their sandbox's first snapshot. */
static void answers_release(struct server *server)
{
	server->answers_wait = false;
	TABLE_EACH(entry, &server->clients.by_fd) {
		struct client *client = entry->value;

		if (!client->answer_waits)
			continue;
		client->answer_waits =
			snapshots_delay_verdict(server->scope.sandboxes, client->sandbox);
		server->answers_wait |= client->answer_waits;
		if (!client->answer_waits)
			client_flush(client);
	}
}

void server_poll(struct server *server)
{
	if (server->answers_wait)
		answers_release(server);
	/* So that the callers are forgotten soon, before their pids are other processes'. */
	if (server->scope.intake->unix_callers.count)
		connections_accept(server, 0);
	while (server->clients.changed) {
		server->clients.changed = false;
		TABLE_EACH(entry, &server->clients.by_fd) {
			struct client *client = entry->value;

			if (client->operation) {
				operation_try_reply(server, client);
				input_handle(server, client);
			}
			if (client->dead && !client->operation) {
				client_remove(server, client);
				loop_watch(server->clients.loop, server->fd, EPOLLIN,
					   connections_accept, server);
			}
		}
	}
}

bool server_in_use(const struct server *server, const struct client *except)
{
	TABLE_EACH(entry, &server->clients.by_fd) {
		const struct client *client = entry->value;

		if (client != except && client->caller.role & (SENDER_ROOT | SENDER_MEMBER) &&
		    (!client->dead || client->operation) && !client->listener &&
		    client->caller.ids.pid != server->scope.listeners->keeper)
			return true;
	}
	return false;
}

void server_close(struct server *server, bool remove_socket)
{
	if (server->fd > 0) {
		AUTO(free)
		char *path = xprintf("%s/" CONTROL_SOCKET, server->scope.sandboxes->options->state);

		if (remove_socket)
			unlink(path);
		loop_forget(server->clients.loop, server->fd);
		close(MOVE_FD(server->fd));
	}
	TABLE_EACH(entry, &server->clients.by_fd)
		client_remove(server, entry->value);
	table_free(&server->clients.by_fd, NULL);
	arena_free(&server->arena);
}
