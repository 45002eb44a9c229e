/*
 * How the loop uses a CPU. It runs at real-time priority, since tasks that retry at a gate would
 * starve it otherwise. While the host has a CPU to spare it does two things more for speed: it
 * stays awake through a burst of gated calls, as waking an idle CPU takes several times as long as
 * deciding a call; and it leaves the CPU of a sandbox that it would keep interrupting, which the
 * kernel never does for a real-time task.
 */
#pragma once

#include "common/base/util.h"

/* Times are on the monotonic clock. */
struct cpu_use {
	int64_t awake_until;
	int64_t asked; /* when a keeper last did */
	int64_t moved;
	int64_t looked; /* when spare was last found out */
	int64_t stint_start; /* of this stint at one priority */
	int64_t ran_before_stint; /* on the thread's own clock */
	bool stepped_down;
	bool spare;
	int load_fd;
	int cpus;
};

void cpu_use_init(struct cpu_use *use);
void cpu_use_free(struct cpu_use *use);
void cpu_raise_priority(void);
/*
 * The kernel stops a real-time task for 50 ms once it has used 95% of a second, which is time
 * enough for a sandbox to overflow the ring. So a loop that never rests spends short stints at the
 * best ordinary priority. Returns when to call again at the latest, or 0.
 */
int64_t cpu_pace(struct cpu_use *use, int64_t now);
/* After a verdict for a keeper on that CPU, which expects to ask again within ns; or zero. */
void cpu_expect_ask(struct cpu_use *use, int keeper_cpu, int64_t ns);
/* Moves to another CPU, if we are on that one. */
void cpu_step_aside(struct cpu_use *use, int busy_cpu, int64_t now);
