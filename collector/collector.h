/*
 * The collector: one event loop that scores what sandboxes do, answers the gates, writes the
 * journal and serves the control socket. It never waits on the network or on a sandbox.
 * collector.c only wires the parts together; docs/architecture.md shows how a call goes through
 * them.
 */
#pragma once

#include "collector/settings.h"

/* Returns at SIGTERM or SIGINT. -EBUSY if another collector has the state folder. */
int collector_run(const struct collector_options *options, struct error *err);
