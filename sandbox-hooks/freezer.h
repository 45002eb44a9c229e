/*
 * Freezes, throttles and kills one cgroup. Freezing is asynchronous: tasks stop on their way back
 * to user space, and "frozen 1" follows in cgroup.events.
 */
#pragma once

#include "common/base/buf.h"

#define THROTTLE_PERIOD_NS (100 * NS_PER_MS)

int freezer_set(int cgroup_fd, bool frozen);
bool freezer_is_set(int cgroup_fd);
int cgroup_kill(int cgroup_fd);

/*
 * Lowers cpu.max to permille of one CPU; false if the cgroup has none, so that the freezer must
 * throttle it. The limit that it had is kept in an attribute of the cgroup, where the next
 * collector finds it.
 */
bool throttle_limit(int cgroup_fd, int permille);
void throttle_unlimit(int cgroup_fd);
/* For cycling the freezer: whether now is an off-phase, and when that next changes. */
bool throttle_phase_off(int permille, int64_t now, int64_t *change);
