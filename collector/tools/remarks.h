/*
 * What the model has yet to be told: that something was refused, or ran after all. Each remark is
 * handed over once, with the result of the call that it is about. One about a call that has had its
 * result already, as a background job has, goes with the next result.
 */
#pragma once

#include "collector/tools/calls.h"

/* It starts out zeroed. */
struct remarks {
	struct table by_text; /* so that the tries along PATH make one */
	struct table
		held; /* by request id: what is being asked about, for a call with a deadline */
};

/* In all three, call is the one that the event belongs to, or NULL. */
void remarks_add_refusal(struct remarks *remarks, const struct tool_calls *calls,
			 const struct tool_call *call, const struct event *result);
void remarks_note_request(struct remarks *remarks, const struct tool_call *call,
			  const struct event *held);
void remarks_note_proceed(struct remarks *remarks, const struct tool_calls *calls,
			  const struct event *proceed);
/* Appends those that go with this call's result, a line each, and forgets them. */
void remarks_take(struct remarks *remarks, const struct tool_calls *calls,
		  const struct tool_call *call, struct buf *out);
void remarks_free(struct remarks *remarks);

/* Appends the line by which the model learns that an action was refused, and why. */
void refusal_explain(struct buf *out, const struct event *action, const char *why);
