#include "sandbox-hooks/harness/hook.h"

#include <poll.h>
#include <stdio.h>

#include "common/base/table.h"
#include "common/base/text.h"
#include "sandbox-hooks/harness/channel.h"

#define EXIT_REFUSED 1
#define EXIT_BAD_INPUT 2
#define READ_SIZE (64 << 10)
/* Waits are counted, since a clock would run on while the sandbox is frozen. */
#define WAIT_MS 50
#define WAITS_MAX 100

bool hook_section_find(struct arena *arena, const char *agent, struct agent_hooks *hooks)
{
	const char *folder = getenv(HOOK_FOLDER_VARIABLE);
	const struct yaml *documents;

	*hooks = (struct agent_hooks){ 0 };
	if (streq(agent, HOOK_GENERIC))
		return true;
	return folder &&
	       !yaml_read(arena, arena_printf(arena, "%s/%s.preset", folder, agent), &documents,
			  NULL) &&
	       !agent_hooks_parse(arena, documents->first, hooks, NULL);
}

/* The value at a dotted path, or NULL. */
static cJSON *value_at(cJSON *object, const char *path)
{
	if (!path)
		return NULL;
	while (*path && object) {
		size_t len = strcspn(path, ".");
		AUTO(free) char *key = xstrndup(path, len);

		object = cJSON_GetObjectItemCaseSensitive(object, key);
		path += len + (path[len] == '.');
	}
	return cJSON_IsNull(object) ? NULL : object;
}

static const char *string_at(cJSON *object, const char *path)
{
	return cJSON_GetStringValue(value_at(object, path));
}

/* What a call and its result have in common, where the agent gives them no id. */
static const char *key_make(struct arena *arena, const char *name, const cJSON *input)
{
	AUTO(buf_free) struct buf json = { 0 };

	json_value(&json, name, input);
	return arena_printf(arena, "%016llx",
			    (unsigned long long)hash_bytes(buf_str(&json), json.len, 0));
}

static const char *result_text(struct arena *arena, const struct agent_hooks *hooks, cJSON *input)
{
	AUTO(buf_free) struct buf strings = { 0 }, text = { 0 };

	STRLIST_EACH(path, hooks->fields.result)
		json_get_strings(value_at(input, path), &strings);
	strlist_join(&text, strlist_of(&strings), '\n');
	return arena_strdup(arena, buf_str(&text));
}

static int agent_event_read(struct arena *arena, const struct agent_hooks *hooks, cJSON *input,
			    struct tool_report *report, struct error *err)
{
	const char *event = string_at(input, hooks->fields.event), *meaning;
	cJSON *tool_input = value_at(input, hooks->fields.input);
	const cJSON *timeout = value_at(input, hooks->fields.timeout_ms);

	if (!event)
		return error_set(err, -EINVAL, "it needs \"%s\"", hooks->fields.event);
	meaning = strlist_value(hooks->events, event);
	if (!meaning)
		return 0;
	report->op = word_index(meaning, op_names);
	if (report->op == OP_PROMPT) {
		report->text = string_at(input, hooks->fields.prompt) ?: "";
		return 0;
	}
	report->id = string_at(input, hooks->fields.id);
	report->name = string_at(input, hooks->fields.name);
	if (!report->name)
		return error_set(err, -EINVAL, "it needs \"%s\"", hooks->fields.name);
	if (strlen(report->name) > TOOL_NAME_MAX ||
	    (report->id && strlen(report->id) > TOOL_NAME_MAX))
		return error_set(err, -EINVAL, "a tool's name and a call's id may have %d bytes",
				 TOOL_NAME_MAX);
	if (!report->id)
		report->key = key_make(arena, report->name, tool_input);
	if (report->op == OP_RESULT) {
		report->text = result_text(arena, hooks, input);
		return 0;
	}
	report->input = tool_input;
	if (cJSON_IsNumber(timeout) && timeout->valueint > 0)
		report->timeout = MAX(timeout->valueint / 1000, 1);
	return 0;
}

int hook_translate(struct arena *arena, const struct agent_hooks *hooks, cJSON *input,
		   struct tool_report *report, struct error *err)
{
	int ret;

