/* Derives the least-privilege profile of recorded sandboxes: what they did, and nothing else. */
#pragma once

#include "rules/baseline/survey.h"

struct learner;

/* With a survey, which may be NULL, it only picks the calls that count and passes them on. */
struct learner *learner_new(struct survey *survey);
void learner_free(struct learner *learner);
DEFINE_AUTO(struct learner *, learner_free)

/* Takes each record of those sandboxes in order. What was stopped and not approved is left out. */
void learner_add(struct learner *learner, const struct event *event);

/*
 * Appends the profile, as YAML or as one JSON object; --profile loads both. generalised is a
 * strlist, which receives a line for each entry that allows more than the job did.
 */
void learner_write(const struct learner *learner, bool json, struct buf *out,
		   struct buf *generalised);
/* Appends to a strlist the rules that will stop a rerun although the profile lists the action. */
void learner_obstacles(const struct learner *learner, struct buf *rules);
