/* What the collector keeps of one sandbox's harness, from its first report or its hooked start. */
#pragma once

#include "collector/tools/remarks.h"

/* It starts out zeroed. */
struct sandbox_tools {
	struct tool_calls calls;
	struct remarks remarks;
	const struct tool_call *current; /* of the event that is being recorded */
	bool expects_reports; /* its agent is hooked */
	bool silence_said;
	size_t unreported; /* commands since the last report that belong to no call */
	/* Monotonic times, which each use moves on. None is allowed while they are too far ahead.
	 */
	int64_t reports_paid_until, snapshots_paid_until;
	int64_t classifier_failure_said; /* monotonic */
};

static inline void sandbox_tools_free(struct sandbox_tools *tools)
{
	if (!tools)
		return;
	tool_calls_free(&tools->calls);
	remarks_free(&tools->remarks);
	free(tools);
}
