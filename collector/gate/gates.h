/* Which gate holds each class of a sandbox's calls. */
#pragma once

#include "common/base/json.h"
#include "rules/engine/engine.h"
#include "sandbox-hooks/keeper/filter.h"

struct collector;

/* The classes for which a seccomp filter would be the best gate. */
unsigned int gates_filter_wanted(const struct collector *collector,
				 const struct profile_traits *traits);
/*
 * filtered is what the sandbox's seccomp filter notifies. Fills gates in any case, and fails if
 * the profile requires one that is missing.
 */
int gates_choose(const struct collector *collector, const struct profile_traits *traits,
		 unsigned int filtered, enum gate gates[CLASS_COUNT], struct error *err);
unsigned int gates_classes(const enum gate gates[CLASS_COUNT], enum gate gate);

void gates_to_pairs(const enum gate gates[CLASS_COUNT], struct buf *pairs);
void gates_from_pairs(struct strlist pairs, enum gate gates[CLASS_COUNT]);
