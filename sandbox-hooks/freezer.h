/*
 * Freezes, throttles and kills one cgroup. Freezing is asynchronous: tasks stop on their way back
 * to user space, and "frozen 1" follows in cgroup.events.
 */
#pragma once

#include "common/buf.h"

#define THROTTLE_PERIOD_NS (100 * NS_PER_MS)

int freezer_set(int cgroup_fd, bool frozen);
bool freezer_is_set(int cgroup_fd);
int cgroup_kill(int cgroup_fd);

/* Appends the cgroup's cpu.max; false if it has none, so that the freezer must throttle it. */
bool throttle_read_limit(int cgroup_fd, struct buf *limit);
/* To permille of one CPU, unless usual is lower already. A permille of 0 restores usual. */
int throttle_set_limit(int cgroup_fd, const char *usual, int permille);
/* For cycling the freezer: whether now is an off-phase, and when that next changes. */
bool throttle_phase_off(int permille, int64_t now, int64_t *change);
