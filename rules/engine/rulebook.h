/*
 * A rulebook is a stack of policies (rules/engine/policy.h), compiled: one set of rules and the
 * profiles that go with it. Both policies and rulebooks are shared by content and counted, and
 * rulebooks that differ only in profiles share their rules.
 */
#pragma once

#include "common/base/table.h"
#include "rules/engine/preset.h"
#include "rules/engine/profile.h"

enum layer {
	LAYER_COLLECTOR,
	LAYER_START, /* the payload of a sandbox's start record */
	LAYER_SET, /* of its latest set record that had one */
	LAYER_OVERLAY,
	LAYER_COUNT,
};

/* The policies and rulebooks in use. It starts out zeroed, and empties as they are put back. */
struct rulebook_cache {
	struct table policies, rulebooks;
};

struct policy {
	struct rulebook_cache *cache;
	size_t refs;
	const char *text;
	size_t len;
	struct cJSON *document;
	struct presets *presets; /* once it has served as the collector's policy */
};

struct rulebook {
	struct rulebook_cache *cache;
	size_t refs;
	struct arena arena;
	struct policy *layers[LAYER_COUNT]; /* each may be NULL */
	struct sigma_set *set;
	struct rulebook *lender; /* of the set; NULL if it is this one's own */
	bool has_pack;
	const struct presets *presets; /* the collector's, or NULL */
	struct profile *profiles;
	size_t profile_count;
};

void rulebook_cache_free(struct rulebook_cache *cache);

int policy_get(struct rulebook_cache *cache, const char *text, size_t len, struct policy **out,
	       struct error *err);
void policy_put(struct policy *policy); /* policy may be NULL */
DEFINE_AUTO(struct policy *, policy_put)
/* Whether it changes the rules, rather than only the profiles. It may be NULL. */
bool policy_has_rules(const struct policy *policy);

int rulebook_get(struct rulebook_cache *cache, struct policy *const layers[LAYER_COUNT],
		 struct rulebook **out, struct error *err);
/*
 * The same, with rules that were compiled for exactly these layers already. It takes the set, and
 * frees it if the book exists.
 */
int rulebook_adopt(struct rulebook_cache *cache, struct policy *const layers[LAYER_COUNT],
		   struct sigma_set *set, struct rulebook **out, struct error *err);
void rulebook_put(struct rulebook *book); /* book may be NULL */
DEFINE_AUTO(struct rulebook *, rulebook_put)

/* NULL, with err filled, if there is none of that name. */
const struct profile *rulebook_profile(const struct rulebook *book, const char *name,
				       struct error *err);
/* One of the set, or a built-in one; NULL if there is none. */
const struct sigma_rule *rulebook_rule(const struct rulebook *book, const char *id);
/* Fails if the profile overrides a rule that is neither here nor in a pack that was left out. */
int rulebook_check_names(const struct rulebook *book, const struct profile *profile,
			 struct error *err);
void rulebook_describe(const struct rulebook *book, struct buf *json);
