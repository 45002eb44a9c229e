/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel's side of a lease, which common/record/lease.h explains. */
#pragma once

#include "bpf-progs/maps.h"

static __always_inline struct kernel_lease *lease_at(int index)
{
	return array_at(&own_leases, index);
}

/* Whether all that the sandbox has done, but for quiet reads and deletes, has been scored. */
static __always_inline bool lease_holds(struct kernel_lease *lease, __u64 now)
{
	__u64 granted = ONCE(lease->granted);

	/* The atomic read is a barrier too: the terms that are read next are no older than these.
	 */
	return now < ONCE(lease->until) && __sync_fetch_and_add(&lease->epoch, 0) == granted;
}
