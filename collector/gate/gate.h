/*
 * A gated call, from its arrival at a gate to its end. Whichever gate holds it (seccomp, cgroup or
 * lsm), it goes through the same states:
 *
 *              its sandbox is stopped: it restarts after the thaw, unscored
 *                 +-----------+
 *                 v           |
 *   a gate --> ARRIVED -------+--- the rules allow it ---> ALLOWED  --+
 *                             |                                       |  the trace reports
 *                             +--- the rules deny it ----> REFUSED  --+--> that it returned:
 *                             |                               ^       |  it has ended
 *                             |    denied, or no answer       |       |
 *                             +--> HELD ----------------------+       |
 *                  the rules ask     |     approved                   |
 *                                    +-------------------> APPROVED --+
 *
 * ARRIVED lasts for one gate_decide(). A HELD call is a request in the engine, so that it outlives
 * the collector: its sandbox is frozen, and the call is made to restart, so it arrives again after
 * the thaw and is given the answer. The last three are entries in collector/gate/pending.h. The end
 * adds a record only if the call failed, had been approved, or was not the call that was allowed.
 *
 * On its way to ALLOWED or APPROVED, a call may have to wait for a snapshot of the workspace
 * (collector/sandboxes/snapshots.h). It is then SAVING, and restarts as a held call does. If that
 * snapshot lacks what the call touches, the rules decide it again, knowing that.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

struct gatekeeper {
	struct sandboxes *sandboxes;
	struct redactor *redactor;
	struct buf path, from; /* of the last call that needed them redacted */
	struct arena stake; /* of the last exec */
};

void gatekeeper_free(struct gatekeeper *gatekeeper);

/* Everything that the sandbox did before the call must have been scored. */
enum verdict gate_decide(struct gatekeeper *gatekeeper, struct sandbox *sandbox,
			 struct traced *call);
/* The same for a keeper's question, about a call from the listener of the sandbox with that id. */
enum verdict gate_decide_seccomp(struct gatekeeper *gatekeeper, const char *sandbox_id,
				 const struct message *ask);
/*
 * The same for a destination that was read from bytes which the kernel holds. No thread waits and
 * no trace follows, so a held one is the caller's to bring again, once the sandbox is not stopped.
 * error is how it has ended if it is too late to let it go on, or NULL.
 */
enum verdict gate_decide_bytes(struct sandbox *sandbox, struct traced *call, const char *error);
/* Records that the call with that id was refused, and tells whoever attends the sandbox. */
void gate_report_refusal(struct sandbox *sandbox, const struct event *call, const char *id,
			 const char *why);
/* For what the trace reports: the end of a gated call, or a call that no gate saw. */
void gate_observe(struct gatekeeper *gatekeeper, struct sandbox *sandbox, struct traced *call);
/* For each record that a starting collector reads, so that a call under way is not recorded twice.
 */
void gate_inherit(struct sandbox *sandbox, const struct event *record);
