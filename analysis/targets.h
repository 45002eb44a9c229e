/*
 * What a sandbox acted on: the files that it changed and the places that it connected to, each with
 * what became of its tries. More targets are counted than are listed.
 */
#pragma once

#include "analysis/outcome.h"

struct target_list {
	struct table items; /* by verb and subject */
	int64_t listed;
	int64_t uncounted; /* calls on targets beyond the limit of items */
};

/* Starts out zeroed. */
struct targets {
	struct target_list files, destinations;
	struct table folders; /* by path */
	int64_t calls;
	struct buf key;
};

/* Takes each record, with what outcomes_add() returned for it and what that call had been. */
void targets_add(struct targets *targets, const struct event *event, struct call_outcome *call,
		 enum outcome before);
/* Both add members to an open object of the Story in openapi.yaml: to itself, and to "totals". */
void targets_to_json(const struct targets *targets, struct buf *json);
void targets_add_totals(const struct targets *targets, struct buf *json);
/* The number of calls on targets that are not listed. */
int64_t target_list_omitted(const struct target_list *list);
void targets_free(struct targets *targets);
