/* The programs that a sandbox ran, each under the one that started it. */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"

/* Starts out zeroed. */
struct process_tree {
	struct arena arena;
	struct program *programs; /* in order of appearance: a parent comes before its children */
	size_t count;
	struct table by_process, by_command; /* to the latest program's index, plus one */
	int64_t omitted;
};

void process_tree_add(struct process_tree *tree, const struct event *event);
void process_tree_to_json(const struct process_tree *tree, const char *key, struct buf *json);
void process_tree_free(struct process_tree *tree);
