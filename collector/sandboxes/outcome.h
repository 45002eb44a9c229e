/*
 * Records an event of a sandbox and carries out the decision: the freezer, the request, the
 * records that report them, the hooks, and word to whoever is attached. Every cause, be it a call,
 * a timer or a person, goes through here.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* The decision's pointers are cleared; its why stays in sandbox->why. */
struct decision outcome_record(struct sandbox *sandbox, struct event *event,
			       char id[EVENT_ID_SIZE]);
/* For a request that the engine has forgotten: -EALREADY and who answered it, or -ENOENT. */
int outcome_late_answer(const struct collector *collector, const char *request, struct error *err);
/* Feeds the engine its timers that are due; returns the wall time of the next, or 0. */
int64_t outcome_run_timers(struct collector *collector);
