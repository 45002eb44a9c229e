/*
 * Turns the paths that a job used into patterns that a rerun of the job will match too: names
 * that it made up as it ran become wildcards, and everything else stays exact.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/table.h"

/* What is known of the file system from a recording. It starts out zeroed. */
struct file_history {
	struct table written; /* paths that the job made or changed */
	struct table gone; /* that it deleted or renamed away */
	struct table settled; /* folders that were there before it */
	struct table homes; /* its workspaces, and the folders above them */
	struct buf commands; /* a strlist of the arguments that it was started with */
	struct table agents; /* the names of the coding agents that it ran, up to a first dash */
};

void file_history_free(struct file_history *history);
void file_history_note_write(struct file_history *history, const char *path);
void file_history_note_gone(struct file_history *history, const char *path, bool folder);
/* A file that could be read or run. */
void file_history_note_found(struct file_history *history, const char *path);
void file_history_note_home(struct file_history *history, const char *folder);

/*
 * Appends sorted glob_match_path() patterns for the keys of paths to a strlist. With widen, a
 * folder that the job removed, or that has a great many of them, is taken whole.
 */
void patterns_derive(const struct file_history *history, const struct table *paths, bool widen,
		     struct buf *out);
