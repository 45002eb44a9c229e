/*
 * Joins what a sandbox's harness has reported to what the kernel sees: each event gets its tool
 * call before it is scored, and a refusal is kept for that call's result.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"
#include "collector/tools/state.h"

/* Makes it, if the sandbox has none yet. */
struct sandbox_tools *sandbox_tools(struct sandbox *sandbox);

void join_fork(struct sandbox *sandbox, const char *parent_id, const char *child_id);
/* Before an event is recorded: sets tool.id, tool.name and hook. */
void join_before(struct sandbox *sandbox, struct event *event);
/* After it, and before any other event. */
void join_after(struct sandbox *sandbox, const struct event *event, bool opened_request);
/* For each record that a starting collector reads. */
void join_restore(struct sandbox *sandbox, const struct event *record);

/* For a question about the event: its tool call, if it has one, and as text the prompt. */
struct tool_use join_intent(const struct sandbox *sandbox, const struct event *event);
