/* Records arranged under the processes that made them, for events --tree. */
#pragma once

#include "cli/print.h"
#include "common/base/table.h"

/* It starts out zeroed. */
struct tree {
	struct arena arena;
	struct table sandboxes, processes; /* to the node that now stands for each */
	struct tree_node *oldest, *newest;
	struct buf key;
};

/* Give it every record, for the ancestry; those that are wanted show, with their ancestors. */
void tree_add(struct tree *tree, const struct event *event, bool wanted);
void tree_print(struct tree *tree, struct printer *printer);
void tree_free(struct tree *tree);
