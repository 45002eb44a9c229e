/*
 * Reads a workspace into objects. It reads only files whose inode, size or times differ from the
 * previous snapshot's, or whose times could not be trusted then. It follows no link, and the caller
 * has become the sandbox's user.
 */
#pragma once

#include "snapshots/store.h"

#define SCAN_ENTRIES_MAX 1000000

enum scan_purpose {
	SCAN_SAVE,
	/*
	 * Before an undo, which must work on a workspace that has been filled up or locked: only
	 * what is newly read counts against the limit, and the user's own unreadable files are
	 * read.
	 */
	SCAN_RESCUE,
	SCAN_COMPARE, /* files are only named by their content, and not stored */
};

struct scan {
	enum scan_purpose purpose;
	struct store *store;
	struct objects *objects;
	const struct entry *previous; /* the root of an earlier snapshot, or NULL */
	struct snapshot *snapshot; /* has the workspace; receives root, reason and the counts */

	struct buf unsaved; /* a strlist of paths; "" stands for too many to list */
	int64_t newest_change; /* the latest ctime of anything new or other than before */
};

/* workspace_fd is negative for a workspace that has been removed. */
int scan_workspace(struct scan *scan, int workspace_fd, struct error *err);
