/* Filters as people write them, for the events command and the HTTP API alike. */
#pragma once

#include "common/record/field.h"

/*
 * A time as time_parse() takes it; "10:00" today; "15m", "-15m" or "15m ago"; "now", "today" or
 * "yesterday"; "@SECONDS". All in UTC. The result is never zero, which in a query is no limit.
 */
int moment_parse(const char *text, int64_t now, int64_t *time, struct error *err);
/* Adds "exec,connect" to a mask of 1 << kind. */
int kinds_parse(const char *text, uint32_t *kinds, struct error *err);

/*
 * A read of a file that no rule matched and nobody refused. Seals count such records apart from the
 * others (journal/digest.h), so the meaning is part of the journal's format and cannot change.
 */
bool event_is_routine_read(const struct event *event);

/* They start out zeroed, and are for one thread. */
struct conditions {
	struct condition *items;
	size_t count;
	struct arena arena;
	struct buf values;
};

/* "FIELD=GLOB", or "FIELD!=GLOB" for the opposite. */
int conditions_add(struct conditions *conditions, const char *text, struct error *err);
/* Whether all of them hold. */
bool conditions_hold(struct conditions *conditions, const struct event *event);
void conditions_free(struct conditions *conditions);
