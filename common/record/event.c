/* Names, subjects and one-line descriptions of events. */
#include "common/record/event.h"

#include "common/base/json.h"
#include "common/base/text.h"

/* clang-format off */
#define CALL .is_call = true, .is_activity = true, .is_scored = true
#define KINDS(ROW) \
	ROW(KIND_NONE,      "none",      .is_scored = false) \
	ROW(KIND_EXEC,      "exec",      CALL) \
	ROW(KIND_EXIT,      "exit",      CALL) \
	ROW(KIND_OPEN,      "open",      CALL) \
	ROW(KIND_DELETE,    "delete",    CALL) \
	ROW(KIND_RENAME,    "rename",    CALL) \
	ROW(KIND_CHANGE,    "change",    CALL) \
	ROW(KIND_CONNECT,   "connect",   CALL) \
	ROW(KIND_LISTEN,    "listen",    CALL) \
	ROW(KIND_DNS,       "dns",       CALL) \
	ROW(KIND_PRIVILEGE, "privilege", CALL) \
	ROW(KIND_USAGE,     "usage",     .is_activity = true, .is_scored = true) \
	ROW(KIND_RESULT,    "result",    .is_scored = true) \
	ROW(KIND_SANDBOX,   "sandbox",   .is_scored = false) \
	ROW(KIND_APPROVAL,  "approval",  .is_scored = false) \
	ROW(KIND_GAP,       "gap",       .is_about_host = true) \
	ROW(KIND_CONFIG,    "config",    .is_about_host = true) \
	ROW(KIND_HEARTBEAT, "heartbeat", .is_about_host = true) \
	ROW(KIND_SNAPSHOT,  "snapshot",  .is_scored = false) \
	ROW(KIND_TOOL,      "tool",      CALL) \
	ROW(KIND_FLOW,      "flow",      .is_activity = true, .is_scored = true) \
	ROW(KIND_SIGNAL,    "signal",    CALL)

#define REPORTS .answers = false
#define OPS(ROW) \
	ROW(OP_NONE,     "none",     REPORTS) \
	ROW(OP_START,    "start",    .commands = true) \
	ROW(OP_SET,      "set",      .commands = true) \
	ROW(OP_SUSPEND,  "suspend",  .commands = true) \
	ROW(OP_RESUME,   "resume",   .commands = true) \
	ROW(OP_KILL,     "kill",     .commands = true) \
	ROW(OP_RECOVER,  "recover",  .commands = true) \
	ROW(OP_END,      "end",      .commands = true) \
	ROW(OP_STATE,    "state",    REPORTS) \
	ROW(OP_REFREEZE, "refreeze", REPORTS) \
	ROW(OP_REQUEST,  "request",  REPORTS) \
	ROW(OP_APPROVE,  "approve",  .answers = true) \
	ROW(OP_DENY,     "deny",     .answers = true) \
	ROW(OP_TIMEOUT,  "timeout",  .answers = true, .commands = true) \
	ROW(OP_PROCEED,  "proceed",  .answers = true) \
	ROW(OP_REJECT,   "reject",   REPORTS) \
	ROW(OP_ANNOTATE, "annotate", REPORTS) \
	ROW(OP_LOST,     "lost",     REPORTS) \
	ROW(OP_MISSING,  "missing",  REPORTS) \
	ROW(OP_EXPIRED,  "expired",  REPORTS) \
	ROW(OP_RELOAD,   "reload",   REPORTS) \
	ROW(OP_ALIVE,    "alive",    REPORTS) \
	ROW(OP_SEAL,     "seal",     REPORTS) \
	ROW(OP_TAKE,     "take",     REPORTS) \
	ROW(OP_RESTORE,  "restore",  REPORTS) \
	ROW(OP_SKIP,     "skip",     REPORTS) \
	ROW(OP_EXPIRE,   "expire",   REPORTS) \
	ROW(OP_STOP,     "stop",     REPORTS) \
	ROW(OP_PROMPT,   "prompt",   REPORTS) \
	ROW(OP_CALL,     "call",     REPORTS) \
	ROW(OP_RESULT,   "result",   REPORTS) \
	ROW(OP_VOTE,     "vote",     REPORTS)

/* Each table is read twice: for its names, which word_index() searches, and for its columns. */
#define NAME(value, name, ...) [value] = name,
#define COLUMNS(value, name, ...) [value] = { __VA_ARGS__ },
const char *const kind_names[] = { KINDS(NAME) NULL };
const struct kind_info kind_info[KIND_COUNT] = { KINDS(COLUMNS) };
const char *const op_names[] = { OPS(NAME) NULL };
const struct op_info op_info[OP_COUNT] = { OPS(COLUMNS) };

