/*
 * The one path from something that a sandbox did to its findings, risk and action. Rules, allow
 * lists, limits and thresholds all raise findings, and only findings act.
 */
#pragma once

#include "rules/engine/account.h"

/* Memory that is used again for each event. It starts out zeroed. */
struct scratch {
	/* Two, since a decision's texts are still in use while the record that follows it is
	 * scored. */
	struct arena arenas[2];
	unsigned int turn;
	struct buf key, subject, text;
	struct agent_call agent;
};

/* Empties the older arena, and returns it. */
struct arena *scratch_turn(struct scratch *scratch);
void scratch_free(struct scratch *scratch);

/* event is a call, a usage record or a result record. Fills all of decision but its state. */
void score_event(struct account *account, struct scratch *scratch, struct event *event,
		 struct decision *decision);
/* What the lsm gate must ask about, so that it passes nothing that a rule would stop. */
void score_path_filter(const struct account *account, struct path_filter *filter);
