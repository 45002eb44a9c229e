/*
 * The calls that have had their verdict, and that the trace has yet to report. A gated call is seen
 * twice, at its gate and in the trace when it returns, and must make only one record: this table
 * tells the second sighting from a new call. A thread has one entry, or one for each destination of
 * a sendmmsg.
 */
#pragma once

#include <limits.h>

#include "collector/tracer/tracer.h"
#include "common/base/table.h"

/* collector/gate/gate.h shows how a call gets from one to another. */
enum call_state {
	CALL_ALLOWED, /* by the rules */
	CALL_SAVING, /* allowed, but it restarts once the workspace has been saved */
	CALL_APPROVED, /* by a person */
	CALL_REFUSED,
	CALL_INHERITED, /* an earlier collector allowed it, and it may be long over */
};

/* What a call does, as event_action() writes it. One that does not fit is kept as its SHA-256. */
struct action_key {
	size_t len;
	uint8_t bytes[256];
};

struct pending_call {
	enum call_state state;
	char id[EVENT_ID_SIZE]; /* of its record */
	enum kind kind;
	bool checked; /* an exec that the kernel kills if it turns out to be another */
	struct action_key action;
	char name[NAME_MAX + 1]; /* of the entry that it deletes or renames */
};

void pending_add(struct table *pending, const struct traced *call, const char *id,
		 enum call_state state);
/* The entry of this very call, if a signal interrupted it after its verdict and it is back. */
const struct pending_call *pending_repeated(const struct table *pending, const struct traced *call);
/* Takes the entry of the call that the trace reports. The thread's other calls are over too. */
bool pending_take(struct table *pending, const struct traced *call, struct pending_call *taken);
void pending_forget(struct table *pending, uint32_t thread);
bool pending_any_refused(const struct table *pending);
