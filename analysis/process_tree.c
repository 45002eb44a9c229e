#include "analysis/process_tree.h"

#include "common/base/json.h"
#include "common/base/text.h"

#define COMMAND_MAX 500

/* Written records may have only a pid. Zero stands for no process. */
static uint64_t process_key(const char *id, int64_t pid)
{
	if (id)
		return hash_bytes(STR_KEY(id), 0);
	return pid ? hash_bytes(KEY(pid), 1) : 0;
}

static uint64_t argv_key(struct strlist argv)
{
	return argv.len ? hash_bytes(argv.data, argv.len, 0) : 0;
}

static struct process_node *program_by(const struct table *table, uint64_t key)
{
	return key ? table_get(table, KEY(key)) : NULL;
}

/* A fork that has not run a program of its own is known by the argv that it inherited. */
static struct process_node *parent_program(const struct process_tree *tree,
					   const struct process *process)
{
	uint64_t parent = process_key(process->parent.id, process->parent.pid);

	return program_by(&tree->by_process, parent) ?:
		       program_by(&tree->by_argv, argv_key(process->parent.argv));
}

static const char *command_text(struct arena *arena, const struct event *event)
{
	const struct process *process = event->process;
	AUTO(buf_free) struct buf text = { 0 };
	size_t len = COMMAND_MAX;

	if (event->kind == KIND_TOOL)
		event_describe(&text, event);
	else if (process->command)
		text_add_visible(&text, STR_KEY(process->command));
	else if (process->argv.len)
		text_add_command(&text, process->argv);
	else if (process->exe)
		text_add_visible(&text, STR_KEY(process->exe));
	if (text.len <= len)
		return arena_strdup(arena, buf_str(&text));
	while (len && (text.data[len] & 0xc0) == 0x80)
		len--;
	return arena_printf(arena, "%.*s…", (int)len, text.data);
}

struct process_node *process_tree_add_leaf(struct process_tree *tree, struct process_node *parent)
{
	struct process_node *node = arena_alloc(&tree->arena, sizeof(*node));
	struct process_node *above = parent ?: &tree->root;

	node->parent = parent;
	node->call = above->call;
	if (above->last_child)
		above->last_child->sibling = node;
	else
		above->first_child = node;
	above->last_child = node;
	if (tree->newest)
		tree->newest->newer = node;
	else
		tree->oldest = node;
	tree->newest = node;
	return node;
}

static struct process_node *program_new(struct process_tree *tree, struct process_node *parent,
					const struct event *event)
{
	size_t max = event->finding_count ? tree->max : tree->plain_max;
	const struct process *process = event->process;
	struct process_node *program;

	if (max && tree->count >= max)
		return NULL;
	tree->count++;
	program = process_tree_add_leaf(tree, parent);
	program->command = command_text(&tree->arena, event);
	program->process = process_key(process->id, process->pid);
	program->argv = argv_key(process->argv);
	program->pid = process->pid;
	program->started = event->time;
	return program;
}

static void program_take_process(struct process_tree *tree, struct process_node *program)
{
	table_put(&tree->by_process, KEY(program->process), program);
	table_put(&tree->by_argv, KEY(program->argv), program);
}

/* A program has its process for as long as its exec is believed to have taken place. */
static void program_take_outcome(struct process_tree *tree, struct process_node *program,
				 const struct call_outcome *call)
{
	program->outcome = call->outcome;
	if (call->result[0] && !program->result)
		program->result = arena_strdup(&tree->arena, call->result);
	if (call->outcome == OUTCOME_DONE || call->outcome == OUTCOME_APPROVED) {
		if (!program->first_child)
			program_take_process(tree, program);
		return;
	}
	table_put(&tree->last_tries, KEY(program->process), program);
	if (program_by(&tree->by_process, program->process) == program)
		table_put(&tree->by_process, KEY(program->process), program->parent);
}

/* The program that a record other than an exec comes from. */
static struct process_node *program_of(struct process_tree *tree, const struct event *event)
{
	const struct process *process = event->process;
	uint64_t own = process_key(process->id, process->pid), argv;
	struct process_node *program = program_by(&tree->by_process, own), *parent;

