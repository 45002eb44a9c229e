/* One sandbox in brief, as its records tell it: who it is, its state, and its risk over time. */
#pragma once

#include "common/record/event.h"

struct risk_point {
	int64_t time, risk;
};

struct outline {
	size_t curve_max; /* the caller's choice; a multiple of 4 */
	struct arena arena;
	const struct event *identity; /* its start record, or the first that was seen */
	enum sandbox_state state;
	int64_t started, ended, latest;
	int64_t risk, peak_risk, findings, interventions;
	uint64_t last_stopped; /* a hash of the process and argv of the latest exec that was stopped
				*/
	struct risk_point *curve;
	size_t curve_len;
};

/* Takes the sandbox's records in order. It needs only those with findings or an op. */
void outline_add(struct outline *outline, const struct event *event);
/* Before outline_add(): whether this is the exec just stopped, denied again further along PATH. */
bool outline_is_retry(const struct outline *outline, const struct event *event);
/* These add members to an open JSON object. The second adds only "history". */
void outline_describe(const struct outline *outline, struct buf *json);
void outline_describe_curve(const struct outline *outline, struct buf *json);
void outline_free(struct outline *outline);

/* Whether the decision did more than alert, or under observe would have. */
static inline bool event_intervenes(const struct event *event)
{
	return event->action > ACTION_ALERT;
}
