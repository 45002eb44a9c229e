/*
 * One sandbox's risk: a share for each rule, all decaying at one rate. It uses only integers, and
 * reading it changes nothing, so every machine computes the same value from the same findings.
 * Values are in thousandths of a point, rounded down. Time never runs backwards here.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/table.h"

#define RISK_SUBJECTS_MAX 2048

struct risk_share {
	char *rule;
	int64_t amount; /* billionths of a point, at the anchor */
};

struct risk {
	int64_t half_life; /* 0 until it is set */
	int64_t anchor; /* the time of the last change */
	int64_t total; /* of the shares */
	struct risk_share *shares;
	size_t share_count;
	struct table subjects; /* by a fingerprint of rule and subject: when it last added risk */
};

struct risk_charge {
	int64_t added;
	bool full; /* the rule now holds all that it may */
};

void risk_free(struct risk *risk);
void risk_set_half_life(struct risk *risk, int64_t now, int64_t half_life);

int64_t risk_at(const struct risk *risk, int64_t now);
/* The first moment from now on at which it is under the level; INT64_MAX if it never is. */
int64_t risk_time_under(const struct risk *risk, int64_t now, int64_t level);
/* The rule with the largest share, or NULL. */
const char *risk_main_rule(const struct risk *risk);

/* Adds weight once per subject (or NULL) and half-life, up to twice the weight for each rule. */
struct risk_charge risk_add(struct risk *risk, int64_t now, const char *rule, const char *subject,
			    int64_t weight);
/* Removes what is left of an amount that was added at that time. */
void risk_take_back(struct risk *risk, int64_t now, const char *rule, int64_t amount,
		    int64_t added);
/* Scales all shares down, if the total is above the level. */
void risk_lower(struct risk *risk, int64_t now, int64_t level);

void risk_save(const struct risk *risk, struct buf *out);
void risk_load(struct risk *risk, struct cursor *in, int version);
