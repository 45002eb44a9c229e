/*
 * How a collector takes over from the last one. It replays the journal's last segment through the
 * engine, and compares the result with the kernel's state: what the pinned maps have enrolled, each
 * cgroup's witness, and its freeze. What the journal cannot account for is held, and a gap record
 * says so. Nothing is thawed until what waits in the ring has been scored, and a takeover that
 * fails leaves every sandbox as it was.
 */
#pragma once

#include "collector/gate/intake.h"
#include "collector/reload.h"

/* For a collector that run starts: it must not put others' sandboxes under its own rules. */
int takeover_check_owner(struct sandboxes *all, struct error *err);
int takeover_run(struct sandboxes *all, struct intake *intake, struct reloader *reloader,
		 struct error *err);
