/* Counts what a role's recorded runs did, and writes that as a baseline
 * (rules/baseline/baseline.h).
 */
#pragma once

#include "common/record/event.h"

struct survey;

struct survey *survey_new(void);
void survey_free(struct survey *survey);
DEFINE_AUTO(struct survey *, survey_free)

/* Takes each call that took effect. Every sandbox is one run. */
void survey_add(struct survey *survey, const struct event *call);
size_t survey_runs(const struct survey *survey);
/* Appends the baseline, as YAML or as one JSON object; a profile loads both. */
void survey_write(const struct survey *survey, bool json, struct buf *out);
