/* Lists what differs between a snapshot and the workspace as it has just been scanned. */
#pragma once

#include "snapshots/tree.h"

enum selection {
	SELECTED_NOT,
	SELECTED_BELOW, /* only some of what is in it */
	SELECTED_WHOLE,
};

/* paths are relative to the workspace; none at all, or "", select everything. */
enum selection path_selection(struct strlist paths, const char *path);
/* Whether diff and undo pass over the pair. Either may be NULL. */
bool pair_is_left_out(const struct entry *then, const struct entry *now);
/* Contents, type and mode count; times and owners do not. Either may be NULL. */
bool pair_is_same(const struct entry *then, const struct entry *now);

struct comparison {
	struct objects *objects;
	struct strlist paths;
	/*
	 * Called for each change, with NULL for the side that lacks the path. A folder that was
	 * added or deleted is named only if nothing in it is.
	 */
	void (*visit)(void *context, const char *path, const struct entry *then,
		      const struct entry *now);
	void *context;
};

int compare_workspace(const struct comparison *comparison, const struct entry *then,
		      const struct entry *now, struct error *err);
