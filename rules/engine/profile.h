/*
 * A profile with its "extends" chain applied, bound to one set of rules. Maps merge along the
 * chain, and lists replace. docs/profiles.md describes the keys.
 */
#pragma once

#include "rules/baseline/baseline.h"
#include "rules/engine/allow.h"
#include "rules/engine/decision.h"
#include "rules/engine/limit.h"
#include "rules/engine/votes.h"

#define PROFILE_DEFAULT "standard"

/*
 * A name means the last profile that has it. In "extends" it means the last other one that is not
 * in a higher layer: so a file can be called dev and extend dev, and built-in profiles stay as
 * they are whatever is laid over them.
 */
struct profile_source {
	const char *name;
	const struct yaml *map;
	int layer; /* 0 for the built-in ones */
};

/* How a profile treats one rule. Zeroed: as it is written. */
struct treatment {
	uint8_t action; /* an enum action */
	bool shadow, off;
};

struct profile {
	const char *name;
	struct profile_traits traits;
	int64_t sensitivity; /* thousandths */
	int64_t half_life, approval_timeout, suspend_timeout; /* each may be DURATION_NEVER */
	int64_t thresholds[THRESHOLD_COUNT]; /* thousandths; 0 if there is none */
	const struct quorum *quorums; /* its "approvers" */
	struct allow allow;
	const struct baseline *baseline; /* NULL if it has none */
	const struct limit *limits;
	size_t limit_count;
	struct treatment builtins[BUILTIN_COUNT];
	struct treatment *rules; /* by index in the set */
	/* Members of "rules" and "approvers" that name nothing in the set, but for those of
	 * built-in profiles. */
	const struct stray_name *strays;
};

struct stray_name {
	const struct yaml *node;
	const struct stray_name *next;
};

/* Resolves sources[index]. The profile lives in the arena, and points into the sources' nodes. */
int profile_resolve(struct arena *arena, const struct profile_source *sources, size_t count,
		    size_t index, const struct sigma_set *set, struct profile *profile,
		    struct error *err);
/* Lays more settings over a resolved profile. */
int profile_amend(struct arena *arena, const struct profile_source *source,
		  const struct sigma_set *set, struct profile *profile, struct error *err);

/* rule is one of the set's, or a built-in one. */
struct treatment profile_treatment(const struct profile *profile, const struct sigma_rule *rule);
/* What a finding that asks for this action leads to; ACTION_NONE if it is off or in shadow. */
enum action profile_action(const struct profile *profile, const struct sigma_rule *rule,
			   enum action asked);
