/*
 * A lease lets a gate pass harmless calls of one sandbox without asking the collector. It is memory
 * that the collector, the kernel's programs and the keeper share.
 *
 * A call may be decided only after all that came before it. So the kernel counts, in epoch, each
 * record that is not known to be quiet, that is, unable to bring a finding or to bear on one. The
 * collector reads the epoch, scores the ring, and grants that epoch. A lease holds only while the
 * two are equal, so a passed call never overtakes anything that could have stopped the sandbox. It
 * also lapses within LEASE_TIME, so that calls wait again when the collector has gone.
 *
 * Under a lease, these pass if the path filter shows that no rule notices them:
 *
 * - at the seccomp gate, opens, deletes and plain changes;
 * - at either gate, the deletes of a process whose snapshot has just been taken;
 * - at the lsm gate, execs of a program about which the collector has found that no rule can match.
 */
#pragma once

#include "common/record/path_filter.h"

#define LEASE_TIME (100 * NS_PER_MS)
/*
 * A keeper outlives an upgrade, and uses no lease from a collector that has another number here.
 * Raise it with any change to what a lease or a path filter holds or means.
 */
#define LEASE_LAYOUT 1

struct lease {
	/* The low half counts records that are not quiet, and the high half quiet writes. */
	uint64_t epoch, granted;
	int64_t until; /* on CLOCK_BOOTTIME; zero once it is revoked */
	uint64_t cgroup_id; /* of the sandbox that has it */
	/* The sandbox's path filter, or zero: its number for the kernel, and the id of its map. */
	uint32_t filter, filter_map;
	uint32_t deleter; /* the pid of a process whose deletes need no new snapshot, or zero */
	uint32_t programs; /* the serial under which the kernel knows its programs, or zero */
	uint16_t quiet_exits; /* no rule can match an exit with status 0 */
	uint16_t has_links; /* the kernel's map of symbolic links has entries for it */
	/* Correlations count execs, so only so many may pass before they have been scored. */
	uint32_t execs_passed, execs_traced, execs_allowed;
	/* A Bloom filter of the paths for which the collector knows another name. */
	uint64_t linked[8];
};

/* Where the keeper finds a lease: the id of a BPF map, and an index in it. */
struct lease_place {
	uint32_t map, index;
};

/* Notes that the collector knows another name for this path, and so for all below it. */
void lease_add_link(struct lease *lease, const char *path);
/* Whether the keeper may pass a call on a file by itself. */
bool lease_passes(const struct lease *lease, const struct path_filter *filter,
		  const struct event *call);

/* lease may be NULL. */
static inline void lease_revoke(struct lease *lease)
{
	if (lease && lease->until)
		__atomic_store_n(&lease->until, 0, __ATOMIC_SEQ_CST);
}
