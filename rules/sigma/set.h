/* The inside of a rule set. Documents are read one by one, and then linked to each other. */
#pragma once

#include "rules/sigma/correlation.h"
#include "rules/sigma/index.h"

#define SET_RULES_MAX 20000

struct rule {
	struct sigma_rule meta; /* first, so that one converts to the other */
	/* The detection, with its filters. Of a correlation only the filters, or NULL. */
	const struct expr *expr;
	struct correlation *correlation;
	const struct rule *replaces; /* an earlier one with its id */
	const struct yaml *document, *examples;
	unsigned int views; /* of the events that can make it hit */
	bool skipped;
	bool generated; /* a correlation that names it has generate */
	enum {
		LINK_NEW,
		LINK_OPEN,
		LINK_DONE
	} link;
	int depth; /* of the chain of correlations under it */
	size_t filter_count;
	struct strlist covers; /* names of rules that would find the same thing again, later */
	uint64_t matched_round, hit_round;
	size_t matched_reading; /* the first under which it matched in that round */
	struct sigma_hit *hit; /* in that round */
};

struct filter {
	const struct yaml *rules; /* NULL: any */
	const struct expr *expr;
	unsigned int views;
};

struct sigma_set {
	uint64_t stamp;
	struct arena arena; /* holds the YAML too */
	struct regex_pool *regexes;
	struct tools tools;
	struct rule **rules;
	size_t rule_count;
	struct table by_id, by_name;
	struct table filters; /* by id */
	struct rule **correlations; /* each after those that it names */
	struct sigma_summary summary;
	struct buf warnings;
	struct index *indexes[VIEW_COUNT];

	struct subject subject;
	uint64_t round; /* counts events, so that marks need no clearing */
	struct sigma_hit *hits;
	size_t hit_count;
	struct buf tried; /* for the debug log */
};

static inline const struct rule *rule_of(const struct sigma_rule *rule)
{
	return (const struct rule *)rule;
}

struct builder set_builder(struct sigma_set *set, struct error *err);
int document_read(struct sigma_set *set, const struct yaml *document, struct error *err);
int set_link(struct sigma_set *set, struct error *err);
/* Matches set->subject, leaving set->hits and the rules' marks. */
void set_match(struct sigma_set *set, struct sigma_state *state);
/* Whether no rule can match an exit with status 0. */
bool clean_exits_match_nothing(struct sigma_set *set);
int examples_check(const struct yaml *examples, struct error *err);
