/* The mounts that a process sees, from /proc/PID/mountinfo. A table starts out zeroed. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "common/base/buf.h"

struct mount {
	uint64_t id, parent;
	dev_t device;
	const char *root; /* the folder of its file system that it shows */
	const char *point; /* where it does so */
	const char *type;
	bool writable;
};

struct mounts {
	FILE *file; /* stays open, to tell of changes */
	struct arena strings;
	struct mount *items;
	size_t count;
};

/* Reads the table of a process (0: ours), and later reads it again if it has changed. */
void mounts_update(struct mounts *mounts, pid_t pid);
void mounts_free(struct mounts *mounts); /* leaves it zeroed */

static inline void mounts_free_auto(struct mounts *mounts)
{
	mounts_free(mounts);
}

/* The mount that a path without links leads into, or NULL. */
const struct mount *mounts_find(const struct mounts *mounts, const char *path);
/* Adds to a strlist the paths at which we see a file, given by its place in a file system. */
void mounts_add_names(struct mounts *ours, dev_t device, const char *fs_path, struct buf *names);
