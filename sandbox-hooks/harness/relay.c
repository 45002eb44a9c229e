#include "sandbox-hooks/harness/relay.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/base/table.h"
#include "common/base/thread.h"
#include "sandbox-hooks/harness/channel.h"
#include "sandbox-hooks/run/child.h"

#define READ_SIZE (64 << 10)
#define OPEN_MAX 4096 /* calls without a result; the oldest is then forgotten */
#define PARSE_ERROR (-32700) /* JSON-RPC's code */

/* One for each thread: that which carries the client's lines, and that for the server's. */
struct direction {
	struct relay *relay;
	struct channel channel;
	int from;
	struct buf in;
	size_t searched; /* of in, for a newline */
};

struct relay {
	struct direction requests, responses;
	int to_server;
	unsigned int call_count;
	pthread_mutex_t output_lock; /* held for a whole line to the client */
	pthread_mutex_t open_lock;
	struct table open; /* from a request's JSON-RPC id, as JSON, to its call's id */
};

static pid_t server_pid; /* for the signal handler */

/*
 * The length of the line at the start of direction->in, with its newline. It has none if the input
 * ends there, or if it is longer than RELAY_LINE_MAX. 0 at the end.
 */
static size_t line_await(struct direction *direction)
{
	struct buf *in = &direction->in;

	for (;;) {
		const char *end = memchr(buf_str(in) + direction->searched, '\n',
					 in->len - direction->searched);
		ssize_t got = 0;

		direction->searched = end ? 0 : in->len;
		if (end)
			return end + 1 - in->data;
		if (in->len <= RELAY_LINE_MAX)
			got = TEMP_FAILURE_RETRY(
				read(direction->from, buf_reserve(in, READ_SIZE), READ_SIZE));
		if (got <= 0) {
			direction->searched = 0;
			return in->len;
		}
		buf_truncate(in, in->len + got);
	}
}

/* NULL if the line is no JSON. The line itself stays as it is. */
static cJSON *line_parse(const char *line, size_t len, struct error *err)
{
	AUTO(buf_free) struct buf copy = { 0 };
	cJSON *message = NULL;

	buf_add(&copy, line, len);
	tool_json_parse(copy.data, len, &message, err);
	return message;
}

/* A batch is an array of messages. */
#define MESSAGES_EACH(message, parsed)                                                     \
	for (cJSON *message = cJSON_IsArray(parsed) ? (parsed)->child : (parsed); message; \
	     message = message->next)

static void client_write(struct relay *relay, const char *data, size_t len)
{
	pthread_mutex_lock(&relay->output_lock);
	fd_write_all(STDOUT_FILENO, data, len);
	pthread_mutex_unlock(&relay->output_lock);
}

static void text_block_write(struct buf *out, const char *text)
{
	json_open(out, NULL);
	json_str(out, "type", "text");
	json_str(out, "text", text);
	json_close(out);
}

static void refusal_write(struct buf *out, const cJSON *id, const char *text)
{
	json_open(out, NULL);
	json_str(out, "jsonrpc", "2.0");
	json_value(out, "id", id);
	json_open(out, "result");
	json_open_array(out, "content");
	text_block_write(out, text);
	json_close_array(out);
	json_bool(out, "isError", true);
	json_close(out);
	json_close(out);
}

/* Parsers differ on which of two members with one name counts. */
static bool has_twice(const cJSON *object, const char *key)
{
	const cJSON *member;
	int count = 0;

	cJSON_ArrayForEach(member, object)
		count += streq(member->string, key);
	return count > 1;
}

static void open_add(struct relay *relay, const cJSON *request_id, const char *call_id)
{
	AUTO(buf_free) struct buf key = { 0 };
	struct table *open = &relay->open;

	json_value(&key, NULL, request_id);
	pthread_mutex_lock(&relay->open_lock);
	free(table_put(open, key.data, key.len, xstrdup(call_id)));
	if (open->count > OPEN_MAX)
		free(table_remove(open, open->oldest->key, open->oldest->key_len));
	pthread_mutex_unlock(&relay->open_lock);
}

/* The call's id, to be freed; or NULL if the request was no call. */
static char *open_take(struct relay *relay, const cJSON *request_id)
{
	AUTO(buf_free) struct buf key = { 0 };
	char *call_id;

	json_value(&key, NULL, request_id);
	pthread_mutex_lock(&relay->open_lock);
	call_id = table_remove(&relay->open, buf_str(&key), key.len);
	pthread_mutex_unlock(&relay->open_lock);
	return call_id;
}

/* Reports the end of the request, if it was a call. remarks gets what the model is to be told. */
static void call_end(struct direction *direction, const cJSON *request_id, const cJSON *outcome,
		     struct buf *remarks)
{
	AUTO(free) char *id = open_take(direction->relay, request_id);
	AUTO(buf_free) struct buf strings = { 0 }, text = { 0 };
	struct tool_report report = { .op = OP_RESULT, .id = id, .via = TOOL_VIA_MCP };
	struct channel_reply reply = { 0 };
	struct error err;

