/*
 * Records a harness's report, and finds what to answer. A call passes through the rules as a gated
 * system call does (collector/gate/gate.h), but it is never restarted: its hook waits for the
 * reply.
 */
#pragma once

#include "collector/tools/join.h"

/* One report on its way to a reply. Zero the rest. */
struct tool_verdict {
	struct claim claim;
	pid_t reporter;

	/* Set once a call may go on as soon as the workspace has been saved. */
	char record_id[EVENT_ID_SIZE];
	bool approved;
	enum flag snapshot;

	struct buf text; /* for the model */
};

/*
 * Everything that the sandbox did before must have been scored, and it must not be stopped. After
 * VERDICT_HOLD, call again when it has gone on.
 */
enum verdict tool_verdict_reach(struct tool_verdict *verdict, struct sandbox *sandbox);
