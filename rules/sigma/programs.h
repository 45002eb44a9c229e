/*
 * What the rules could make of an exec when only its program is known.
 *
 * A program is plain if it is no shell, interpreter or launcher, and no rule can hit an exec of it
 * whose arguments lack certain texts. The path filter looks for those. Silent rules may still match
 * it, and the correlations that they feed then leave room for only so many execs.
 */
#pragma once

#include "rules/sigma/sigma.h"

/* Appends, to a strlist, the texts that rules look for in the arguments of any program. */
void programs_list_texts(struct sigma_set *set, struct buf *texts);
/*
 * Whether the process's exe, invoked and argv[0] make a plain program. If so, this sets the silent
 * rules that may match it in may_match, which has a place for each rule of the set.
 */
bool program_is_plain(struct sigma_set *set, const struct process *process,
		      const struct path_filter *filter, bool *may_match);
/* How many execs that match only those rules can come before one could complete a correlation. */
int64_t programs_room(const struct sigma_set *set, const struct sigma_state *state,
		      const bool *may_match, int64_t now);
