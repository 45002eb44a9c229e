/* What led up to a request: a sandbox's last few commands and connections, and its last findings.
 */
#pragma once

#include "common/record/event.h"

#define RECENT_EACH 5

/* Starts out zeroed. The two sorts are kept apart, so that a busy build pushes no finding out. */
struct recent {
	struct buf packed[2][RECENT_EACH];
	uint64_t last_action;
	uint8_t next[2];
};

/* Cuts the command lines of a record to a few kilobytes. Its process then lives in room. */
void event_abridge(struct event *event, struct process *room);

void recent_keep(struct recent *recent, const struct event *event);
/* Writes those before seq as an array of records, oldest first. */
void recent_to_json(struct buf *out, const char *key, const struct recent *recent, int64_t seq);
void recent_free(struct recent *recent);

static inline void recent_add(struct recent *recent, const struct event *event)
{
	if (event->finding_count ||
	    (!event->hook && (event->kind == KIND_EXEC || event->kind == KIND_CONNECT)))
		recent_keep(recent, event);
}
