/*
 * A suspension that outlasts its sandbox. An engine restarts a container in a new cgroup, which is
 * a new sandbox. So a container that was suspended, or killed by a rule, gets a file in
 * STATE/quarantine/, and each of its later sandboxes is suspended until somebody resumes one.
 * Kubernetes gives a restarted container a new id, so there the file stands for the whole pod.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* After a change of the sandbox's state: begins or lifts the quarantine of its container. */
void quarantine_update(const struct sandbox *sandbox, enum sandbox_state before,
		       const struct event *cause);
void quarantine_lift(const struct sandbox *sandbox);
/*
 * Why the sandbox is to be suspended, to be freed; or NULL. It is asked when the first program has
 * started, because an engine waits for that, and Docker would not finish its own start at boot.
 */
char *quarantine_reason(const struct sandbox *sandbox);