	if (!id)
		return;
	json_get_strings(outcome, &strings);
	strlist_join(&text, strlist_of(&strings), '\n');
	report.text = buf_str(&text);
	if (channel_report(&direction->channel, &report, &reply, &err))
		log_line("the result of a tool call is not recorded: %s", err.text);
	if (remarks)
		buf_add(remarks, reply.text.data, reply.text.len);
	buf_free(&reply.text);
}

/* Asks about a message of the client's. If it may not pass, returns false and fills why. */
static bool message_admit(struct relay *relay, cJSON *message, struct buf *why)
{
	struct channel *channel = &relay->requests.channel;
	cJSON *params = cJSON_GetObjectItemCaseSensitive(message, "params");
	const char *method = json_get_str(message, "method");
	struct tool_report report = { .op = OP_CALL, .via = TOOL_VIA_MCP };
	struct channel_reply reply = { 0 };
	AUTO(free) char *id = NULL;
	struct error err;
	int ret;

	/* A server need not answer a call that was cancelled. */
	if (streq(method, "notifications/cancelled"))
		call_end(&relay->requests, json_get(params, "requestId"), NULL, NULL);
	if (!streq(method, "tools/call") && !has_twice(message, "method"))
		return true;
	report.id = id = xprintf("mcp-%d-%u", getpid(), ++relay->call_count);
	report.name = json_get_str(params, "name");
	report.input = cJSON_GetObjectItemCaseSensitive(params, "arguments");
	if (has_twice(message, "method") || has_twice(message, "params") ||
	    has_twice(params, "name") || has_twice(params, "arguments"))
		ret = error_set(&err, -EINVAL, "the request has two members of one name");
	else if (!report.name || strlen(report.name) > TOOL_NAME_MAX)
		ret = error_set(&err, -EINVAL, "a call needs a name of at most %d bytes",
				TOOL_NAME_MAX);
	else
		ret = channel_report(channel, &report, &reply, &err);

	/* Closed when in doubt: a call that could not be checked does not go on. */
	if (ret && channel_is_in_sandbox(channel)) {
		log_line("a tool call cannot be checked: %s", err.text);
		reply.refused = !channel->only_observed;
		buf_printf(&reply.text,
			   "cgwarden refused this call, since it cannot be checked: %s", err.text);
	}
	if (reply.refused)
		buf_add(why, reply.text.data, reply.text.len);
	else if (!ret && channel->in_sandbox && json_get(message, "id"))
		open_add(relay, json_get(message, "id"), id);
	buf_free(&reply.text);
	return !reply.refused;
}

/* A batch goes to the server whole or not at all, so one refusal answers each of its requests. */
static void requests_refuse(struct relay *relay, cJSON *parsed, const char *why)
{
	AUTO(buf_free) struct buf out = { 0 };
	bool answers_any = false;

	if (cJSON_IsArray(parsed))
		json_open_array(&out, NULL);
	MESSAGES_EACH(message, parsed)
	{
		const cJSON *id = json_get(message, "id");

		if (!id || !json_get(message, "method"))
			continue;
		call_end(&relay->requests, id, NULL, NULL);
		refusal_write(&out, id, why);
		answers_any = true;
	}
	if (cJSON_IsArray(parsed))
		json_close_array(&out);
	buf_add_char(&out, '\n');
	if (answers_any)
		client_write(relay, out.data, out.len);
}

/* What we cannot read, the server may: so a line that could hide a call does not pass. */
static bool unreadable_admit(struct relay *relay, const char *line, size_t len,
			     const struct error *err)
{
	AUTO(buf_free) struct buf out = { 0 };
	AUTO(free) char *text = NULL;

	if ((!memmem(line, len, STR_KEY("call")) && !memmem(line, len, STR_KEY("\\u"))) ||
	    !channel_is_in_sandbox(&relay->requests.channel) ||
	    relay->requests.channel.only_observed)
		return true;
	text = xprintf("cgwarden refused a message that it cannot read: %s", err->text);
	log_line("%s", text);
	json_open(&out, NULL);
	json_str(&out, "jsonrpc", "2.0");
	json_raw(&out, "id", "null");
	json_open(&out, "error");
	json_int(&out, "code", PARSE_ERROR);
	json_str(&out, "message", text);
	json_close(&out);
	json_close(&out);
	buf_add_char(&out, '\n');
	client_write(relay, out.data, out.len);
	return false;
}

static bool line_admit(struct relay *relay, const char *line, size_t len)
{
	struct error err;
	AUTO(cJSON_Delete) cJSON *parsed = line_parse(line, len, &err);
	AUTO(buf_free) struct buf why = { 0 };

	if (!parsed)
		return unreadable_admit(relay, line, len, &err);
	MESSAGES_EACH(message, parsed)
	{
		if (!message_admit(relay, message, &why)) {
			requests_refuse(relay, parsed, buf_str(&why));
			return false;
		}
	}
	return true;
}

