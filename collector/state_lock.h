/* The lock by which one collector at a time has a state folder. */
#pragma once

#include "collector/settings.h"

/*
 * Returns the descriptor that holds it, or -EBUSY. A daemon takes the folder over from a collector
 * that run started, which would otherwise keep it out for as long as any sandbox lives.
 */
int state_lock(const struct collector_options *options, struct error *err);
/* False once the folder has been deleted or replaced, so that the lock keeps nobody out. */
bool state_lock_holds(const char *state, int lock);
