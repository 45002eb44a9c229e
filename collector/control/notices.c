/* What clients that are attached to a sandbox are told. */
#include "collector/parts.h"
#include "common/base/file.h"

#define REFUSALS_MAX (1 << 20) /* bytes in one sandbox's refusals file */

static bool is_attached(const struct client *client, const struct sandbox *sandbox)
{
	return !client->listener && !client->dead && streq(client->sandbox, sandbox->info->id);
}

static void notice_open(struct buf *notice, const char *name)
{
	json_open(notice, NULL);
	json_str(notice, "notice", name);
}

static void notice_send(const struct sandbox *sandbox, const struct buf *notice)
{
	TABLE_EACH(entry, &sandbox->collector->server.clients)
		if (is_attached(entry->value, sandbox))
			client_send(entry->value, notice);
}

static void request_notice(struct buf *notice, const struct sandbox *sandbox,
			   const struct request_view *request)
{
	notice_open(notice, "request");
	request_to_json(notice, "request", sandbox, request);
	json_close(notice);
}

static void state_notice(struct buf *notice, const struct sandbox *sandbox)
{
	notice_open(notice, "state");
	json_str(notice, "state", state_names[sandbox->state]);
	json_str(notice, "text", sandbox->why);
	json_close(notice);
}

void notices_catch_up(struct buf *out, const struct sandbox *sandbox)
{
	const struct request_view *request;

	if (sandbox->state != STATE_RUNNING) {
		buf_add_char(out, '\n');
		state_notice(out, sandbox);
	}
	for (size_t i = 0;
	     (request = engine_request(sandbox->collector->engine, sandbox->info->id, i)); i++) {
		buf_add_char(out, '\n');
		request_notice(out, sandbox, request);
	}
}

void server_notify_request(struct sandbox *sandbox, const char *id)
{
	AUTO(buf_free) struct buf notice = { 0 };
	const struct request_view *request;

	for (size_t i = 0;
	     (request = engine_request(sandbox->collector->engine, sandbox->info->id, i)); i++) {
		if (streq(request->event->id, id)) {
			request_notice(&notice, sandbox, request);
			notice_send(sandbox, &notice);
			return;
		}
	}
}

void server_notify_answer(struct sandbox *sandbox, const struct event *answer)
{
	AUTO(buf_free) struct buf notice = { 0 };

	notice_open(&notice, "answered");
	json_str(&notice, "id", answer->request);
	json_str(&notice, "answer", op_names[answer->op]);
	json_str(&notice, "by", answer->by);
	json_close(&notice);
	notice_send(sandbox, &notice);
}

/* The line is in the file before the verdict goes out, so a program that sees EPERM finds it. */
void server_notify_refusal(struct sandbox *sandbox, const char *why)
{
	AUTO(free) char *line = xprintf("%s\n", why);
	AUTO(buf_free) struct buf notice = { 0 };

	TABLE_EACH(entry, &sandbox->collector->server.clients) {
		const struct client *client = entry->value;

		if (!is_attached(client, sandbox) || client->refusals_fd < 0)
			continue;
		if (lseek(client->refusals_fd, 0, SEEK_END) > REFUSALS_MAX &&
		    !ftruncate(client->refusals_fd, 0))
			lseek(client->refusals_fd, 0, SEEK_SET);
		fd_write_all(client->refusals_fd, line, strlen(line));
	}
	notice_open(&notice, "refused");
	json_str(&notice, "text", why);
	json_close(&notice);
	notice_send(sandbox, &notice);
}

void server_notify_state(struct sandbox *sandbox)
{
	AUTO(buf_free) struct buf notice = { 0 };

	state_notice(&notice, sandbox);
	notice_send(sandbox, &notice);
}

void server_notify_end(struct sandbox *sandbox)
{
	AUTO(buf_free) struct buf notice = { 0 };

	notice_open(&notice, "end");
	json_close(&notice);
	notice_send(sandbox, &notice);
	server_wake(sandbox->collector);
}
