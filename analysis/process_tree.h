/*
 * The programs that one sandbox ran, each under the one that started it. A fork that never ran a
 * program of its own, such as a subshell, counts as its parent. A node is always made after its
 * parent, so no input can make a circle; and no walk recurses, since a sandbox chooses the depth.
 *
 * A harness's prompts stand under it, each with the tool calls that followed, and each call with
 * the programs that it started. The programs of cgwarden's own hook are left out.
 */
#pragma once

#include "analysis/outcome.h"

struct process_node {
	struct process_node *parent, *first_child, *last_child, *sibling;
	struct process_node *newer; /* the next that was made */
	const void *data; /* the caller's */
	bool shown;

	/* The rest is unset in a leaf. */
	const char *command; /* cut, and safe to display */
	uint64_t process, argv; /* hashes */
	int64_t pid, started, ended, signal;
	struct opt exit_code;
	enum outcome outcome; /* of its exec; none if that came before the first record */
	const char *result; /* why its exec failed */
	bool tried_again,
		retry; /* another try at the same command follows; one was refused before */
	enum level level;
	enum action action;
	int64_t index; /* its place in the JSON that was last written */
	enum op tool; /* OP_PROMPT or OP_CALL, if it stands for that and not for a program */
	const struct process_node *call; /* that it is, or lies under */
	struct process_node *prompt; /* the latest that this program has reported */
};

/* It starts out zeroed, which sets no limit. */
struct process_tree {
	size_t plain_max, max; /* beyond the first, only programs with findings are added */
	struct arena arena;
	struct process_node root; /* stands for the sandbox */
	struct process_node *oldest, *newest;
	struct table by_process, by_argv; /* from a hash to the latest program that has it */
	struct table last_tries; /* from a process's hash to its latest exec that did not happen */
	struct table calls; /* from a tool call's id to the latest that has it */
	size_t count;
	int64_t omitted;
};

/*
 * Takes each record of the sandbox, with what outcomes_add() returned for it, which may be NULL.
 * For an exec it returns the new node, even if the exec was refused; for one that had already
 * failed when it was recorded, and for other records, the program that made the call. It returns
 * NULL for a record without a process, and beyond the limits.
 */
struct process_node *process_tree_add(struct process_tree *tree, const struct event *event,
				      struct call_outcome *call);
/* Whether process_tree_add() makes a node for the record itself, if there is room. */
bool process_tree_has_node_for(const struct event *event);
/* A node for the caller's own use, under a program, or under the sandbox if parent is NULL. */
struct process_node *process_tree_add_leaf(struct process_tree *tree, struct process_node *parent);
/* Has process_tree_walk() visit the node and its ancestors. */
void process_node_show(struct process_node *node);
/* Depth first. A root has depth 1, and last says that no shown sibling follows. */
void process_tree_walk(const struct process_tree *tree,
		       void (*visit)(const struct process_node *node, size_t depth, bool last,
				     void *context),
		       void *context);
/* An array of the programs, parents first, without the tries at other folders of PATH. */
void process_tree_to_json(struct process_tree *tree, const char *key, struct buf *json);
void process_tree_free(struct process_tree *tree);
