/*
 * The thread that notices silent hosts, logs new alerts and removes what has expired. Every hub
 * process has one; what they do is the same whichever does it first.
 */
#pragma once

/* Takes the hub, and returns when that stops. */
void *sweeper_run(void *context);
