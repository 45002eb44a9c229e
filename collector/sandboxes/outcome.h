/*
 * Records an event of a sandbox and carries out the decision: the freezer, the request, the
 * records that report them, the hooks, and word to whoever is attached. Every cause, be it a call,
 * a timer or a person, goes through here.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* id receives the record's, and may be NULL. The reason for the verdict stays in sandbox->why. */
enum verdict outcome_record(struct sandbox *sandbox, struct event *event, char *id);
/* Suspends a sandbox that cannot be accounted for, unless it only observes, and says why. */
void outcome_hold_in_doubt(struct sandbox *sandbox, const char *doubt);
/* At a sandbox's first traced call: suspends it if its container is in quarantine. */
void outcome_keep_quarantine(struct sandbox *sandbox);

struct past_answer {
	uid_t owner; /* of the sandbox */
	char text[]; /* "was already approved by WHO" */
};

/* For a request that the engine has forgotten, by its id or its seq; or NULL. */
const struct past_answer *outcome_past_answer(const struct sandboxes *all, const char *request);
/* Feeds the engine its timers that are due; returns how long it is until the next, or 0. */
int64_t outcome_run_timers(struct sandboxes *all);
