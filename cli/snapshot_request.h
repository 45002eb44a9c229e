/* What snapshots, snapshot, diff and undo share: one request, with or without a collector. */
#pragma once

#include "cli/command.h"
#include "common/protocol/message.h"
#include "common/protocol/snapshot_client.h"

struct snapshot_answer {
	struct buf items; /* a strlist of JSON objects */
	cJSON *result;
};

/*
 * Adds the command's sandbox and paths to the message, and has the collector do the work, or does
 * it if none runs. Progress shows on a terminal. Items are printed afterwards, so that a pager
 * cannot hold a sandbox up.
 */
int snapshot_request_send(const struct cli *cli, struct message message,
			  struct snapshot_answer *answer, struct error *err);
void snapshot_answer_free_auto(struct snapshot_answer *answer);

/* Appends "3f2a9c1e (start, 2026-12-26 10:00:00 UTC)". */
void snapshot_describe(struct buf *out, const cJSON *snapshot);
/* Says on stderr what a snapshot lacks, if anything. */
void snapshot_warn_incomplete(const cJSON *snapshot);
/*
 * Prints the items of a diff or an undo: as they are under --json, else a line each, which opens
 * with words[0] to [2] for added, modified and deleted. Failures go to stderr.
 */
void snapshot_print_changes(const struct cli *cli, const struct snapshot_answer *answer,
			    const char *const words[3]);
