/* "cgwarden hook": reads one event of an agent's, reports it, and answers as that agent expects. */
#pragma once

#include "common/protocol/agent_hooks.h"
#include "common/protocol/tool_report.h"

#define HOOK_GENERIC "generic"
#define HOOK_INPUT_MAX (32 << 20)

/*
 * The section that run has left for this launch, which spares a hook the reading of all presets;
 * for "generic", an empty one. False if there is none.
 */
bool hook_section_find(struct arena *arena, const char *agent, struct agent_hooks *hooks);

/* From an agent's JSON. report->op stays OP_NONE for an event that is not among the preset's. */
int hook_translate(struct arena *arena, const struct agent_hooks *hooks, cJSON *input,
		   struct tool_report *report, struct error *err);

/* Returns the exit code. state is as for channel_init(). */
int hook_main(const struct agent_hooks *hooks, const char *state);