	if (program)
		return program;
	argv = argv_key(process->argv);
	parent = parent_program(tree, process);
	if (parent && parent->argv == argv)
		return parent;
	program = program_by(&tree->by_argv, argv);
	if (program)
		return program;
	/* It was already running when the sandbox was enrolled. */
	program = program_new(tree, parent, event);
	if (program)
		program_take_process(tree, program);
	return program;
}

bool process_tree_has_node_for(const struct event *event)
{
	if (event->kind == KIND_TOOL)
		return event->process && event->op != OP_RESULT;
	return event->kind == KIND_EXEC && outcome_of_record(event) != OUTCOME_FAILED &&
	       (!event->hook || event->finding_count);
}

/* Where a record of a tool call goes, if its program is not under that call already. */
static struct process_node *place_in_call(const struct process_tree *tree,
					  struct process_node *program, const struct event *event)
{
	struct process_node *call =
		event->tool.id ? table_get(&tree->calls, STR_KEY(event->tool.id)) : NULL;

	return call && !(program && program->call == call) ? call : program;
}

static struct process_node *add_report(struct process_tree *tree, const struct event *event,
				       struct call_outcome *call)
{
	struct process_node *harness = program_of(tree, event), *node;

	if (event->op == OP_RESULT)
		return place_in_call(tree, harness, event);
	node = program_new(tree,
			   event->op == OP_CALL && harness && harness->prompt ? harness->prompt :
										harness,
			   event);
	if (!node)
		return NULL;
	node->tool = event->op;
	node->pid = 0;
	node->process = 0;
	if (event->op == OP_PROMPT && harness)
		harness->prompt = node;
	if (event->op == OP_CALL && event->tool.id) {
		node->call = node;
		node->outcome = outcome_of_record(event);
		table_put(&tree->calls, STR_KEY(event->tool.id), node);
		if (call)
			call->owner = node;
	}
	return node;
}

static struct process_node *add_exec(struct process_tree *tree, const struct event *event,
				     struct call_outcome *call)
{
	const struct process *process = event->process;
	struct call_outcome alone = { .outcome = outcome_of_record(event) };
	struct process_node *program, *earlier;
	struct process_node *caller =
		program_by(&tree->by_process, process_key(process->id, process->pid)) ?:
			parent_program(tree, process);

	if (alone.outcome == OUTCOME_FAILED)
		return caller;
	/* All that the hook does counts as the harness's, as a subshell's does. */
	if (!process_tree_has_node_for(event)) {
		uint64_t own = process_key(process->id, process->pid);

		if (caller)
			table_put(&tree->by_process, KEY(own), caller);
		return caller;
	}
	program = program_new(tree, place_in_call(tree, caller, event), event);
	if (!program) {
		tree->omitted++;
		return NULL;
	}
	/* A shell that fails to run a command goes on to the next folder of PATH. */
	earlier = program_by(&tree->last_tries, program->process);
	if (earlier && earlier->argv == program->argv) {
		earlier->tried_again = true;
		program->retry = earlier->retry || earlier->outcome == OUTCOME_REFUSED;
	}
	if (call)
		call->owner = program;
	program_take_outcome(tree, program, call ?: &alone);
	return program;
}

/* A program that took its process over by exec ends with it, as do those that it replaced. */
static struct process_node *add_exit(struct process_tree *tree, const struct event *event)
{
	const struct process *process = event->process;
	uint64_t own = process_key(process->id, process->pid);
	struct process_node *last = program_by(&tree->by_process, own);

	if (!last)
		return parent_program(tree, process);
	if (last->process == own) {
		last->exit_code = process->exit_code;
		last->signal = process->signal;
	}
	for (struct process_node *up = last; up && up->process == own; up = up->parent)
		up->ended = event->time;
	/* A written record's pid may be used again. */
	if (!process->id)
		table_remove(&tree->by_process, KEY(own));
	return last;
}

struct process_node *process_tree_add(struct process_tree *tree, const struct event *event,
				      struct call_outcome *call)
{
	const struct process *process = event->process;
	struct process_node *program;

