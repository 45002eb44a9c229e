#include "rules/engine/agent.h"

#include <stdio.h>

#include "common/record/command.h"
#include "common/record/shell.h"
#include "rules/engine/fingerprint.h"
#include "rules/engine/stored.h"

#define DNS_PORT 53
#define OUTER_SHELLS_MAX 4
#define NO_COMMAND ":" /* the shell's word for doing nothing */

/*
 * An exec is seen before it happens, and may fail or be tried again. So a process keeps the role
 * that it had before, to be judged from there if the same arguments come again.
 */
struct member {
	enum agent_role role, role_before;
	struct fingerprint argv;
};

/* Written events may have only pids. */
struct process_key {
	char text[64];
};

static struct process_key key_of(const char *id, int64_t pid)
{
	struct process_key key;

	if (id)
		snprintf(key.text, sizeof(key.text), "%s", id);
	else
		snprintf(key.text, sizeof(key.text), "%lld", (long long)pid);
	return key;
}

static struct member *member_add(struct agent *agent, const char *key)
{
	struct table *processes = &agent->processes;
	struct member *member = xalloc(sizeof(*member));

	if (processes->count >= AGENT_PROCESSES_MAX)
		free(table_remove(processes, processes->oldest->key, processes->oldest->key_len));
	free(table_put(processes, STR_KEY(key), member));
	return member;
}

/* A fork has no record, so it gets its parent's role when it is first seen. NULL for no role. */
static struct member *member_of(struct agent *agent, const struct process *process)
{
	struct process_key key = key_of(process->id, process->pid);
	struct member *member = table_get(&agent->processes, STR_KEY(key.text));
	struct process_key parent_key;
	const struct member *parent;
	enum agent_role role;

	if (member)
		return member;
	parent_key = key_of(process->parent.id, process->parent.pid);
	parent = table_get(&agent->processes, STR_KEY(parent_key.text));
	role = parent ? parent->role : ROLE_NONE;
	if (role != ROLE_AGENT && role != ROLE_HELPER)
		return NULL;
	member = member_add(agent, key.text);
	member->role = role;
	return member;
}

const struct process *agent_call_show(struct agent_call *call, const struct process *process,
				      const char *command)
{
	buf_truncate(&call->command, 0);
	buf_add_str(&call->command, command);
	call->shown_copy = *process;
	call->shown_copy.stamp = stamp_next();
	call->shown_copy.command = call->command.data;
	return &call->shown_copy;
}

/* argument points into the process's argv. */
static void command_cut(struct agent_call *out, const struct process *process, const char *argument,
			struct command_span span)
{
	const char *rest = argument + span.end;

	buf_truncate(&out->wrapper_argv, 0);
	buf_add(&out->wrapper_argv, process->argv.data,
		(size_t)(argument + span.start - process->argv.data));
	buf_add_str(&out->wrapper_argv, NO_COMMAND);
	buf_add(&out->wrapper_argv, rest, (size_t)(process->argv.data + process->argv.len - rest));
	out->wrapper_copy = *process;
	out->wrapper_copy.stamp = stamp_next();
	out->wrapper_copy.argv = strlist_of(&out->wrapper_argv);
	out->wrapper_copy.command = NULL;
	out->wrapper = &out->wrapper_copy;
}

/* The last argument of "... -c SCRIPT", or of a shell with a script of its own; else NULL. */
static const char *trailing_script(struct strlist argv, const char *own_script)
{
	const char *option = NULL, *last = NULL;

	STRLIST_EACH(argument, argv) {
		option = last;
		last = argument;
	}
	if (last == own_script || !(own_script || streq(option, "-c") || streq(option, "-lc")))
		return NULL;
	return last;
}

/* A program that is given "... SHELL -c SCRIPT" starts that shell, whose own exec will be judged.
 */
static void trailing_script_cut(struct agent_call *out, const struct process *process,
				const char *own_script)
{
	const char *last = trailing_script(process->argv, own_script);

	if (!last)
		return;
	command_cut(out, process, last, (struct command_span){ .end = strlen(last) });
	out->passes_command_on = true;
}

/* The command that stands at that place in a script, without its quotes; NULL if there is none. */
static const char *span_read(struct arena *arena, const char *script, struct command_span span)
{
	const char *command = arena_strndup(arena, script + span.start, span.end - span.start);

	if (span.quoted) {
		struct shell_script word = shell_parse(arena, arena_printf(arena, ": %s", command));

		if (word.cut || word.count != 1 || strlist_count(word.commands[0]->argv) != 2)
			return NULL;
		command = word.commands[0]->argv.data + sizeof(":");
	}
	return *command ? command : NULL;
}

