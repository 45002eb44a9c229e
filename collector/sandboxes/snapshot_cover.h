/*
 * Decides which calls of a sandbox need a snapshot of their own.
 *
 * A snapshot covers the process that it was taken for. That process's further deletes need no new
 * one while they follow closely and nobody has written their file since, so "rm -r" costs one.
 *
 * Snapshots with only discarding between them form a series, such as those for "git reset --hard"
 * and a "git clean" after it. Undo goes back to the first of the last series. Any other write in
 * the workspace ends a series.
 */
#pragma once

#include "common/base/table.h"
#include "common/protocol/snapshot_job.h"
#include "common/record/event.h"

struct workspace_view {
	const char *path;
	struct strlist exclude;
};

/* It starts out zeroed. */
struct cover {
	struct table processes; /* by id: those that a snapshot was taken for */
	struct table written; /* since the last snapshot: a path's hash to its writer's */
	bool written_overflowed;
	char series[SNAPSHOT_ID_DIGITS + 1]; /* empty once it has ended */
	int64_t discarded_until;
	/* The process whose delete was last found to be covered, and its pid. */
	struct covered_process *deleter;
	int64_t deleter_pid;

	/* Of the last snapshot for a call. */
	int64_t taken_at;
	char *reason; /* NULL if it is complete */
	struct buf unsaved; /* a strlist of the paths that it lacks */
};

enum cover_state {
	COVER_ENOUGH,
	COVER_NEEDED, /* call cover_begin(), and take a snapshot */
	COVER_LACKING, /* the snapshot lacks something that the call touches, for cover->reason */
};

void cover_note(struct cover *cover, struct workspace_view workspace, const struct event *event);
enum cover_state cover_check(struct cover *cover, struct workspace_view workspace,
			     const struct event *call, const char *id, bool approved);
/* The pid of a process none of whose deletes will need a snapshot for so long, or zero. */
int64_t cover_deleter(const struct cover *cover, int64_t time);
/* Fills in the job's series. */
void cover_begin(struct cover *cover, const struct event *call, const char *id, bool approved,
		 struct snapshot_job *job);
void cover_taken(struct cover *cover, const struct snapshot_report *report);
/* Forgets everything, and frees it. */
void cover_reset(struct cover *cover);