	*report = (struct tool_report){ 0 };
	if (hooks->events.len)
		ret = agent_event_read(arena, hooks, input, report, err);
	else
		ret = tool_report_read(input, report, err);
	report->via = NULL;
	if (report->op == OP_CALL && !report->timeout)
		report->timeout = hooks->time_limit / NS_PER_SEC;
	return ret;
}

/* A harness that leaves our input open after a whole object need not wait for us. */
static int input_read(cJSON **input, struct error *err)
{
	struct pollfd readable = { .fd = STDIN_FILENO, .events = POLLIN };
	AUTO(buf_free) struct buf text = { 0 };
	size_t tried = 0;

	for (int waits = 0; waits < WAITS_MAX;) {
		ssize_t got;

		if (poll(&readable, 1, WAIT_MS) <= 0) {
			if (text.len > tried && !tool_json_parse(text.data, text.len, input, NULL))
				return 0;
			tried = text.len;
			waits++;
			continue;
		}
		got = read(STDIN_FILENO, buf_reserve(&text, READ_SIZE), READ_SIZE);
		if (got < 0 && errno != EINTR && errno != EAGAIN)
			return error_set(err, -EIO, "it cannot be read: %s", strerror(errno));
		if (!got)
			return tool_json_parse(text.data, text.len, input, err);
		buf_truncate(&text, text.len + MAX(got, 0));
		if (text.len > HOOK_INPUT_MAX)
			return error_set(err, -E2BIG, "it is too large: the limit is %d MiB",
					 HOOK_INPUT_MAX >> 20);
	}
	return error_set(err, -ETIMEDOUT, "no whole JSON object came within %d seconds",
			 WAITS_MAX * WAIT_MS / 1000);
}

static void value_add(struct buf *values, const char *name, const char *text)
{
	buf_printf(values, "%s=", name);
	json_quote(values, STR_KEY(text), false);
	buf_add_char(values, '\0');
}

static void reply_print(const struct agent_hooks *hooks, cJSON *input, struct channel_reply *reply)
{
	AUTO(buf_free) struct buf values = { 0 }, out = { 0 };
	const char *template = reply->refused ? hooks->replies.refusal : hooks->replies.remark;

	if (!reply->refused && hooks->replies.remark_after_error &&
	    value_at(input, hooks->fields.error))
		template = hooks->replies.remark_after_error;
	if (reply->text.len)
		buf_truncate(&reply->text, reply->text.len - 1); /* the last newline */
	value_add(&values, "event", string_at(input, hooks->fields.event));
	value_add(&values, "text", buf_str(&reply->text));
	template_expand(&out, template, strlist_of(&values));
	puts(out.data);
}

static int report_and_answer(const struct agent_hooks *hooks, struct channel *channel)
{
	/* To an agent 2 means a refusal, and 1 a hook that failed. */
	const int failure = hooks->events.len ? EXIT_FAILURE : EXIT_BAD_INPUT;
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(cJSON_Delete) cJSON *input = NULL;
	struct channel_reply reply = { 0 };
	struct tool_report report;
	struct error err;
	int ret;

	if (input_read(&input, &err) || hook_translate(&arena, hooks, input, &report, &err)) {
		if (!channel_is_in_sandbox(channel))
			return EXIT_SUCCESS;
		log_line("the hook's input: %s", err.text);
		return failure;
	}
	ret = report.op ? channel_report(channel, &report, &reply, &err) : 0;
	if (ret) {
		log_line("this %s is not recorded: %s", op_names[report.op], err.text);
		return ret == -EINVAL ? failure : EXIT_SUCCESS;
	}
	if (hooks->events.len && (reply.refused || reply.text.len))
		reply_print(hooks, input, &reply);
	else
		fputs(buf_str(&reply.text), stdout);
	buf_free(&reply.text);
	return reply.refused && !hooks->events.len ? EXIT_REFUSED : EXIT_SUCCESS;
}

int hook_main(const struct agent_hooks *hooks, const char *state)
{
	struct channel channel;
	int status;

	channel_init(&channel, state);
	status = report_and_answer(hooks, &channel);
	channel_free(&channel);
	return status;
}
