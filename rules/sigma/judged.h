/*
 * Keeps one command from being found twice. A rule can see a command early: at the launcher that
 * will start it, or in the text of a shell. Such a hit is remembered with that process, and the
 * same rule then passes over the same program when that process, or its child, starts it.
 *
 * Only an exec that really went on excuses anything. A child proves that by its parent's command
 * line; for a later exec of the same process, the engine says so with judged_follow_exec().
 */
#pragma once

#include "common/record/event.h"

#define JUDGED_MAX \
	128 /* in one sandbox; when the oldest is forgotten, a person may be asked twice */

/* Half of a SHA-256: a sandbox chooses what is hashed, and must not find two that are equal. */
typedef unsigned __int128 judged_hash;

/* It starts out zeroed. */
struct judged {
	struct judged_entry {
		judged_hash process, argv; /* of the exec that it is remembered with */
		judged_hash what; /* from judged_key() */
		bool first_hand; /* the hit was on this exec, and not on one above it */
		bool went_on;
	} *entries; /* the oldest first */
	size_t count;
};

/* program is NULL for any. */
judged_hash judged_key(const char *rule, const char *program);
/* Whether an exec that led to this one was found to be this. */
bool judged_has(const struct judged *judged, const struct process *process, judged_hash what);
void judged_add(struct judged *judged, const struct process *process, judged_hash what,
		bool first_hand);
/* For a process that only starts others: what was remembered above it holds below it too. */
void judged_pass_down(struct judged *judged, const struct process *process);
void judged_follow_exec(struct judged *judged, const struct process *process);

void judged_save(const struct judged *judged, struct buf *out);
void judged_load(struct judged *judged, struct cursor *in);