const char *const action_names[] = {
	"none", "alert", "throttle", "pause", "deny", "suspend", "kill", NULL,
};
const char *const level_names[] = {
	"none", "informational", "low", "medium", "high", "critical", NULL,
};
const char *const state_names[] = {
	"none", "running", "throttled", "paused", "suspended", "killed", NULL,
};
const char *const gate_names[] = { "none", "seccomp", "cgroup", "lsm", "hook", NULL };
const char *const access_names[] = { "none", "read", "write", NULL };
const char *const named_by_names[] = { "none", "dns", "proxy", "tls", "http", NULL };
const char *const class_names[] = {
	"exec", "connect", "write", "delete", "read", "signal", NULL,
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(kind_names) == KIND_COUNT + 1, "a name for each kind");
_Static_assert(ARRAY_SIZE(op_names) == OP_COUNT + 1, "a name for each op");

uint64_t stamp_next(void)
{
	static uint64_t last;

	return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

unsigned int event_classes(const struct event *event)
{
	switch (event->kind) {
	case KIND_EXEC:
		return 1U << CLASS_EXEC;
	case KIND_CONNECT:
		return 1U << CLASS_CONNECT;
	case KIND_OPEN:
		return 1U << (event->file.access == ACCESS_WRITE ? CLASS_WRITE : CLASS_READ);
	case KIND_CHANGE:
		return 1U << CLASS_WRITE;
	case KIND_DELETE:
		return 1U << CLASS_DELETE;
	case KIND_RENAME:
		return 1U << CLASS_WRITE | 1U << CLASS_DELETE;
	case KIND_SIGNAL:
		return 1U << CLASS_SIGNAL;
	default:
		return 0;
	}
}

bool event_is_holdable(const struct event *event)
{
	return event_classes(event) || (event->kind == KIND_TOOL && event->op == OP_CALL);
}

bool event_has_prompt(const struct event *event)
{
	return event->tool.text && event->op != OP_RESULT;
}

static const char *either(const char *first, const char *second)
{
	return first ? first : second ? second : "";
}

static void endpoint_add(struct buf *out, const char *host, struct opt port)
{
	bool brackets = port.set && strchr(host, ':');

	buf_printf(out, "%s%s%s", brackets ? "[" : "", host, brackets ? "]" : "");
	if (port.set)
		buf_printf(out, ":%lld", (long long)port.value);
}

void tool_describe(struct buf *out, const struct tool_use *tool)
{
	buf_add_str(out, either(tool->name, tool->id));
	if (tool->input)
		buf_printf(out, " %s", tool->input);
}

bool event_is_from_bytes(const struct event *event)
{
	return event->kind == KIND_CONNECT && event->net.named_by > NAMED_BY_DNS;
}

bool event_confirms_name(const struct event *event)
{
	return event_is_from_bytes(event) && !event->net.via && event->net.host &&
	       streq(event->net.host, event->net.lookup);
}

static void signal_subject(struct buf *out, const struct event *event)
{
	const char *name = sigabbrev_np((int)event->signal.value);

	if (name)
		buf_printf(out, "SIG%s", name);
	else
		buf_printf(out, "signal %lld", (long long)event->signal.value);
	if (event->call && !streq(event->call, "kill"))
		buf_printf(out, " by %s", event->call);
	buf_add_str(out, " to ");
	if (streq(event->target.scope, "all"))
		buf_add_str(out, "all processes, such as ");
	else if (event->target.scope)
		buf_add_str(out, "the process group of ");
	buf_add_str(out, either(event->target.exe, "a process"));
	if (event->target.pid)
		buf_printf(out, " (pid %lld)", (long long)event->target.pid);
}

struct tool_use request_intent(const cJSON *request)
{
	const cJSON *tool = json_get(request, "tool");
	/* A tool call that is itself the action need not be shown twice. */
	const cJSON *call =
		streq(json_get_str(json_get(request, "event"), "op"), op_names[OP_CALL]) ? NULL :
											   tool;

	return (struct tool_use){ json_get_str(call, "id"), json_get_str(call, "name"),
				  json_get_str(call, "input"), json_get_str(tool, "text") };
}

void event_subject(struct buf *out, const struct event *event)
{
	const struct process *process = event->process;

	if (event->file.path) {
		buf_add_str(out, event->file.path);
	} else if (event->net.host || event->net.ip || event->net.port.set) {
		endpoint_add(out, either(event->net.host, event->net.ip), event->net.port);
	} else if (event->net.via) {
		buf_printf(out, "an unreadable destination behind %s", event->net.via);
	} else if (event->net.path || event->dns.name) {
		buf_add_str(out, either(event->net.path, event->dns.name));
	} else if (event->kind == KIND_TOOL) {
		tool_describe(out, &event->tool);
	} else if (event->kind == KIND_SIGNAL) {
		signal_subject(out, event);
	} else if (event->kind == KIND_PRIVILEGE) {
		buf_add_str(out, either(event->call, NULL));
	} else if (process) {
		buf_add_str(out, either(process->exe, process->invoked));
		STRLIST_EACH(arg, process->argv)
			if (arg != process->argv.data || !(process->exe || process->invoked))
				buf_printf(out, " %s", arg);
	}
	buf_reserve(out, 0);
}

bool event_is_path_miss(const struct event *event)
{
	const struct process *process = event->process;

	if (event->kind != KIND_EXEC || !process || !process->exe || !process->argv.len)
		return false;
	return (streq(event->result, "EACCES") || streq(event->result, "ENOTDIR")) &&
	       streq(process->argv.data, path_basename(process->exe));
}

static void action_add(struct buf *out, const char *text)
{
	buf_add_char(out, text != NULL);
	strlist_add(out, either(text, NULL));
}

void event_action(struct buf *out, const struct event *event)
{
	buf_add_char(out, (char)event->kind);
	buf_add_char(out, (char)event->file.access);
	if (event->kind == KIND_EXEC && event->process) {
		action_add(out, event->process->exe);
		buf_add(out, event->process->argv.data, event->process->argv.len);
	} else if (event->kind == KIND_TOOL) {
		action_add(out, event->tool.name);
		action_add(out, event->tool.input);
	} else if (event->kind == KIND_SIGNAL) {
		action_add(out, event->call);
		action_add(out, event->target.scope);
		buf_add_varint(out, (uint64_t)event->signal.value);
		buf_add_varint(out, (uint64_t)event->target.pid);
	} else if (event->kind == KIND_CONNECT) {
		action_add(out, either(event->net.ip, either(event->net.path, event->net.host)));
		buf_add_varint(out, (uint64_t)event->net.port.value);
	} else {
		action_add(out, event->file.change);
		action_add(out, event->file.path);
		action_add(out, event->file.from);
		action_add(out, event->call);
	}
}

/* Adds a word, if there is one, after a space unless it is the first. */
static void word_add(struct buf *out, const char *before, const char *word, const char *after)
{
	if (word)
		buf_printf(out, "%s%s%s%s", out->len ? " " : "", before, word, after);
}

static void exec_describe(struct buf *out, const struct event *event)
{
	const struct process *process = event->process;

	if (!process)
		return;
	if (process->command) {
		buf_add_str(out, process->command);
		return;
	}
	if (!process->argv.len) {
		word_add(out, "", process->exe, "");
		return;
	}
	text_add_command(out, process->argv);
	/* argv[0] is the caller's to choose, so the program is named whenever it differs. */
	if (process->exe &&
	    !streq(path_basename(process->argv.data), path_basename(process->exe)) &&
	    !streq(path_basename(process->argv.data),
		   path_basename(either(process->invoked, NULL))))
		word_add(out, "(", process->exe, ")");
}

static void exit_describe(struct buf *out, const struct event *event)
{
	const struct process *process = event->process;

	if (!process)
		return;
	word_add(out, "", path_basename(either(process->script, process->exe)), "");
	if (process->signal)
		buf_printf(out, " ended by signal %lld", (long long)process->signal);
	else if (process->exit_code.set)
		buf_printf(out, " exited with %lld", (long long)process->exit_code.value);
}

static void file_describe(struct buf *out, const struct event *event)
{
	word_add(out, "", event->file.access ? access_names[event->file.access] : NULL, "");
	word_add(out, "", event->file.change, "");
	word_add(out, "", event->file.mode, "");
	if (event->kind != KIND_CHANGE)
		word_add(out, "", event->file.from, " ->");
	word_add(out, "", event->file.path, "");
	if (event->kind == KIND_CHANGE)
		word_add(out, "-> ", event->file.from, "");
}

static void net_describe(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf subject = { 0 };

	event_subject(&subject, event);
	word_add(out, "", event->net.protocol, "");
	word_add(out, "", subject.data, "");
	if (event->net.host)
		word_add(out, "(", event->net.ip, ")");
	if (event->net.host || event->net.ip)
		word_add(out, "via ", event->net.via, "");
	if (event_is_from_bytes(event) && !event->net.via && !event->net.host)
		word_add(out, "", "under an unreadable name", "");
	if (event->net.probe == FLAG_TRUE)
		word_add(out, "", "(nothing sent yet)", "");
}

static void flow_describe(struct buf *out, const struct event *event)
{
	net_describe(out, event);
	buf_add_str(out, ", sent ");
	size_format(out, event->usage.sent_bytes.value);
	buf_add_str(out, ", received ");
	size_format(out, event->usage.received_bytes.value);
}

static void dns_describe(struct buf *out, const struct event *event)
{
	word_add(out, "", event->dns.name, event->dns.answers.len ? " -> " : "");
	strlist_join(out, event->dns.answers, ' ');
}

static void privilege_describe(struct buf *out, const struct event *event)
{
	word_add(out, "", event->call, "");
	word_add(out, "", event->file.path, "");
}

static void usage_describe(struct buf *out, const struct event *event)
{
	buf_printf(out, "cpu %lld ms, memory ", (long long)event->usage.cpu_ms.value);
	size_format(out, event->usage.memory_bytes.value);
	buf_add_str(out, ", sent ");
	size_format(out, event->usage.sent_bytes.value);
	word_add(out, "(most to ", event->usage.sent_to, ")");
	buf_add_str(out, ", received ");
	size_format(out, event->usage.received_bytes.value);
	buf_printf(out, ", %lld tasks", (long long)event->usage.tasks.value);
}

static void result_describe(struct buf *out, const struct event *event)
{
	word_add(out, "", event->call, "");
	word_add(out, "", event->ref, "");
	word_add(out, "(", event->reason, ")");
}

static void report_describe(struct buf *out, const struct event *event)
{
	word_add(out, "", op_names[event->op], " ");
	tool_describe(out, &event->tool);
	STRLIST_EACH(mark, event->tool.marks)
		word_add(out, "[", mark, "]");
	if (event->tool.text) {
		buf_add_str(out, event->op == OP_PROMPT && !event->tool.marks.len ? "" : " ");
		buf_printf(out, "\"%s\"", event->tool.text);
	}
}

char *event_answered_by(const struct event *answer)
{
	struct buf names = { 0 };

	STRLIST_EACH(name, answer->approvers)
		buf_printf(&names, "%s%s", names.len ? " and " : "", name);
	return names.len ? buf_take(&names) : xstrdup(answer->by);
}

static void note_describe(struct buf *out, const struct event *event)
{
	if (event->kind == KIND_CONFIG && (event->op == OP_START || event->op == OP_STOP))
		word_add(out, "", "collector", "");
	if (event->op != OP_STATE)
		word_add(out, "", event->op ? op_names[event->op] : NULL, "");
	word_add(out, "", event->state ? state_names[event->state] : NULL, "");
	if (event->count)
		buf_printf(out, " %lld", (long long)event->count);
	word_add(out, "", event->op == OP_ANNOTATE ? event->ref : event->request, "");
	if (event->justified)
		word_add(out, "", event->justified == FLAG_TRUE ? "true" : "false", "");
	word_add(out, "", event->cgroup, "");
	word_add(out, "", event->stored.id, "");
	word_add(out, "for ", event->stored.cause, "");
	word_add(out, "by ", event->by, "");
	if (event->needed)
		buf_printf(out, " (%zu of %lld approvals)", strlist_count(event->approvers),
			   (long long)event->needed);
	if (event->kind == KIND_SANDBOX && event->op == OP_START && event->sandbox &&
	    !streq(event->sandbox->started_by, event->by))
		word_add(out, "for ", event->sandbox->started_by, "");
	/* An approval "once" makes no grant, whatever its scope. */
	if (event->op == OP_APPROVE && !streq(event->duration, "once") &&
	    (event->duration || (event->scope && !streq(event->scope, "action")))) {
		word_add(out, "with a grant (", event->scope ?: "action", ",");
		word_add(out, "for ", event->duration ?: "sandbox", ")");
	}
	word_add(out, "(", event->reason, ")");
}

void event_describe(struct buf *out, const struct event *event)
{
	static void (*const describers[KIND_COUNT])(struct buf *, const struct event *) = {
		[KIND_EXEC] = exec_describe,	[KIND_EXIT] = exit_describe,
		[KIND_OPEN] = file_describe,	[KIND_DELETE] = file_describe,
		[KIND_RENAME] = file_describe,	[KIND_CHANGE] = file_describe,
		[KIND_CONNECT] = net_describe,	[KIND_LISTEN] = net_describe,
		[KIND_DNS] = dns_describe,	[KIND_PRIVILEGE] = privilege_describe,
		[KIND_USAGE] = usage_describe,	[KIND_RESULT] = result_describe,
		[KIND_TOOL] = report_describe,	[KIND_FLOW] = flow_describe,
		[KIND_SIGNAL] = signal_subject,
	};
	AUTO(buf_free) struct buf raw = { 0 };

	(describers[event->kind] ? describers[event->kind] : note_describe)(&raw, event);
	text_add_visible(out, buf_str(&raw), raw.len);
}
