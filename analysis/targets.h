/*
 * What a sandbox acted on: the files that it changed and the places that it connected to, each with
 * how often it tried and how often that had no effect.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"

#define TARGETS_RECENT 256

struct target_list {
	struct table items; /* by verb and subject */
	int64_t omitted;
};

/* Starts out zeroed. */
struct targets {
	struct target_list files, destinations;
	/* A gated call's outcome comes in a later record, which names it. */
	struct {
		int64_t seq;
		struct target *target;
	} recent[TARGETS_RECENT];
	size_t recent_count;
	struct table held; /* by request id */
	struct buf key;
};

void targets_add(struct targets *targets, const struct event *event);
void target_list_to_json(const struct target_list *list, const char *key, struct buf *json);
void targets_free(struct targets *targets);
