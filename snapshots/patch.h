/* The change of one file as a unified diff, which the diff program works out. */
#pragma once

#include "snapshots/tree.h"

#define PATCH_FILE_MAX PIECE_SIZE

/*
 * Appends the patch from the saved file to the one in the workspace, either of which may be NULL.
 * Returns NULL, or why there is none. The caller has become the sandbox's user.
 */
const char *patch_make(struct objects *objects, int workspace_fd, const char *path,
		       const struct entry *then, const struct entry *now, struct buf *out);
