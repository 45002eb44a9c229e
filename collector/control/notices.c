#include "collector/control/notices.h"

#include "collector/control/views.h"
#include "common/base/file.h"

#define REFUSALS_MAX (1 << 20) /* bytes in one sandbox's refusals file */

static void notice_send(struct client *client, const struct sandbox *sandbox,
			const struct notice *notice)
{
	AUTO(buf_free) struct buf json = { 0 };
	const struct request_view *request;

	json_open(&json, NULL);
	json_str(&json, "notice", notice_names[notice->type]);
	json_str(&json, "id", notice->id);
	json_str(&json, "answer", notice->answer);
	json_str(&json, "by", notice->by);
	json_str(&json, "state", notice->state);
	json_str(&json, "text", notice->text);
	for (size_t i = 0; notice->type == NOTICE_REQUEST || notice->type == NOTICE_VOTE; i++) {
		request = engine_request(sandbox->all->engine, sandbox->info->id, i);
		if (!request)
			return;
		if (streq(request->event->id, notice->id)) {
			request_to_json(&json, "request", sandbox, request, false);
			break;
		}
	}
	json_close(&json);
	client_send(client, &json);
}

static void refusal_write(int fd, const char *text)
{
	AUTO(free) char *line = xprintf("%s\n", text);

	if (lseek(fd, 0, SEEK_END) > REFUSALS_MAX && !ftruncate(fd, 0))
		lseek(fd, 0, SEEK_SET);
	fd_write_all(fd, line, strlen(line));
}

void notices_send(void *context, const struct sandbox *sandbox, const struct notice *notice)
{
	struct clients *clients = context;

	/* The reply to "finish" waits for this. */
	clients->changed |= notice->type == NOTICE_END;
	TABLE_EACH(entry, &clients->by_fd) {
		struct client *client = entry->value;

		if (client->listener || client->dead || !streq(client->sandbox, sandbox->info->id))
			continue;
		if (notice->type == NOTICE_REFUSED && client->refusals_fd >= 0)
			refusal_write(client->refusals_fd, notice->text);
		notice_send(client, sandbox, notice);
	}
}

void notices_catch_up(struct client *client, const struct sandbox *sandbox)
{
	const struct request_view *request;

	if (sandbox->state != STATE_RUNNING)
		notice_send(client, sandbox,
			    &(struct notice){ NOTICE_STATE, .state = state_names[sandbox->state],
					      .text = sandbox->why });
	for (size_t i = 0; (request = engine_request(sandbox->all->engine, sandbox->info->id, i));
	     i++)
		notice_send(client, sandbox,
			    &(struct notice){ NOTICE_REQUEST, .id = request->event->id });
}