static void *requests_carry(void *context)
{
	struct relay *relay = context;
	struct buf *in = &relay->requests.in;

	for (size_t len; (len = line_await(&relay->requests)); buf_drop(in, len)) {
		if (len > RELAY_LINE_MAX) {
			log_line("a message of the client's is too large: the limit is %d MiB",
				 RELAY_LINE_MAX >> 20);
			break;
		}
		if (line_admit(relay, in->data, len) &&
		    fd_write_all(relay->to_server, in->data, len))
			break;
	}
	close(relay->to_server);
	return NULL;
}

/* Returns whether the response has a place for it. */
static bool remark_attach(cJSON *response, const char *remark)
{
	cJSON *content = cJSON_GetObjectItemCaseSensitive(json_get(response, "result"), "content");
	cJSON *error = cJSON_GetObjectItemCaseSensitive(json_get(response, "error"), "message");
	AUTO(buf_free) struct buf text = { 0 };

	if (cJSON_IsArray(content)) {
		text_block_write(&text, remark);
		return cJSON_AddItemToArray(content, cJSON_Parse(text.data));
	}
	if (!cJSON_IsString(error))
		return false;
	buf_printf(&text, "%s\n%s", error->valuestring, remark);
	return cJSON_SetValuestring(error, text.data);
}

/* A result is on record before the client has it, and so before the model can act on it. */
static void response_carry(struct relay *relay, const char *line, size_t len)
{
	AUTO(cJSON_Delete) cJSON *parsed = line_parse(line, len, NULL);
	AUTO(buf_free) struct buf changed = { 0 };
	bool is_changed = false;

	MESSAGES_EACH(message, parsed)
	{
		const cJSON *outcome = json_get(message, "result") ?: json_get(message, "error");
		AUTO(buf_free) struct buf remarks = { 0 };

		if (outcome)
			call_end(&relay->responses, json_get(message, "id"), outcome, &remarks);
		if (remarks.len)
			is_changed |= remark_attach(message, remarks.data);
	}
	if (is_changed) {
		json_value(&changed, NULL, parsed);
		buf_add_char(&changed, '\n');
	}
	client_write(relay, is_changed ? changed.data : line, is_changed ? changed.len : len);
}

static void responses_carry(struct relay *relay)
{
	struct buf *in = &relay->responses.in;

	for (size_t len; (len = line_await(&relay->responses)); buf_drop(in, len)) {
		if (len > RELAY_LINE_MAX)
			log_line("a message of the server's passes unread: it is over %d MiB",
				 RELAY_LINE_MAX >> 20);
		response_carry(relay, in->data, len);
	}
}

static void signal_forward(int number)
{
	kill(server_pid, number);
}

static _Noreturn void server_exec(char *const *argv, int input, int output, pid_t relay)
{
	/* A client that kills us means to kill its server. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != relay ||
	    dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0)
		_exit(EXIT_RUN_FAILED);
	execvp(argv[0], argv);

	int cause = errno;

	log_line("cannot start the MCP server %s: %s", argv[0], strerror(cause));
	_exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

int relay_main(char *const *argv, const char *state)
{
	/* Static, since the thread that reads the client may still run when we return. */
	static struct relay relay = { .output_lock = PTHREAD_MUTEX_INITIALIZER,
				      .open_lock = PTHREAD_MUTEX_INITIALIZER };
	static const int forwarded[] = { SIGHUP, SIGINT, SIGTERM };
	int requests[2], responses[2], status;
	pid_t self = getpid();
	pthread_t thread;
	siginfo_t ended;

	signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is no status to wait for */
	if (pipe2(requests, O_CLOEXEC) || pipe2(responses, O_CLOEXEC) ||
	    (server_pid = fork()) < 0) {
		log_line("cannot start the MCP server: %s", strerror(errno));
		return EXIT_RUN_FAILED;
	}
	if (!server_pid)
		server_exec(argv, requests[0], responses[1], self);
	close(requests[0]);
	close(responses[1]);
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
		signal(forwarded[i], signal_forward);

	relay.to_server = requests[1];
	relay.requests = (struct direction){ .relay = &relay, .from = STDIN_FILENO };
	relay.responses = (struct direction){ .relay = &relay, .from = responses[0] };
	channel_init(&relay.requests.channel, state);
	channel_init(&relay.responses.channel, state);
	if (thread_start(&thread, requests_carry, &relay)) {
		log_line("cannot start a thread");
		return EXIT_RUN_FAILED;
	}
	responses_carry(&relay);

	/* Until the server is reaped its pid is no other's, so signals are forwarded only so long.
	 */
	TEMP_FAILURE_RETRY(waitid(P_PID, server_pid, &ended, WEXITED | WNOWAIT));
	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
		signal(forwarded[i], SIG_DFL);
	return waitpid(server_pid, &status, 0) < 0 ? EXIT_RUN_FAILED : exit_code_of(status);
}
