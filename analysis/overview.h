/*
 * What the journal says about the whole host: its sandboxes, the answers to requests, the rules
 * that fired and the gaps. It reads on only when it is asked, and only the blocks that hold
 * findings or state changes, so an unwatched console costs nothing. Any thread may call it.
 */
#pragma once

#include <stdatomic.h>

#include "common/record/event.h"

struct overview;

/* Of the records since the collector last started. */
struct overview_counters {
	int64_t findings[LEVEL_COUNT];
	int64_t approved, denied, timed_out;
	int64_t wait_ns; /* of all those requests together */
	int64_t gaps;
};

/* Once stopping is set, no call reads on. */
struct overview *overview_new(const char *path, const atomic_bool *stopping);
void overview_free(struct overview *overview);

/* The three calls after this one do not read on by themselves; the others do. */
void overview_update(struct overview *overview);
/* Adds "history" to an open JSON object. */
void overview_add_history(struct overview *overview, const char *id, struct buf *json);
/* Adds every sandbox but those listed to an open JSON array, newest first. */
void overview_add_sandboxes(struct overview *overview, struct strlist listed, struct buf *json);
bool overview_get_sandbox(struct overview *overview, const char *name_or_id, struct buf *json);

/* A JSON array of answered requests, newest first. Long commands are cut, and say so. */
void overview_list_answers(struct overview *overview, struct buf *json);

/*
 * Adds the members of one to an open object. event is the record that was asked about, as JSON, or
 * NULL. conflict is as for overview_get_answer().
 */
void answer_describe(struct buf *json, const struct event *answer, bool holds_call,
		     const char *event, struct error *conflict);

enum request_fate {
	FATE_UNKNOWN, /* the journal has no such request among its latest */
	FATE_UNREAD, /* a long journal has not been read to its end yet */
	FATE_UNANSWERED,
	FATE_ENDED, /* its sandbox ended or was killed before an answer came */
	FATE_ANSWERED,
};

/* Writes json only for an answered one. conflict, if given, is told by whom, as is "error". */
enum request_fate overview_get_answer(struct overview *overview, const char *id,
				      struct error *conflict, struct buf *json);
/* How many requests have no answer, in sandboxes that have not ended. */
int64_t overview_count_unanswered(struct overview *overview);
/* Adds "rules", "gaps", "damaged", "complete" and "error" to an open JSON object. */
void overview_add_health(struct overview *overview, struct buf *json);
struct overview_counters overview_count(struct overview *overview);
