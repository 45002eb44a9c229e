#include "cli/tree.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/process_tree.h"
#include "analysis/scorer.h"
#include "common/base/json.h"

#define MAX_INDENT 40

/* A node's data is its record as it will be printed: a line, or JSON. */
struct sandbox_tree {
	struct process_tree tree;
	const char *title;
	bool has_wanted;
};

struct walk {
	struct printer *printer;
	bool continues[MAX_INDENT]; /* at each depth, whether a sibling is still to come */
};

static void add_pid(struct printer *printer, int64_t pid)
{
	char text[sizeof("-9223372036854775808 ")];

	snprintf(text, sizeof(text), "%" PRId64 " ", pid);
	if (pid)
		printer_add(printer, COLOUR_DIM, text);
}

static const char *record_text(struct printer *printer, struct arena *arena,
			       const struct event *event, const struct call_outcome *call)
{
	size_t start = printer->out.len;

	if (printer->format) {
		event_to_json(&printer->out, event);
	} else {
		if (event->kind == KIND_EXEC && event->process)
			add_pid(printer, event->process->pid);
		printer_add_event(printer, event, call,
				  event->kind != KIND_EXEC && event->kind != KIND_TOOL);
	}

	const char *text = arena_strdup(arena, buf_str(&printer->out) + start);

	buf_truncate(&printer->out, start);
	return text;
}

static void print_json(const struct process_node *node, size_t depth, UNUSED bool last,
		       void *context)
{
	struct printer *printer = ((struct walk *)context)->printer;

	/* A program whose exec came before the first record has no record to print. */
	if (!node->data)
		return;
	buf_add(&printer->out, node->data, strlen(node->data) - 1);
	json_int(&printer->out, "depth", (int64_t)depth);
	json_close(&printer->out);
	printer_end_line(printer);
}

static void print_branch(const struct process_node *node, size_t depth, bool last, void *context)
{
	struct walk *walk = context;
	struct printer *printer = walk->printer;

	for (size_t i = 1; i < MIN(depth, MAX_INDENT); i++)
		buf_add_str(&printer->out, walk->continues[i] ? "│  " : "   ");
	if (depth < MAX_INDENT)
		walk->continues[depth] = !last;
	buf_add_str(&printer->out, last ? "└─ " : "├─ ");
	if (!node->data)
		add_pid(printer, node->pid);
	buf_add_str(&printer->out, node->data ?: node->command);
	/* A gated exec is recorded before it runs, so its line cannot say these. */
	if (node->outcome == OUTCOME_FAILED && node->result) {
		buf_add_str(&printer->out, "  ");
		printer_add(printer, COLOUR_DIM, node->result);
	} else if (node->outcome == OUTCOME_REFUSED || node->outcome == OUTCOME_HELD) {
		printer_add(printer, COLOUR_DIM, "  (did not run)");
	}
	printer_end_line(printer);
}

static void print_and_free(struct printer *printer, struct sandbox_tree *sandbox)
{
	struct walk walk = { .printer = printer };

	if (sandbox->has_wanted && !printer->format)
		printer_line(printer, COLOUR_BOLD, "%s", sandbox->title);
	process_tree_walk(&sandbox->tree, printer->format ? print_json : print_branch, &walk);
	process_tree_free(&sandbox->tree);
	free(sandbox);
}

static struct sandbox_tree *sandbox_tree_new(const struct sandbox_info *info)
{
	struct sandbox_tree *sandbox = xalloc(sizeof(*sandbox));

	sandbox->title = "no sandbox";
	if (info)
		sandbox->title =
			arena_printf(&sandbox->tree.arena, "%s (%s, %s)", info->name ?: "-",
				     info->id ?: "-", info->profile ?: "-");
	return sandbox;
}

void tree_printer_add(struct tree_printer *trees, const struct event *event, bool wanted)
{
	struct printer *printer = trees->printer;
	struct call_outcome *call = printer_follow(printer, event);
	const char *id = scorer_sandbox_id(event);
	struct sandbox_tree *sandbox = table_get(&trees->sandboxes, STR_KEY(id));

	if (!sandbox && !wanted && !event->process)
		return;
	if (!sandbox) {
		sandbox = sandbox_tree_new(event->sandbox);
		table_put(&trees->sandboxes, STR_KEY(id), sandbox);
	}

	struct process_tree *tree = &sandbox->tree;
	struct process_node *node = process_tree_add(tree, event, call);
	bool is_new_program = node && process_tree_has_node_for(event);

	if (wanted && !is_new_program)
		node = process_tree_add_leaf(tree, node);
	if (wanted || is_new_program)
		node->data = record_text(printer, &tree->arena, event, call);
	if (wanted)
		process_node_show(node);
	sandbox->has_wanted |= wanted;
	if (event->kind == KIND_SANDBOX && event->op == OP_END)
		print_and_free(printer, table_remove(&trees->sandboxes, STR_KEY(id)));
}

void tree_printer_finish(struct tree_printer *trees)
{
	TABLE_EACH(entry, &trees->sandboxes)
		print_and_free(trees->printer, entry->value);
	table_free(&trees->sandboxes, NULL);
}
