/* A correlation as it is written, and the windows that it keeps in each sandbox. */
#pragma once

#include "rules/sigma/expr.h"
#include "rules/sigma/judged.h"

#define CORRELATION_RULES_MAX 64
#define CORRELATION_GROUP_BY_MAX 8
#define CORRELATION_VALUES_MAX 10000 /* the largest count that value_count can be asked about */

enum correlation_type {
	CORRELATION_EVENT_COUNT,
	CORRELATION_VALUE_COUNT,
	CORRELATION_VALUE_SUM,
	CORRELATION_VALUE_AVG,
	CORRELATION_VALUE_PERCENTILE,
	CORRELATION_VALUE_MEDIAN,
	CORRELATION_TEMPORAL,
	CORRELATION_TEMPORAL_ORDERED,
};

struct rule;

struct member {
	const struct yaml *reference;
	struct rule *rule;
	const struct sigma_rule *meta; /* of that rule, as are the views */
	unsigned int views;
	bool completes; /* an event of this rule can make the correlation hit */
	/* With aliases, each rule has its own fields. */
	struct field_ref group_by[CORRELATION_GROUP_BY_MAX];
	struct field_ref value;
};

struct correlation {
	enum correlation_type type;
	const struct yaml *node;
	struct member *members;
	size_t member_count, group_by_count;
	int64_t timespan;
	struct bound {
		enum comparison comparison;
		double number;
	} bounds[COMPARE_GTE + 1];
	size_t bound_count;
	double percentile;
	bool measures_share; /* a value_percentile without a percentile: how often this value occurs
			      */
	bool generate;
	uint64_t shape; /* a hash of all that gives a window's contents their meaning */
};

/* The members' rules are left to the linker, which then calls correlation_bind_fields(). */
int correlation_parse(struct builder *builder, const struct yaml *document,
		      struct correlation **out);
int correlation_bind_fields(struct builder *builder, struct correlation *correlation);

/* Adds an event that the members in the mask matched; returns whether the condition now holds. */
bool window_feed(struct sigma_state *state, const char *id, const struct correlation *correlation,
		 uint64_t matched, struct subject *subject);
/* How many events that match only those members are sure not to make the condition hold. */
int64_t window_room(const struct sigma_state *state, const char *id,
		    const struct correlation *correlation, uint64_t members, int64_t now);
/* Drops the windows of correlations that the set lacks, if it is not the set last followed. */
void state_follow(struct sigma_state *state, const struct sigma_set *set);
struct judged *state_judged(struct sigma_state *state);
