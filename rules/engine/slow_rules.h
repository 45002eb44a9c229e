/* Finds the rules that defeat the kernel's path filter, so that their authors can be told. */
#pragma once

#include "rules/engine/policy.h"

/*
 * Appends a line to a strlist for each such rule that a profile of the policy lets hold a call.
 * with_leases adds those that only report, and so keep calls from passing under a lease.
 */
int slow_rules_list(const struct policy_sources *sources, bool with_leases, struct buf *lines,
		    struct error *err);
