/* Which gate holds each class of a sandbox's calls. */
#pragma once

#include "common/record/classes.h"
#include "rules/engine/engine.h"

/* The best gate that the host has and the configuration allows. configured may be GATE_NONE. */
enum gate gates_best(enum gate configured, bool has_lsm);
/* The classes for which a seccomp filter would be the best gate. */
unsigned int gates_filter_wanted(enum gate best, const struct profile_traits *traits);
/*
 * filtered is what the sandbox's seccomp filter notifies. Fills gates in any case, and fails if
 * the profile requires one that is missing.
 */
int gates_choose(enum gate best, const struct profile_traits *traits, unsigned int filtered,
		 enum gate gates[CLASS_COUNT], struct error *err);
unsigned int gates_classes(const enum gate gates[CLASS_COUNT], enum gate gate);
/* The classes that the profile wants held, and that have no gate. */
unsigned int gates_missing(const enum gate gates[CLASS_COUNT], const struct profile_traits *traits);

void gates_to_pairs(const enum gate gates[CLASS_COUNT], struct buf *pairs);
void gates_from_pairs(struct strlist pairs, enum gate gates[CLASS_COUNT]);
