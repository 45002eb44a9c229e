/* How the decision on a record differs after it has been scored again. */
#pragma once

#include "common/record/event.h"

/* What a record said before it was scored again. It points into the record's own memory. */
struct old_decision {
	const struct finding *findings;
	size_t finding_count;
	struct opt risk;
	enum action action;
	enum flag enforced;
};

enum finding_change {
	FINDING_SAME,
	FINDING_NEW,
	FINDING_LOST,
	FINDING_CHANGED,
	FINDING_CHANGE_COUNT,
};

extern const char *const finding_change_names[FINDING_CHANGE_COUNT];

/* The index runs through the new findings and then the old. Returns false after the last. */
bool diff_finding_at(const struct old_decision *before, const struct event *event, size_t index,
		     enum finding_change *change, const struct finding **finding);
/* Whether the findings or the action differ. Risk alone does not count: it follows from those. */
bool diff_has_change(const struct old_decision *before, const struct event *event);
/* Whether something else would have been done to the call or the sandbox. An alert does nothing. */
bool diff_alters_history(const struct old_decision *before, const struct event *event);
/* Appends the record with a "diff" member. */
void diff_to_json(struct buf *out, const struct old_decision *before, const struct event *event,
		  bool diverges);
