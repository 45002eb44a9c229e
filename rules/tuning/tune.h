/*
 * Turns people's judgements of findings into advice: Sigma filters for rules, and changes to
 * profiles for thresholds, allow lists and limits. An approval or "annotate false" speaks against
 * a finding; a denial or "annotate true" speaks for it, and vetoes advice that would hide it.
 */
#pragma once

#include "common/record/event.h"

#define ADVICE_EXAMPLES_MAX 10

struct profile;
struct tuner;

enum advice_kind {
	ADVICE_FILTER,
	ADVICE_THRESHOLD,
	ADVICE_ALLOW,
	ADVICE_REVIEW, /* of a limit or another built-in finding */
};

struct advice {
	enum advice_kind kind;
	const char *rule, *profile; /* a filter has no profile */
	const char *summary; /* one line for a person */
	const char *yaml; /* a Sigma filter, or a profile's thresholds; else NULL */
	int64_t findings; /* those that it answers */
	/* The records that it would have let through, and a line about each of the first few. */
	size_t passed_count;
	const char *passed[ADVICE_EXAMPLES_MAX];
};

struct tuner *tuner_new(void);
void tuner_free(struct tuner *tuner);
DEFINE_AUTO(struct tuner *, tuner_free)

/* First, every approval record. An annotation outweighs an answer, and a later one an earlier. */
void tuner_hear(struct tuner *tuner, const struct event *event);
/* Then every record, with the findings that it was stored with. */
void tuner_weigh(struct tuner *tuner, const struct event *event, const struct profile *profile);
/* Whether anyone spoke for the record's findings. */
bool tuner_upholds(const struct tuner *tuner, const struct event *event);
/* The advice lasts as long as the tuner. */
size_t tuner_advise(struct tuner *tuner, const struct advice **out);
/* How many actions get no advice because they were approved only once. */
size_t tuner_approved_once(const struct tuner *tuner);
/* Last, every record as for tuner_weigh(): it fills in what each advice would have let through. */
void tuner_collect(struct tuner *tuner, const struct event *event, const struct profile *profile);