static bool command_take(struct agent_call *out, const struct process *process, const char *script,
			 struct command_span span)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const char *command = span_read(&arena, script, span);

	if (!command)
		return false;
	out->shown = agent_call_show(out, process, command);
	if (span.start || script[span.end])
		command_cut(out, process, script, span);
	return true;
}

const char *agent_unwrap(struct arena *arena, const struct preset *preset, struct strlist argv)
{
	const char *script = trailing_script(argv, NULL) ?: command_words(argv).shell_script.data;
	struct command_span span;

	for (int depth = 0; script && depth < OUTER_SHELLS_MAX; depth++) {
		if (script_patterns_match(&preset->outer, script, &span))
			script = span_read(arena, script, span);
		else if (script_patterns_match(&preset->own, script, &span))
			return NULL;
		else if (script_patterns_match(&preset->wrappers, script, &span))
			return span_read(arena, script, span);
		else
			return preset->wrappers.count ? NULL : script;
	}
	return NULL;
}

/* The role of a shell that the agent or a helper starts, or anybody before a launch is seen. */
static enum agent_role shell_follow(struct agent *agent, const struct preset *preset,
				    const struct process *process, const char *script,
				    struct agent_call *out)
{
	struct command_span span = { .end = strlen(script) };
	bool is_outer = script_patterns_match(&preset->outer, script, &span);

	if (is_outer && agent->launched) {
		if (span.end)
			command_cut(out, process, script, span);
		else
			trailing_script_cut(out, process, script);
		out->passes_command_on = out->wrapper;
		return ROLE_HELPER;
	}
	if (!is_outer && script_patterns_match(&preset->own, script, &span))
		return ROLE_NONE;
	if (!is_outer && preset->wrappers.count &&
	    !script_patterns_match(&preset->wrappers, script, &span))
		out->wrapper_unknown = agent->wrapper_unknown = true;
	else if (command_take(out, process, script, span))
		agent->wrapper_known = true;
	/* Before the launch, a shell without a wrapper is the person's or a launcher's. */
	if (agent->launched || out->wrapper)
		agent->phase = PHASE_COMMANDING;
	return out->shown ? ROLE_COMMAND : ROLE_NONE;
}

static bool agent_is_running(const struct agent *agent)
{
	TABLE_EACH(entry, &agent->processes)
		if (((const struct member *)entry->value)->role == ROLE_AGENT)
			return true;
	return false;
}

static bool launch_follow(struct agent *agent, const struct process *process)
{
	struct process_key parent = key_of(process->parent.id, process->parent.pid);

	if (agent->launched ? !streq(parent.text, buf_str(&agent->launcher)) :
			      agent->phase != PHASE_STARTING)
		return false;
	if (!agent_is_running(agent))
		agent->phase = PHASE_STARTING;
	agent->launched = true;
	buf_truncate(&agent->launcher, 0);
	buf_add_str(&agent->launcher, parent.text);
	return true;
}

/* Returns the role in which the new program starts. */
static enum agent_role exec_follow(struct agent *agent, const struct preset *preset,
				   const struct process *process, bool program_created,
				   struct agent_call *out)
{
	struct process_key key = key_of(process->id, process->pid);
	struct member *member = member_of(agent, process);
	const char *script = command_words(process->argv).shell_script.data;
	bool is_agent = !program_created && programs_include(preset->programs, process);
	struct fingerprint argv;
	enum agent_role before;

	if (!agent->first.len)
		buf_add_str(&agent->first, key.text);
	if (!member) {
		if (is_agent && launch_follow(agent, process))
			return member_add(agent, key.text)->role = ROLE_AGENT;
		if (script && !agent->launched)
			shell_follow(agent, preset, process, script, out);
		return ROLE_NONE;
	}
	argv = fingerprint_make(0, process->argv.data, process->argv.len);
	before = memcmp(&argv, &member->argv, sizeof(argv)) == 0 ? member->role_before :
								   member->role;
	*member = (struct member){ .role_before = before, .argv = argv };
	if ((before != ROLE_AGENT && before != ROLE_HELPER) || program_created)
		return ROLE_NONE;
	if (script) {
		member->role = shell_follow(agent, preset, process, script, out);
	} else if (is_agent || programs_include(preset->helpers, process)) {
		member->role = is_agent ? before : ROLE_HELPER;
		trailing_script_cut(out, process, NULL);
	}
	return member->role;
}

