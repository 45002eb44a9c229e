/*
 * A node is a sandbox, a process before its first exec, or a record. An exec stands for its process
 * from then on. A process that never called exec shows only if it has a record to show; otherwise
 * its children move up. Every walk is a loop, since a sandbox chooses the depth.
 */
#include "cli/tree.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/json.h"

#define MAX_INDENT 40

enum node_type {
	NODE_SANDBOX,
	NODE_PROCESS,
	NODE_RECORD,
};

struct tree_node {
	enum node_type type;
	const struct event *event; /* for the first two, any record that tells of it */
	struct tree_node *parent, *newer;
	struct tree_node *first_child, *last_child, *sibling;
	bool wanted, shown;
	bool placed; /* under its parent process, rather than just in its sandbox */
};

static struct tree_node *node_new(struct tree *tree, enum node_type type, struct tree_node *parent)
{
	struct tree_node *node = arena_alloc(&tree->arena, sizeof(*node));

	*node = (struct tree_node){ .type = type,
				    .parent = parent,
				    .placed = type != NODE_PROCESS };
	*(tree->newest ? &tree->newest->newer : &tree->oldest) = node;
	tree->newest = node;
	return node;
}

static struct tree_node *sandbox_node(struct tree *tree, const struct event *event)
{
	const struct sandbox_info *sandbox = event->sandbox;
	const char *key = sandbox && sandbox->name ? sandbox->name : "";

	if (sandbox && sandbox->id)
		key = sandbox->id;
	struct tree_node *node = table_get(&tree->sandboxes, STR_KEY(key));

	if (!node) {
		node = node_new(tree, NODE_SANDBOX, NULL);
		node->event = event_copy(&tree->arena, &(struct event){ .sandbox = sandbox });
		table_put(&tree->sandboxes, STR_KEY(key), node);
	}
	return node;
}

/* Leaves the process's key in tree->key. Written records may have only a pid. */
static struct tree_node *process_node(struct tree *tree, struct tree_node *sandbox, const char *id,
				      int64_t pid)
{
	uintptr_t scope = (uintptr_t)sandbox;

	buf_truncate(&tree->key, 0);
	buf_add(&tree->key, &scope, sizeof(scope));
	if (id)
		buf_add_str(&tree->key, id);
	else
		buf_add_int(&tree->key, pid);

	struct tree_node *node = table_get(&tree->processes, tree->key.data, tree->key.len);

	if (!node) {
		node = node_new(tree, NODE_PROCESS, sandbox);
		table_put(&tree->processes, tree->key.data, tree->key.len, node);
	}
	return node;
}

static bool is_within(const struct tree_node *node, const struct tree_node *ancestor)
{
	while (node && node != ancestor)
		node = node->parent;
	return node != NULL;
}

static struct tree_node *place_process(struct tree *tree, struct tree_node *sandbox,
				       const struct process *process)
{
	struct tree_node *parent = NULL;

	if (process->parent.id || process->parent.pid)
		parent = process_node(tree, sandbox, process->parent.id, process->parent.pid);

	const struct tree_node *before = tree->newest;
	struct tree_node *node = process_node(tree, sandbox, process->id, process->pid);

	if (!node->placed && parent && (tree->newest != before || !is_within(parent, node)))
		node->parent = parent;
	node->placed = true;
	return node;
}

void tree_add(struct tree *tree, const struct event *event, bool wanted)
{
	const struct process *process = event->process;
	bool known = process && (process->id || process->pid);
	bool exec = event->kind == KIND_EXEC;

	if (!known && !wanted)
		return;

	struct tree_node *parent = sandbox_node(tree, event);

	if (known)
		parent = place_process(tree, parent, process);
	if (!wanted && !exec)
		return;

	struct tree_node *node = node_new(tree, NODE_RECORD, parent);

	node->event = event_copy(&tree->arena, event);
	node->wanted = wanted;
	/* An exec that was refused or failed leaves the process as it was. */
	if (known && exec && event->action < ACTION_DENY &&
	    (!event->result || streq(event->result, "ok")))
		table_put(&tree->processes, tree->key.data, tree->key.len, node);
	if (!exec && parent->type == NODE_PROCESS && !parent->event)
		parent->event = node->event;
}

