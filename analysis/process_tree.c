#include "analysis/process_tree.h"

#include "common/base/json.h"
#include "common/base/text.h"

/* Beyond the first bound, only programs with findings are added. */
#define PROGRAMS_PLAIN_MAX 5000
#define PROGRAMS_MAX 7000
#define COMMAND_MAX 500
#define RESULT_DISTANCE 256 /* programs that may start between a gated exec and its result */

struct program {
	size_t parent; /* an index plus one; 0 for a root */
	const char *command, *process;
	const char *id, *result; /* of a gated exec's record, and why it failed */
	int64_t pid, started, ended, signal;
	struct opt exit_code;
	enum level level;
	enum action action;
};

static size_t program_of(const struct process_tree *tree, const char *process_id)
{
	return process_id ? (uintptr_t)table_get(&tree->by_process, STR_KEY(process_id)) : 0;
}

/* A fork that has not run a program of its own, such as a subshell, still has its parent's argv. */
static size_t program_running(const struct process_tree *tree, struct strlist argv)
{
	uint64_t key = hash_bytes(argv.data ?: "", argv.len, 0);

	return argv.len ? (uintptr_t)table_get(&tree->by_command, KEY(key)) : 0;
}

static size_t parent_of(const struct process_tree *tree, const struct process *process)
{
	return program_of(tree, process->id)		    ?:
		       program_of(tree, process->parent.id) ?:
		       program_running(tree, process->parent.argv);
}

static const char *command_text(struct arena *arena, const struct process *process)
{
	AUTO(buf_free) struct buf text = { 0 };
	size_t len = COMMAND_MAX;

	if (process->argv.len)
		text_add_command(&text, process->argv);
	else if (process->exe)
		text_add_visible(&text, process->exe, strlen(process->exe));
	if (text.len <= len)
		return arena_strdup(arena, buf_str(&text));
	while (len && (text.data[len] & 0xc0) == 0x80)
		len--;
	return arena_printf(arena, "%.*s…", (int)len, text.data);
}

static size_t program_add(struct process_tree *tree, const struct event *event)
{
	const struct process *process = event->process;
	size_t parent = parent_of(tree, process);
	uint64_t key;

	if (tree->count >= (event->finding_count ? PROGRAMS_MAX : PROGRAMS_PLAIN_MAX)) {
		tree->omitted += event->kind == KIND_EXEC;
		return 0;
	}
	key = hash_bytes(process->argv.data ?: "", process->argv.len, 0);
	*ARRAY_PUSH(tree->programs, tree->count) = (struct program){
		.parent = parent,
		.command = command_text(&tree->arena, process),
		.id = event->gate ? arena_strdup(&tree->arena, event->id) : NULL,
		.process = arena_strdup(&tree->arena, process->id),
		.pid = process->pid,
		.started = event->time,
	};
	if (process->id)
		table_put(&tree->by_process, STR_KEY(process->id), (void *)(uintptr_t)tree->count);
	table_put(&tree->by_command, KEY(key), (void *)(uintptr_t)tree->count);
	return tree->count;
}

/* A program that took its process over by exec ends with it, as do those that it replaced. */
static void program_end(struct process_tree *tree, size_t index, const struct event *event)
{
	const struct process *process = event->process;

	if (index && tree->programs[index - 1].pid == process->pid) {
		tree->programs[index - 1].exit_code = process->exit_code;
		tree->programs[index - 1].signal = process->signal;
	}
	for (; index && tree->programs[index - 1].pid == process->pid;
	     index = tree->programs[index - 1].parent)
		tree->programs[index - 1].ended = event->time;
}

/* A gated exec that then fails leaves its process to the program that had it. */
static void program_fail(struct process_tree *tree, const struct event *result)
{
	for (size_t index = tree->count; index && tree->count - index < RESULT_DISTANCE; index--) {
		struct program *program = &tree->programs[index - 1];

		if (!program->id || !streq(program->id, result->ref))
			continue;
		program->result = arena_strdup(&tree->arena, result->result);
		if (program->process)
			table_put(&tree->by_process, STR_KEY(program->process),
				  (void *)(uintptr_t)program->parent);
		return;
	}
}

void process_tree_add(struct process_tree *tree, const struct event *event)
{
	const struct process *process = event->process;
	struct program *program;
	size_t index;

	if (event->kind == KIND_RESULT)
		program_fail(tree, event);
	if (!process || event->kind == KIND_RESULT)
		return;
	if (event->kind == KIND_EXIT) {
		program_end(tree, program_of(tree, process->id), event);
		return;
	}
	if (event->kind == KIND_EXEC) {
		if (event->result && !streq(event->result, "ok"))
			return;
		index = program_add(tree, event);
	} else {
		index = program_of(tree, process->id)		     ?:
				program_running(tree, process->argv) ?:
								       program_add(tree, event);
	}
	if (!index)
		return;
	program = &tree->programs[index - 1];
	if (event->enforced != FLAG_FALSE)
		program->action = MAX(program->action, event->action);
	for (size_t i = 0; i < event->finding_count; i++)
		program->level = MAX(program->level, event->findings[i].level);
}

void process_tree_to_json(const struct process_tree *tree, const char *key, struct buf *json)
{
	json_open_array(json, key);
	for (size_t i = 0; i < tree->count; i++) {
		const struct program *program = &tree->programs[i];

		json_open(json, NULL);
		if (program->parent)
			json_int(json, "parent", (int64_t)program->parent - 1);
		json_int(json, "pid", program->pid);
		json_str(json, "command", program->command);
		json_int(json, "started", program->started / NS_PER_MS);
		if (program->ended)
			json_int(json, "ended", program->ended / NS_PER_MS);
		if (program->exit_code.set)
			json_int(json, "exit_code", program->exit_code.value);
		if (program->signal)
			json_int(json, "signal", program->signal);
		json_str(json, "result", program->result);
		json_str(json, "level", program->level ? level_names[program->level] : NULL);
		json_str(json, "action", program->action ? action_names[program->action] : NULL);
		json_close(json);
	}
	json_close_array(json);
}

void process_tree_free(struct process_tree *tree)
{
	arena_free(&tree->arena);
	free(tree->programs);
	table_free(&tree->by_process, NULL);
	table_free(&tree->by_command, NULL);
}