	if (call && call->kind == KIND_EXEC && call->owner) {
		program_take_outcome(tree, call->owner, call);
		return process ? call->owner : NULL;
	}
	if (call && call->kind == KIND_TOOL && call->owner) {
		((struct process_node *)call->owner)->outcome = call->outcome;
		return process ? call->owner : NULL;
	}
	if (!process || (!process->id && !process->pid && event->kind != KIND_EXEC))
		return NULL;
	if (event->kind == KIND_EXIT)
		return add_exit(tree, event);
	/* The process in an exec's result is the program that did not start. */
	if (event->kind == KIND_RESULT && streq(event->call, kind_names[KIND_EXEC]))
		return parent_program(tree, process);
	if (event->kind == KIND_EXEC)
		program = add_exec(tree, event, call);
	else if (event->kind == KIND_TOOL)
		program = add_report(tree, event, call);
	else
		program = place_in_call(tree, program_of(tree, event), event);
	if (!program || (event->kind == KIND_EXEC && outcome_of_record(event) == OUTCOME_FAILED))
		return program;
	if (event->enforced != FLAG_FALSE)
		program->action = MAX(program->action, event->action);
	for (size_t i = 0; i < event->finding_count; i++)
		program->level = MAX(program->level, event->findings[i].level);
	return program;
}

void process_node_show(struct process_node *node)
{
	for (; node && !node->shown; node = node->parent)
		node->shown = true;
}

static const struct process_node *first_shown(const struct process_node *node)
{
	while (node && !node->shown)
		node = node->sibling;
	return node;
}

void process_tree_walk(const struct process_tree *tree,
		       void (*visit)(const struct process_node *node, size_t depth, bool last,
				     void *context),
		       void *context)
{
	const struct process_node *node = first_shown(tree->root.first_child);
	size_t depth = 1;

	while (node) {
		const struct process_node *next = first_shown(node->first_child);

		visit(node, depth, !first_shown(node->sibling), context);
		if (next)
			depth++;
		while (!next && node && !(next = first_shown(node->sibling))) {
			node = node->parent;
			depth--;
		}
		node = next;
	}
}

/* Of the tries at one command, the first that was refused tells the story, or else the last. */
static bool is_extra_try(const struct process_node *program)
{
	if (program->first_child)
		return false;
	if (program->outcome == OUTCOME_FAILED)
		return program->retry || (program->tried_again && !program->action);
	return program->outcome == OUTCOME_REFUSED && program->retry;
}

static void program_to_json(const struct process_node *program, struct buf *json)
{
	json_open(json, NULL);
	if (program->parent)
		json_int(json, "parent", program->parent->index);
	json_int(json, "pid", program->pid);
	json_str(json, "command", program->command);
	json_str(json, "tool", program->tool ? op_names[program->tool] : NULL);
	json_int(json, "started", program->started / NS_PER_MS);
	if (program->ended)
		json_int(json, "ended", program->ended / NS_PER_MS);
	if (program->exit_code.set)
		json_int(json, "exit_code", program->exit_code.value);
	if (program->signal)
		json_int(json, "signal", program->signal);
	json_str(json, "outcome", program->outcome ? outcome_names[program->outcome] : NULL);
	json_str(json, "result", program->result);
	json_str(json, "level", program->level ? level_names[program->level] : NULL);
	json_str(json, "action", program->action ? action_names[program->action] : NULL);
	json_close(json);
}

void process_tree_to_json(struct process_tree *tree, const char *key, struct buf *json)
{
	int64_t count = 0;

	json_open_array(json, key);
	for (struct process_node *node = tree->oldest; node; node = node->newer) {
		if (!node->command || is_extra_try(node))
			continue;
		node->index = count++;
		program_to_json(node, json);
	}
	json_close_array(json);
}

void process_tree_free(struct process_tree *tree)
{
	arena_free(&tree->arena);
	table_free(&tree->by_process, NULL);
	table_free(&tree->by_argv, NULL);
	table_free(&tree->last_tries, NULL);
	table_free(&tree->calls, NULL);
}
