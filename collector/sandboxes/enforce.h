/*
 * Makes a sandbox's cgroup do what its state says: freeze, run at a share, or die. Nothing else
 * writes a live sandbox's cgroup.freeze. A sandbox is frozen while it is stopped, while it lags,
 * and in the off-phases of a throttle on a cgroup that has no cpu.max.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* Whether the record that would thaw it is not on disk yet, or the journal cannot be written. */
bool sandbox_awaits_journal(const struct sandbox *sandbox);
/* Whether it is paused, suspended, or awaits the journal or a snapshot. Its gated calls then wait,
 * unscored. */
bool sandbox_is_stopped(const struct sandbox *sandbox);

void sandbox_enforce(struct sandbox *sandbox);
void sandboxes_enforce(struct sandboxes *all);
/* The same, and it undoes and records a thaw from outside. True if the sandbox is now freezing. */
bool sandbox_refreeze(struct sandbox *sandbox);
/* Switches the phases of those that the freezer throttles; returns when to call again, or 0. */
int64_t sandboxes_switch_phases(struct sandboxes *all, int64_t now);
