/* All that the engine knows of one sandbox, and the changes of its state. */
#pragma once

#include "rules/engine/agent.h"
#include "rules/engine/created.h"
#include "rules/engine/grant.h"
#include "rules/engine/request.h"
#include "rules/engine/risk.h"
#include "rules/engine/rulebook.h"

struct account {
	struct arena arena; /* of start and resolvers */
	const struct event *start; /* its sandbox is never NULL */
	struct strlist resolvers;
	bool declared; /* a start or set record named its profile */

	struct rulebook *book;
	const struct profile *profile;
	const struct preset *preset; /* NULL if it runs no known agent */
	const char *profile_name; /* as rules see it */

	int64_t now;
	struct risk risk;
	unsigned int crossed; /* the thresholds that have acted since risk was last under them */
	struct sigma_state *correlations;
	struct limit_window *windows; /* one for each of the profile's limits */
	size_t window_count;
	struct agent agent;
	struct baseline_progress progress;
	struct created created;
	struct requests requests;
	struct grants grants;

	bool throttled, suspended, killed;
	int64_t throttle_until, throttle_level; /* it ends after that time, under that risk */
	int64_t suspended_at;
	int64_t suspended_over; /* the threshold that led to it, or 0 */
};

struct account *account_new(void);
void account_free(void *value);

/*
 * Copies the record as the start. If detail, which may be NULL, lists resolvers, they replace those
 * known so far. What the account pointed to before moves to the arena.
 */
void account_describe(struct account *account, const struct event *start, const char *detail,
		      struct arena *retired);
/* Takes a reference to the book, which holds the profile. */
void account_bind(struct account *account, struct rulebook *book, const struct profile *profile);

enum sandbox_state account_state(const struct account *account);
/* A level of 0 asks only for a short while. */
void account_throttle(struct account *account, int64_t level, bool by_threshold);
void account_suspend(struct account *account, int64_t threshold);
void account_resume(struct account *account);
void account_kill(struct account *account);
/* For a request that has all its votes. */
void account_approve(struct account *account, struct request *request, struct terms terms);
/* why is the line for a refused call. */
void account_refuse(struct account *account, struct request *request, enum answer answer,
		    const char *by, const char *why);

/* The time of its next timer, or 0; due receives the record's kind, op and request. */
int64_t account_next_timer(const struct account *account, struct event *due);

/* Without the rulebook and the profile, which the caller binds after loading. */
void account_save(const struct account *account, struct buf *out);
int account_load(struct account *account, struct cursor *in, int version, struct error *err);
