/*
 * Granting leases (common/record/lease.h). A sandbox gets one while its gated calls come in a
 * burst, and it is renewed each time that the ring has been read:
 *
 *	leases_prepare(all);
 *	... score the ring up to its end ...
 *	leases_renew(all);
 *
 * Whatever happens to a sandbox that did not come through the ring must revoke its lease.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* The sandbox's path filter as its rules are now. The caller frees it. */
struct path_filter *leases_make_filter(const struct sandbox *sandbox);
/* After the kernel has been told its gates: forgets all that was worked out from the old rules. */
void leases_reset(struct sandbox *sandbox);
/* Before the kernel forgets the sandbox. */
void leases_forget(struct sandbox *sandbox);
/* For each call that a gate has been told to allow. */
void leases_note_allowed(struct sandbox *sandbox, const struct traced *call);
/* While new rules are compiled, so that what the old ones passed is not scored under the new. */
void leases_withhold(struct sandboxes *all, bool withheld);

void leases_prepare(struct sandboxes *all);
void leases_renew(struct sandboxes *all);