static void excuses_gather(const struct agent *agent, const struct preset *preset,
			   const struct event *call, enum agent_role role, struct buf *excused)
{
	for (size_t i = 0; i < preset->housekeeping_count; i++) {
		const struct housekeeping *chore = &preset->housekeeping[i];
		const struct process *process = call->process;

		if (role != (chore->by_helpers ? ROLE_HELPER : ROLE_AGENT) ||
		    agent->phase > chore->until || !housekeeping_covers(chore, call))
			continue;
		/* A role comes with an exec that may have failed, so the program must be there too.
		 */
		if (!agent->launched || programs_include(preset->programs, process) ||
		    (chore->by_helpers && programs_include(preset->helpers, process)))
			buf_add(excused, chore->rules.data, chore->rules.len);
	}
}

void agent_follow(struct agent *agent, const struct preset *preset, const struct event *call,
		  bool program_created, struct agent_call *out)
{
	const struct process *process = call->process;
	enum agent_role role = ROLE_NONE;

	out->shown = out->wrapper = NULL;
	out->passes_command_on = out->wrapper_unknown = false;
	buf_truncate(&out->excused, 0);
	if (!preset || !process)
		return;
	if (call->kind == KIND_EXIT) {
		struct process_key key = key_of(process->id, process->pid);

		free(table_remove(&agent->processes, STR_KEY(key.text)));
		return;
	}
	if (call->kind == KIND_EXEC && (!call->result || streq(call->result, "ok"))) {
		/* A hook is neither the agent nor a command of the model's. */
		role = exec_follow(agent, preset, process, program_created || call->hook, out);
		/* What leads up to the launch, such as npx, was typed by the person too. */
		if (!agent->launched && agent->phase == PHASE_STARTING)
			role = ROLE_AGENT;
	} else if (agent->processes.count) {
		const struct member *member = member_of(agent, process);

		role = member ? member->role : ROLE_NONE;
	}
	if (agent->launched && call->kind == KIND_CONNECT && call->net.ip &&
	    !streq(call->net.protocol, "udp") && call->net.port.value != DNS_PORT)
		agent->phase = MAX(agent->phase, PHASE_CONNECTED);
	if (role == ROLE_AGENT || role == ROLE_HELPER)
		excuses_gather(agent, preset, call, role, &out->excused);
}

bool agent_report_wrapper(struct agent *agent, const struct event *call, bool asked_about)
{
	const struct process *process = call->process;

	if (!agent->wrapper_unknown || agent->wrapper_known || agent->wrapper_reported)
		return false;
	agent->wrapper_reported = asked_about || (call->kind == KIND_EXIT && process &&
						  streq(key_of(process->id, process->pid).text,
							buf_str(&agent->first)));
	return agent->wrapper_reported;
}

void agent_call_free(struct agent_call *call)
{
	buf_free(&call->excused);
	buf_free(&call->command);
	buf_free(&call->wrapper_argv);
}

void agent_free(struct agent *agent)
{
	table_free(&agent->processes, free);
	buf_free(&agent->first);
	buf_free(&agent->launcher);
}

void agent_save(const struct agent *agent, struct buf *out)
{
	save_str(out, buf_str(&agent->first));
	save_str(out, buf_str(&agent->launcher));
	save_int(out, agent->launched);
	save_int(out, agent->phase);
	save_int(out, agent->wrapper_known);
	save_int(out, agent->wrapper_unknown);
	save_int(out, agent->wrapper_reported);
	buf_add_varint(out, agent->processes.count);
	TABLE_EACH(entry, &agent->processes) {
		const struct member *member = entry->value;

		save_str(out, entry->key);
		save_int(out, member->role);
		save_int(out, member->role_before);
		fingerprint_save_digest(&member->argv, out);
	}
}

void agent_load(struct agent *agent, struct cursor *in)
{
	buf_add_str(&agent->first, load_str(in));
	buf_add_str(&agent->launcher, load_str(in));
	agent->launched = load_int(in, 1);
	agent->phase = (enum agent_phase)load_int(in, PHASE_COUNT - 1);
	agent->wrapper_known = load_int(in, 1);
	agent->wrapper_unknown = load_int(in, 1);
	agent->wrapper_reported = load_int(in, 1);
	for (size_t left = load_count(in, AGENT_PROCESSES_MAX); left && !in->bad; left--) {
		struct member *member = member_add(agent, load_str(in));

		member->role = (enum agent_role)load_int(in, ROLE_COUNT - 1);
		member->role_before = (enum agent_role)load_int(in, ROLE_COUNT - 1);
		member->argv = fingerprint_load(0, in, 2);
	}
}
