/*
 * What the fleet replay remembers of one partition: the ids that it has met, and the sandboxes "in
 * play", which are those whose state a consumer would need if it took the partition over.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"

/* How long a sandbox stays in play after its last record, by the topic's timestamps. */
#define HISTORY_ENDED_MS (3600 * 1000LL)
#define HISTORY_IDLE_MS (24 * 3600 * 1000LL)
#define HISTORY_PAGES_MAX 32768

struct history {
	struct table pages; /* bitmaps of ids, each for a prefix and a run of numbers */
	struct table sandboxes; /* in the order of their first records */
	int64_t newest_ms;
};

/* Notes a record. False if its id was met before, in which case it changes nothing. */
bool history_add(struct history *history, const struct event *event, int64_t offset,
		 int64_t timestamp_ms);
/* Drops the sandboxes that are out of play, and appends those that never ended to a strlist. */
void history_expire(struct history *history, struct buf *abandoned);
/* The offset from which the state can be rebuilt; next if no sandbox is in play. */
int64_t history_start(const struct history *history, int64_t next);
void history_free(struct history *history);
