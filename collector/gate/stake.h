/*
 * Looks at what a gated exec is aimed at, before the rules see it. For a command that deletes
 * whole folders, that is where its operands lead through symbolic links and, if a question may
 * follow, how many files lie there. The answers go into the record, so a replay needs no file
 * system.
 *
 * The sandbox's folders may hang, so they are read under common/linux/timed.h. They may also change
 * after the look: each file's own delete still comes to the gate under its real path.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* Fills in the event's links and stake. The strings live in the arena, which this resets. */
void stake_assess(struct sandbox *sandbox, struct event *event, struct arena *arena);
