/*
 * The one path from something that a sandbox did to its findings, risk and action. Rules, allow
 * lists, limits and thresholds all raise findings, and only findings act.
 */
#pragma once

#include "rules/engine/findings.h"

/* event is a call, a usage record or a result record. Fills all of decision but its state. */
void score_event(struct account *account, struct scratch *scratch, struct event *event,
		 struct decision *decision);
/* workspace may be NULL. */
bool rule_wants_snapshot(const struct profile *profile, const char *workspace,
			 const struct sigma_rule *rule);
/* Such a rule says nothing against honest work, and raises no finding. */
bool rule_is_only_for_snapshots(const struct profile *profile, const struct sigma_rule *rule);
