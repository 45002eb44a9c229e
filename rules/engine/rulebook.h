/*
 * A rulebook is a stack of policies (rules/engine/policy.h), compiled: one set of rules and the
 * profiles that go with it. Both policies and rulebooks are shared by content and counted, and
 * rulebooks that differ only in profiles share their rules. Neither changes once it is made, so
 * another thread may build on one for as long as the cache's own thread holds it.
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
	_Atomic size_t refs;
	const char *text;
	size_t len;
	struct cJSON *document;
	struct presets *presets; /* once it has served as the collector's policy */
};

struct rulebook {
	struct rulebook_cache *cache; /* NULL if an equal one has its place there */
	_Atomic size_t refs;
	struct arena arena;
	struct policy *layers[LAYER_COUNT]; /* each may be NULL */
	struct sigma_set *set;
	struct rulebook *lender; /* of the set; NULL if it is this one's own */
	bool has_pack;
	const struct presets *presets; /* the collector's, or NULL */
	struct profile *profiles;
	size_t profile_count;
	const char *description; /* see rulebook_description() */
};

void rulebook_cache_free(struct rulebook_cache *cache);
/* Lets another cache find a book, which the caller holds until rulebook_cache_merge(). */
void rulebook_cache_lend(struct rulebook_cache *borrower, struct rulebook *book);
/* Moves over what was made in `from`, and makes that forget what it was lent. */
void rulebook_cache_merge(struct rulebook_cache *to, struct rulebook_cache *from);

int policy_get(struct rulebook_cache *cache, const char *text, size_t len, struct policy **out,
	       struct error *err);
void policy_put(struct policy *policy); /* policy may be NULL */
DEFINE_AUTO(struct policy *, policy_put)

int rulebook_get(struct rulebook_cache *cache, struct policy *const layers[LAYER_COUNT],
		 struct rulebook **out, struct error *err);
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
/* A JSON object: rules, skipped, warnings, profiles, digest. The first call works it out. */
const char *rulebook_description(struct rulebook *book);
