/* Runs one job: a listing, a snapshot, a diff, an undo, or expiry. */
#pragma once

#include "common/protocol/snapshot_job.h"

/*
 * Answers on client_fd, reports on collector_fd; either may be -1. It changes the process's
 * credentials and signal handling, so the job needs a process of its own. Without a collector, it
 * freezes a live sandbox itself during an undo.
 */
void job_run(const char *state, const struct snapshot_job *job, int client_fd, int collector_fd);
