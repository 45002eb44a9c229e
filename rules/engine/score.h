/*
 * The one path from something that a sandbox did to its findings, risk and action. Rules, allow
 * lists, limits and thresholds all raise findings, and only findings act.
 */
#pragma once

#include "rules/engine/findings.h"

/* event is a call, a usage record or a result record. Fills all of decision but its state. */
void score_event(struct account *account, struct scratch *scratch, struct event *event,
		 struct decision *decision);
/* What the lsm gate must ask about, so that it passes nothing that a rule would stop. */
/* Whether a call that the rule matches must wait at its gate. workspace may be NULL. */
bool score_rule_may_hold(const struct profile *profile, const char *workspace,
			 const struct sigma_rule *rule);
void score_path_filter(const struct account *account, struct path_filter *filter);
