/*
 * Reads the kernel's ring in order, and keeps it from overflowing: while the collector is behind,
 * an enforcing sandbox that has used more than its share is frozen until the ring is empty. What
 * is lost all the same, the kernel counts, and it becomes a gap record.
 */
#pragma once

#include "collector/egress/egress.h"
#include "collector/gate/gate.h"

struct intake {
	struct gatekeeper *gatekeeper;
	struct sandboxes *sandboxes;
	struct egress *egress;
	bool behind; /* as of the start of this stretch of the ring */
	bool slowed_any;
	/*
	 * By pid, the sandbox's id of each process that has connected to a Unix socket since the
	 * control socket last had nobody waiting. It tells a caller from one that has taken its
	 * pid.
	 */
	struct table unix_callers;
};

/* Has the loop watch the ring, unless the journal is failing. */
void intake_listen(struct intake *intake);
/* Handles all that has happened up to now; false if there was nothing. Not while failing. */
bool intake_drain(struct intake *intake);
/* The same, failing or not: before a sandbox ends. */
bool intake_drain_always(struct intake *intake);