static void tree_link(struct tree *tree)
{
	for (struct tree_node *node = tree->oldest; node; node = node->newer)
		for (struct tree_node *up = node; node->wanted && up && !up->shown; up = up->parent)
			up->shown = true;
	for (struct tree_node *node = tree->oldest; node; node = node->newer) {
		if (!node->shown || !node->parent)
			continue;
		while (!node->parent->event)
			node->parent = node->parent->parent;

		struct tree_node *parent = node->parent;

		if (!node->event)
			continue;
		*(parent->last_child ? &parent->last_child->sibling : &parent->first_child) = node;
		parent->last_child = node;
	}
}

static void print_json(struct printer *printer, const struct tree_node *node, size_t depth)
{
	if (node->type != NODE_RECORD)
		return;
	event_to_json(&printer->out, node->event);
	buf_truncate(&printer->out, printer->out.len - 1);
	json_int(&printer->out, "depth", (int64_t)depth);
	json_close(&printer->out);
	printer_end_line(printer);
}

static void print_sandbox(struct printer *printer, const struct sandbox_info *sandbox)
{
	if (!sandbox)
		printer_line(printer, COLOUR_BOLD, "no sandbox");
	else
		printer_line(printer, COLOUR_BOLD, "%s (%s, %s)",
			     sandbox->name ? sandbox->name : "-", sandbox->id ? sandbox->id : "-",
			     sandbox->profile ? sandbox->profile : "-");
}

static void print_branch(struct printer *printer, const struct tree_node *node, const bool *open,
			 size_t depth)
{
	const struct event *event = node->event;
	bool is_process = node->type == NODE_PROCESS || event->kind == KIND_EXEC;
	char pid[sizeof("-9223372036854775808 ")];

	for (size_t i = 1; i < MIN(depth, MAX_INDENT); i++)
		buf_add_str(&printer->out, open[i] ? "│  " : "   ");
	buf_add_str(&printer->out, node->sibling ? "├─ " : "└─ ");
	if (is_process && event->process && event->process->pid) {
		snprintf(pid, sizeof(pid), "%" PRId64 " ", event->process->pid);
		printer_add(printer, COLOUR_DIM, pid);
	}
	if (node->type == NODE_PROCESS)
		event_describe(&printer->out,
			       &(struct event){ .kind = KIND_EXEC, .process = event->process });
	else
		printer_add_event(printer, event, !is_process);
	printer_end_line(printer);
}

static void print_from(struct printer *printer, const struct tree_node *node)
{
	bool open[MAX_INDENT] = { false };
	size_t depth = 0;

	while (node && !printer->failure) {
		if (printer->format)
			print_json(printer, node, depth);
		else if (depth)
			print_branch(printer, node, open, depth);
		else
			print_sandbox(printer, node->event->sandbox);
		if (depth < MAX_INDENT)
			open[depth] = node->sibling != NULL;
		if (node->first_child) {
			node = node->first_child;
			depth++;
			continue;
		}
		for (; node && !node->sibling; depth--)
			node = node->parent;
		node = node ? node->sibling : NULL;
	}
}

void tree_print(struct tree *tree, struct printer *printer)
{
	tree_link(tree);
	TABLE_EACH(entry, &tree->sandboxes) {
		const struct tree_node *sandbox = entry->value;

		if (sandbox->shown)
			print_from(printer, sandbox);
	}
}

void tree_free(struct tree *tree)
{
	table_free(&tree->sandboxes, NULL);
	table_free(&tree->processes, NULL);
	buf_free(&tree->key);
	arena_free(&tree->arena);
}
