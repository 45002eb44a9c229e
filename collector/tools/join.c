#include "collector/tools/join.h"

#include "common/base/text.h"
#include "common/linux/host.h"
#include "common/record/command.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
/* An agent without a wrapper runs the user's own hooks just as it runs the model's commands. */
#define BARE_COMMANDS_SPARED 3

/* What an exec starts. */
enum own_use {
	USE_NONE,
	USE_RELAY,
	USE_HOOK,
};

struct sandbox_tools *sandbox_tools(struct sandbox *sandbox)
{
	if (!sandbox->tools)
		sandbox->tools = xalloc(sizeof(*sandbox->tools));
	return sandbox->tools;
}

void join_fork(struct sandbox *sandbox, const char *parent_id, const char *child_id)
{
	if (sandbox->tools)
		tool_calls_fork(&sandbox->tools->calls, parent_id, child_id);
}

/* If the command is "PROGRAM hook NAME" or "PROGRAM-hook NAME" and no more, PROGRAM's length. */
static size_t hook_command_read(const char *command)
{
	const size_t suffix_len = strlen(HOOK_PROGRAM_SUFFIX);
	size_t len = strcspn(command, " ");
	const char *name = skip_prefix(command + len, " hook ");

	if (!name && len > suffix_len)
		name = skip_prefix(command + (len -= suffix_len), HOOK_PROGRAM_SUFFIX " ");
	return name && !name[strspn(name, NAME_BYTES)] ? len : 0;
}

static bool is_system_shell(const char *exe)
{
	const char *name = skip_prefix(exe, "/usr/bin/") ?: skip_prefix(exe, "/bin/");

	return streq(name, "dash") || streq(name, "bash") || streq(name, "zsh");
}

/*
 * Any program called cgwarden counts, since that decides nothing but a tool.id. *is_our_hook spares
 * an exec the allow lists, so it takes this collector's own program, or a shell that only runs
 * that.
 */
static enum own_use own_use_of(const struct process *process, bool *is_our_hook)
{
	struct command_words words = process_words(process);
	AUTO(free) char *command = NULL, *program = NULL;
	const char *first = words_shift(&words.arguments);
	bool trusted = !process->deleted && !process->memfd;

	if (words.shell_script.len) {
		command = xstrdup(words.shell_script.data);
		trusted &= strlist_count(process->argv) == 3 && is_system_shell(process->exe);
	} else if (streq(first, "mcp")) {
		return skip_prefix(path_basename(process->exe), "cgwarden") ? USE_RELAY : USE_NONE;
	} else {
		command = xprintf("%s %s", process->exe, streq(first, "hook") ? "hook " : "");
	}
	program = xstrndup(command, hook_command_read(command));
	if (!skip_prefix(path_basename(program), "cgwarden"))
		return USE_NONE;
	*is_our_hook = trusted && streq(program, host_own_program());
	return USE_HOOK;
}

static bool mentions_cgwarden(const struct process *process)
{
	return process->exe && process->argv.len &&
	       (strstr(process->exe, "cgwarden") ||
		memmem(process->argv.data, process->argv.len, STR_KEY("cgwarden")));
}

static bool reaches_our_socket(const struct sandbox *sandbox, const struct event *event)
{
	return event->kind == KIND_CONNECT && event->net.path &&
	       streq(event->net.path, sandbox->all->tool_socket) &&
	       event->net.peer.inside != FLAG_TRUE;
}

void join_before(struct sandbox *sandbox, struct event *event)
{
	const struct process *process = event->process;
	struct sandbox_tools *tools;
	enum own_use use = USE_NONE;
	bool is_our_hook = reaches_our_socket(sandbox, event);

	if (sandbox->tools)
		sandbox->tools->current = NULL;
	if (!process || !process->id || event->kind == KIND_TOOL ||
	    streq(event->call, kind_names[KIND_TOOL]))
		return;
	if (event->kind == KIND_EXEC && mentions_cgwarden(process))
		use = own_use_of(process, &is_our_hook);
	if (is_our_hook)
		event->hook = FLAG_TRUE;
	if (use == USE_RELAY)
		tool_calls_add_relay(&sandbox_tools(sandbox)->calls, process->id);
	tools = sandbox->tools;
	if (tools && use == USE_HOOK)
		tool_calls_disown(&tools->calls, process->id);
	if (!tools || use == USE_HOOK || is_our_hook)
		return;

	tools->current = tool_calls_follow(
		&tools->calls, event,
		event->kind == KIND_EXEC ? engine_preset(sandbox->all->engine, sandbox->info->id) :
					   NULL);
	event->tool.id = tools->current ? tools->current->tool.id : NULL;
	event->tool.name = tools->current ? tools->current->tool.name : NULL;
}

/* For a command of the model's that belongs to no call. */
static void silence_check(struct sandbox *sandbox, const struct process *shell)
{
	struct sandbox_tools *tools = sandbox->tools;
	/* Each open call may be behind one command, without that being known. */
	size_t spared = tool_calls_count_open(&tools->calls);

	if (streq(command_words(shell->argv).shell_script.data, shell->command))
		spared += BARE_COMMANDS_SPARED;
	if (++tools->unreported <= spared || tools->silence_said)
		return;
	tools->silence_said = true;
	recorder_gap(
		sandbox->all->recorder, sandbox->info,
		"the agent runs commands that its hooks do not report, so its tool calls are not checked; the kernel's gates still hold");
}

void join_after(struct sandbox *sandbox, const struct event *event, bool opened_request)
{
	struct sandbox_tools *tools = sandbox->tools;

	if (!tools)
		return;
	if (opened_request)
		remarks_note_request(&tools->remarks, tools->current, event);
	if (event->kind == KIND_APPROVAL && event->op == OP_PROCEED)
		remarks_note_proceed(&tools->remarks, &tools->calls, event);
	/* A tool call that is refused gets its reason in the reply. */
	if (event->kind == KIND_RESULT && event->reason && event->call &&
	    !streq(event->call, kind_names[KIND_TOOL]))
		remarks_add_refusal(&tools->remarks, &tools->calls, tools->current, event);
	if (tools->expects_reports && event->kind == KIND_EXEC && event->process &&
	    event->process->command && !tools->current && !event_is_path_miss(event))
		silence_check(sandbox, event->process);
}

void join_restore(struct sandbox *sandbox, const struct event *record)
{
	if (record->kind == KIND_TOOL && !record->tool.via && sandbox->info->agent)
		sandbox_tools(sandbox)->expects_reports = true;
	if (sandbox->tools || record->kind == KIND_TOOL || record->tool.id)
		tool_calls_restore(&sandbox_tools(sandbox)->calls, record);
}

struct tool_use join_intent(const struct sandbox *sandbox, const struct event *event)
{
	struct tool_use intent = { event->tool.id, event->tool.name, event->tool.input };
	const struct tool_call *call;

	if (!sandbox->tools)
		return intent;
	call = tool_calls_find(&sandbox->tools->calls, event->tool.id);
	if (call && event->op != OP_CALL)
		return call->tool;
	intent.text = sandbox->tools->calls.prompt;
	return intent;
}
