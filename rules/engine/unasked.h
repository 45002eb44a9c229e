/*
 * What a gate may pass without asking: the calls of which it is sure beforehand that score_event()
 * would let them go on. Whatever is added there to stop a call must be allowed for here.
 */
#pragma once

#include "rules/sigma/sigma.h"

struct account;
struct profile;

/* Whether a call that the rule matches must wait at its gate. workspace may be NULL. */
bool rule_may_hold(const struct profile *profile, const char *workspace,
		   const struct sigma_rule *rule);
/* Whether a match is a finding. */
bool rule_reports(const struct profile *profile, const struct sigma_rule *rule);
void unasked_path_filter(const struct account *account, struct path_filter *filter);
/* False if it is all but sure that nobody will be asked about this exec. It leaves no trace. */
bool exec_may_be_asked_about(const struct account *account, const struct event *exec);

/* The rest is for a lease (common/record/lease.h), which a sandbox may have only if this holds. */
bool unasked_allows_lease(const struct account *account);
bool unasked_exits_are_quiet(const struct account *account);
/*
 * Whether execs of this one's program may pass when the filter finds nothing in their arguments.
 * programs gathers what is known of those that may. It starts out empty, and again with new rules.
 */
bool unasked_admit_program(const struct account *account, const struct event *exec,
			   const struct path_filter *filter, struct buf *programs);
/* How many execs of those programs may pass before the next is scored. */
int64_t unasked_exec_room(const struct account *account, const struct buf *programs);
