/*
 * The findings of one event, as they are gathered. Raising one applies the profile, what people
 * have granted and refused, and the risk.
 */
#pragma once

#include "rules/engine/account.h"

/* Tells, under --verbose, one step towards the verdict on a gated call. */
#define EXPLAIN(scoring, format, ...)                                                              \
	((scoring)->call->gate ?                                                                   \
		 log_debug("call %lld: " format, (long long)(scoring)->call->seq, ##__VA_ARGS__) : \
		 (void)0)

/* Memory that is used again for each event. It starts out zeroed. */
struct scratch {
	/* Two, since a decision's texts are still in use while the record that follows it is
	 * scored. */
	struct arena arenas[2];
	unsigned int turn;
	struct buf novel, usual; /* from baseline_compare() */
	struct buf key, subject, text;
	struct agent_call agent;
};

/* Empties the older arena, and returns it. */
struct arena *scratch_turn(struct scratch *scratch);
void scratch_free(struct scratch *scratch);

struct approval {
	const char *request, *by;
};

/* One event on its way to a decision. */
struct scoring {
	struct account *account;
	const struct profile *profile;
	struct scratch *scratch;
	const struct event *call; /* for a result record, the call that it reports on */
	bool holdable; /* it has yet to take effect */
	bool failed;
	int64_t risk_before;
	struct strlist excused; /* the rules that the agent's preset spares it */

	/* The rest is set up by the first finding. */
	struct arena *arena;
	size_t room, count;
	struct finding *findings;
	int64_t *added; /* the risk of each finding */
	bool has_key;
	struct request *retry_of;
	const struct refusal *refusal;
	struct approval approval; /* that spared it a question */
	bool risk_rose, risk_rose_freely;
};

/* A rule's name, or else its id. */
const char *rule_label(const struct sigma_rule *rule);

/* Sets up the arena, which a message needs before its finding is raised. */
void findings_prepare(struct scoring *scoring);
/* Only lists it, as the profile has it; NULL if the profile turns the rule off. */
struct finding *finding_add(struct scoring *scoring, const struct sigma_rule *rule,
			    enum action asked);
/* Lists it and adds its risk, unless it is excused or granted. A NULL message is the rule's own. */
void finding_raise(struct scoring *scoring, const struct sigma_rule *rule, enum action asked,
		   const char *message);
void builtin_raise(struct scoring *scoring, enum builtin builtin);
/* Refuses an action that a person has refused before. It comes before the other findings. */
void refusals_check(struct scoring *scoring);
