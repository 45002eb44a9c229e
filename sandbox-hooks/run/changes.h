/* The last line of a run: what has changed in the workspace, and how to undo it. */
#pragma once

#include "sandbox-hooks/run/notices.h"

/* Says nothing if nothing has changed, or if the sandbox has no snapshot. */
void changes_say(struct notices *notices, const char *state);
