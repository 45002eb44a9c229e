/*
 * The collector's side of the snapshot worker (snapshots/worker.h): a queue of jobs, and a socket
 * in the loop for each one that runs. A sandbox's jobs run one after another. Each job ends in
 * exactly one call of done(), also if its process dies or falls silent, and never from within
 * snapshot_tasks_add().
 */
#pragma once

#include "collector/loop.h"
#include "common/protocol/snapshot_job.h"
#include "common/record/event.h"

#define SNAPSHOT_CLIENTS_MAX 64

struct snapshot_listener {
	void (*record)(void *context, struct event *record);
	/* The job's hold has ended. */
	void (*release)(void *context, const struct snapshot_job *job);
	void (*done)(void *context, const struct snapshot_job *job,
		     const struct snapshot_report *report);
	void *context;
};

struct snapshot_tasks;

struct snapshot_tasks *snapshot_tasks_new(struct loop *loop, const char *state,
					  const struct snapshot_listener *listener);
/* Takes the records that have been sent. Running jobs keep their further ones for the next
 * collector. */
void snapshot_tasks_free(struct snapshot_tasks *tasks);

void snapshot_tasks_start_worker(struct snapshot_tasks *tasks);
bool snapshot_tasks_are_full(const struct snapshot_tasks *tasks); /* of clients' jobs */
/*
 * Copies the job and its live sandbox, which may be NULL, and takes client_fd, which may be -1.
 * hold is how long the sandbox waits for it: 0 for not at all, DURATION_NEVER until it is done, and
 * otherwise until the workspace has been read.
 */
void snapshot_tasks_add(struct snapshot_tasks *tasks, struct snapshot_job *job,
			const struct sandbox_info *sandbox, int client_fd, int64_t hold);
/* Has old snapshots removed from time to time, if there is a store. Each job renews the settings.
 */
void snapshot_tasks_schedule_expiry(struct snapshot_tasks *tasks,
				    const struct snapshot_settings *settings);
