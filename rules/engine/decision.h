/* What the engine tells its callers. Its own parts fill these in, and need not know engine.h. */
#pragma once

#include "common/record/event.h"

/* What the collector must know of a profile. */
struct profile_traits {
	bool enforcing; /* false for observe and what extends it */
	unsigned int gate; /* a mask of classes */
	bool require_gates, require_identity, record_prompts;
	bool quarantine; /* a container's suspension outlasts its restart */
	int throttle_permille; /* the share of time that a throttled sandbox runs */
	int64_t throttle_at, pause_at, suspend_at; /* thousandths; 0 if there is none */
	struct {
		enum flag enabled; /* unset: on, unless the workspace is / or a home folder */
		struct strlist exclude;
		int64_t max_size; /* of one workspace; 0 for the default */
	} snapshots;
};

struct sandbox_view {
	const struct event *start; /* its start record, with the latest sandbox and gates */
	struct profile_traits traits;
	enum sandbox_state state;
	int64_t risk; /* thousandths, at the time asked for */
};

struct request_view {
	const struct event *event; /* its id is the request's */
	int64_t expires; /* 0: never */
	int64_t needed; /* different people, to approve it; 0 stands for one */
	struct strlist approvers; /* who have */
};

struct decision {
	enum verdict verdict; /* VERDICT_ALLOW unless the event has a gate */
	enum sandbox_state state; /* of the event's sandbox, afterwards */
	const struct request_view *request; /* one that this event opened */
	const char *why; /* for a refusal or a new state: one line with rule, message and reason */
	const char *remark; /* a line for the person who attends the sandbox, or NULL */
};
