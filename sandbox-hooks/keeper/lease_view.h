/* The keeper's view of one sandbox's lease (common/record/lease.h) and of its path filter. */
#pragma once

#include "common/base/json.h"
#include "common/record/lease.h"

/* It starts out zeroed, and passes nothing until it has a place. */
struct lease_view {
	struct lease_place place;
	uint64_t cgroup_id;
	const void *page; /* that has the lease; it is mapped at the first call on a file */
	const struct path_filter *filter;
	uint32_t filter_map;
};

/* Takes the place from the collector's reply to MESSAGE_KEEP, if that has one. */
void lease_view_open(struct lease_view *view, const cJSON *reply);
/* Whether the call may go on without a verdict. */
bool lease_view_passes(struct lease_view *view, const struct event *call);
/* Unmaps everything, and zeroes the view. */
void lease_view_close(struct lease_view *view);
