#include <stdio.h>

#include "cli/ask.h"
#include "common/base/text.h"
#include "common/record/stake.h"
#include "sandbox-hooks/run/question.h"

#define INTENT_MAX 400 /* bytes of the prompt and of the tool call; --json has them whole */

static void line_add(struct buf *out, const char *label, const char *text)
{
	if (!text)
		return;
	buf_printf(out, "  %-9s", label);
	text_add_visible(out, text, strlen(text));
	buf_add_char(out, '\n');
}

static void findings_add(struct buf *out, const struct event *event)
{
	for (size_t i = 0; i < event->finding_count; i++) {
		const struct finding *finding = &event->findings[i];
		AUTO(free)
		char *text = xprintf("%s (%s)%s%s", finding->title, level_names[finding->level],
				     finding->message ? ": " : "",
				     finding->message ? finding->message : "");

		line_add(out, i ? "" : "why", text);
	}
}

static void intent_add(struct buf *out, const cJSON *request)
{
	struct tool_use intent = request_intent(request);
	AUTO(buf_free) struct buf call = { 0 }, prompt = { 0 }, short_call = { 0 };

	tool_describe(&call, &intent);
	text_add_ends(&prompt, intent.text ?: "", INTENT_MAX);
	text_add_ends(&short_call, buf_str(&call), INTENT_MAX);
	line_add(out, "prompt", prompt.len ? prompt.data : NULL);
	line_add(out, "call", call.len ? short_call.data : NULL);
}

static void request_print(const cJSON *request)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf out = { 0 }, tally = { 0 }, stake = { 0 };
	const char *expires = json_get_str(request, "expires");
	struct event event = { 0 };
	int64_t deadline;

	event_from_value(&arena, json_get(request, "event"), &event, NULL);
	ask_add_cell(&out, request, "id", ' ');
	buf_add_str(&out, "in ");
	ask_add_cell(&out, json_get(request, "sandbox"), "name", ',');
	buf_printf(&out, " risk %lld", (long long)(event.risk.value + 500) / 1000);
	if (expires && !time_parse(expires, &deadline)) {
		buf_add_str(&out, ", ");
		duration_format(&out, MAX(deadline - clock_wall_ns(), 0));
		buf_add_str(&out, " left");
	}
	buf_add_str(&out, event.gate ? "\n" : " (it has happened already)\n");
	intent_add(&out, request);
	buf_printf(&out, "  %-9s", kind_names[event.kind]);
	event_describe(&out, &event);
	buf_add_char(&out, '\n');
	stake_describe(&stake, &event);
	line_add(&out, "at stake", stake.data);
	if (event.process) {
		line_add(&out, "program", event.process->exe);
		line_add(&out, "folder", event.process->cwd);
	}
	findings_add(&out, &event);
	if (request_tally(request, &tally))
		line_add(&out, "needs", tally.data);
	puts(out.data);
}

static int pending_run(const struct cli *cli)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	struct message message = { .type = MESSAGE_PENDING, .sandbox = cli_value(cli, "sandbox") };
	bool json = cli_flag(cli, "json");
	const cJSON *requests, *open;
	struct error err;

	if (ask_collector(cli, &message, &reply, &err))
		return cli_fail(&err);
	requests = json_get(reply, "requests");
	cJSON_ArrayForEach(open, requests) {
		AUTO(cJSON_Delete) cJSON *whole = NULL;
		const cJSON *shown = open;

		/* A long list is cut, and nobody should answer for a part of a command. */
		if (json_get_bool(open, "cut")) {
			message.id = json_get_str(open, "id");
			if (ask_collector(cli, &message, &whole, &err))
				return cli_fail(&err);
			shown = cJSON_GetArrayItem(json_get(whole, "requests"), 0);
		}
		if (shown)
			(json ? ask_print_json : request_print)(shown);
	}
	if (!json && isatty(STDOUT_FILENO))
		puts(cJSON_GetArraySize(requests) ?
			     "Answer with \"cgwarden approve ID\" or \"cgwarden deny ID\"." :
			     "No request is waiting.");
	return EXIT_SUCCESS;
}

COMMAND(pending) = {
	.name = "pending",
	.group = GROUP_APPROVALS,
	.summary = "list the requests that wait for an answer",
	.example = "sudo cgwarden pending",
	.options =
		(const struct command_option[]){
			{ "sandbox", "SANDBOX", "only this sandbox's", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = pending_run,
};
