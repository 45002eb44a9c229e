/* The path filters that the kernel has. Sandboxes with equal filters share one. */
#pragma once

#include "bpf-progs/shared.h"
#include "common/record/lease.h"

struct filters {
	int map_fd;
	struct loaded_filter {
		struct path_filter *mapped;
		uint32_t map_id;
		size_t users;
	} loaded[FILTERS_MAX];
	bool said_full;
};

/*
 * Gives the lease that filter in place of the one that it had. With NULL, or if there is no room,
 * it has none, and everything is asked about. A filter that is new to the kernel takes a grace
 * period to load, which older kernels make some milliseconds long.
 */
void filters_assign(struct filters *filters, struct lease *lease, const struct path_filter *filter);
void filters_free(struct filters *filters);
