/* The engine's own state, shared by the files that implement rules/engine/engine.h. */
#pragma once

#include "rules/engine/score.h"

struct engine {
	struct rulebook_cache cache;
	struct rulebook *book; /* for a sandbox that brings no policy */
	struct table accounts; /* by the sandbox's id */
	struct policy *overlay;
	char *overlay_profile;

	/* None of the rest is part of a checkpoint. */
	struct scratch scratch;
	uint64_t last_stamp;
	struct account *last_account; /* of the sandbox with that stamp */
	bool timer_known;
	int64_t timer; /* the earliest of all, or 0 */
	struct account *timer_account;
	int trouble;
	struct error trouble_text;
	/* What the last record may still point into. */
	struct account *ended;
	struct arena retired;
};

/* The rulebook of these policies, with the overlay on top. */
int engine_rulebook(struct engine *engine, struct policy *collector, struct policy *start,
		    struct policy *set, struct rulebook **out, struct error *err);
/* Puts the account under the book, with the profile that it names or else the default. */
void engine_bind(struct engine *engine, struct account *account, struct rulebook *book);
