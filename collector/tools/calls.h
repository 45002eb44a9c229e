/*
 * One sandbox's tool calls, and which of them each process works for.
 *
 * A call's harness is the process that ran the hook: the reporter's nearest ancestor that outlives
 * it. What the harness does or starts while the call is open belongs to the call, and a process
 * hands its call on to all that it starts, also after the result. For a call that the MCP relay
 * reports, the server's processes stand in for the harness.
 *
 * Where several calls of a harness are open, a new process belongs to the one whose command it
 * runs, and otherwise to none. A coding agent does much for itself while a command runs, so a call
 * of one of its preset's shell_tools only ever gets the shell that runs its command.
 *
 * None of this is needed for a decision to be replayed: the records carry its outcome.
 */
#pragma once

#include "collector/tools/claim.h"
#include "common/base/table.h"

struct preset;

struct tool_call {
	struct arena arena;
	struct tool_use tool; /* with the prompt that it followed as text */
	const char *key;
	char *command;
	struct strlist harness; /* its id, then those of its ancestors; empty if it is not known */
	uint64_t opened, closed; /* by tool_calls.clock; closed is 0 while it is open */
	int64_t deadline; /* the time at which the harness gives up on it, or 0 */
	bool needs_command; /* it only gets the shell that runs its command */
	bool has_run; /* an exec has been found to be its own */
	bool has_result;
	size_t processes; /* that work for it */
};

/* It starts out zeroed. */
struct tool_calls {
	struct table
		calls; /* by opened: the open ones, the latest others, and those still at work */
	struct table lineages; /* by process id */
	uint64_t clock; /* counts the openings and closings of calls, and the forks between them */
	char *prompt; /* the latest */
};

/* A prompt also closes the calls of its harness that never had a result. */
void tool_calls_prompt(struct tool_calls *calls, const struct claim *prompt);
/* For a call that may go on. record is its own. preset is the sandbox's, or NULL. */
void tool_calls_open(struct tool_calls *calls, const struct claim *claim,
		     const struct event *record, const struct preset *preset, int64_t now);
/* Closes the call that the result is for, and returns it; or NULL if none waits for one. */
struct tool_call *tool_calls_close(struct tool_calls *calls, const struct claim *result);
size_t tool_calls_count_open(const struct tool_calls *calls);
/* The call with that value of opened, if it is still kept. */
struct tool_call *tool_calls_get(const struct tool_calls *calls, uint64_t opened);
/* The newest call with that id, or NULL. */
struct tool_call *tool_calls_find(const struct tool_calls *calls, const char *id);

void tool_calls_fork(struct tool_calls *calls, const char *parent_id, const char *child_id);
/* From now on the process works for no call, as a hook does not. */
void tool_calls_disown(struct tool_calls *calls, const char *process_id);
/* The process is an MCP relay, so what it starts is a server. */
void tool_calls_add_relay(struct tool_calls *calls, const char *process_id);
/* Takes each event that has a process, and returns the call that it belongs to, or NULL. */
struct tool_call *tool_calls_follow(struct tool_calls *calls, const struct event *event,
				    const struct preset *preset);
/* For each record that a starting collector reads. The harness of an open call stays unknown. */
void tool_calls_restore(struct tool_calls *calls, const struct event *record);
void tool_calls_free(struct tool_calls *calls);
