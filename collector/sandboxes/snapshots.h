/*
 * When a sandbox's workspace is saved: at its first call, and before each call that the rules or an
 * approval say so for. A worker does the reading (snapshot_tasks.h), while sandbox->saving keeps
 * the sandbox frozen. Nothing here needs recovering: under a new collector a held call is decided
 * again.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"
#include "common/protocol/snapshot_job.h"

enum snapshot_verdict {
	SNAPSHOT_PASS,
	SNAPSHOT_WAIT, /* hold the call, and ask again at its retry */
	SNAPSHOT_UNSAVED, /* what the call touches could not be saved */
};

void snapshots_start(struct sandboxes *all);
/* Call it while the recorder is open and the sandboxes exist. Work under way goes on alone. */
void snapshots_stop(struct sandboxes *all);

/* True also for a home folder, until its first call has shown it to be one. */
bool snapshots_are_on(const struct sandbox *sandbox);
/* For a sandbox that has just been enrolled: has the worker ready for its first call. */
void snapshots_prepare(struct sandbox *sandbox);
/* Before the sandbox is removed. */
void snapshots_forget(struct sandbox *sandbox);
/* For each call and exit of the sandbox that is recorded, gated or not. */
void snapshots_note(struct sandbox *sandbox, const struct event *event);
/* For the record of a prompt. The sandbox waits for that snapshot as it does for its first. */
void snapshots_at_prompt(struct sandbox *sandbox, const struct event *prompt);
/*
 * Whether the verdict on a seccomp call must be kept back for now. That is how a command waits for
 * its first snapshot, which is cheaper than a freeze and does not look like one.
 */
bool snapshots_delay_verdict(const struct sandboxes *all, const char *sandbox_id);
/*
 * For each gated call that has been allowed, and again at its retry after SNAPSHOT_WAIT, with the
 * same id: that of its record. *reason is set with SNAPSHOT_UNSAVED, which an approved call never
 * gets.
 */
enum snapshot_verdict snapshots_before_call(struct sandbox *sandbox, const struct event *call,
					    const char *id, bool approved, const char **reason);
/* The pid of a process whose deletes will all get SNAPSHOT_PASS for so long, or zero. */
uint32_t snapshots_covered_deleter(const struct sandbox *sandbox, int64_t time);

/*
 * Starts a client's job, which answers on client_fd. That descriptor is taken, also on failure. Set
 * job->caller and job->by first. sandbox is the live one that the job names, or NULL.
 */
int snapshots_request(struct sandboxes *all, struct sandbox *sandbox, struct snapshot_job *job,
		      int client_fd, struct error *err);
