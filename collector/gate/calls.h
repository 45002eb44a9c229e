/*
 * A sandbox's system calls: the verdict on one that waits at a gate, and the record of one that
 * happened.
 *
 * A gated call is seen twice, at its gate and by the probes when it returns, and is one record.
 * In between it is a flight of its thread: the probes' event lands it, and adds a record only if
 * the call failed, had been approved, or turned out to be another call than the one allowed.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* sandbox may be NULL: one that is no longer watched is not held. */
enum verdict call_decide(struct collector *collector, struct sandbox *sandbox,
			 struct traced *traced);
void call_observe(struct collector *collector, struct sandbox *sandbox, struct traced *traced);
void calls_free(struct sandbox *sandbox);
