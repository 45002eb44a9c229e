/*
 * A sandbox's witness is an extended attribute of its cgroup. It lives in the kernel for as long as
 * the cgroup does, needs no disk, and is not rolled back with a backup, so a starting collector can
 * check the journal against it (collector/takeover.h).
 *
 * Its value is a packed start record with these meanings: seq is that of the last record which a
 * journal must have to account for the sandbox; state is the sandbox's as of that record; enforced
 * is false under a profile that only observes; by says what sort of collector tends it, and reason
 * is the path of that collector's configuration. A second attribute is there while a freeze is
 * ours, so that we never lift one that something else made.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

#define TENDED_BY_DAEMON "daemon"
#define TENDED_BY_RUN "run"
#define SEQ_IN_DOUBT INT64_MAX /* which no journal has */

/* Chooses the attributes' names for this state folder. */
void witness_init(struct sandboxes *all);
/* -ENODATA if the cgroup has none, as after an earlier release. */
int witness_read(const struct sandboxes *all, int cgroup_fd, struct arena *arena,
		 struct event *witness);
void witness_write(struct sandbox *sandbox, int64_t seq);
/* Says that the sandbox's last record is one that a journal must have. */
void witness_require_last(struct sandbox *sandbox);
/* Brings the witness up to date, as far as the records have been flushed. */
void witness_update(struct sandbox *sandbox);
void witness_remove(const struct sandbox *sandbox);

void witness_set_frozen(const struct sandbox *sandbox, bool by_us);
bool witness_says_frozen(const struct sandbox *sandbox);
