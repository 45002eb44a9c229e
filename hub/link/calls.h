/*
 * The thread that waits for the hub's calls and policies. It carries out orders itself, in the
 * order in which they come, and keeps each result until the hub has it. So no order is carried out
 * twice by one link; after a restart the hub repeats only answers, of which the collector takes
 * one. A search of the journal can be slow, and gets a thread of its own.
 */
#pragma once

#include "hub/link/state.h"

/* context is the link. It returns once link->calls is stopped. */
void *calls_run(void *context);
