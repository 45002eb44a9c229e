#include "collector/cpu.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#define LOOK_INTERVAL (2 * NS_PER_MS)
#define MOVE_INTERVAL (4 * NS_PER_MS)
/* Staying awake by choice keeps below BUSY_PERCENT. */
#define PERIOD (10 * NS_PER_MS)
#define AWAKE_PER_PERIOD (9 * NS_PER_MS)
#define BUSY_PERCENT 93
#define REAL_TIME_STINT (100 * NS_PER_MS)
#define ORDINARY_STINT (20 * NS_PER_MS)

void cpu_use_init(struct cpu_use *use)
{
	*use = (struct cpu_use){ .load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
				 .cpus = get_nprocs() };
}

void cpu_use_free(struct cpu_use *use)
{
	close_auto(&use->load_fd);
}

static void take_ordinary_priority(void)
{
	sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){ 0 });
	setpriority(PRIO_PROCESS, 0, -20);
}

void cpu_raise_priority(void)
{
	if (sched_setscheduler(0, SCHED_RR | SCHED_RESET_ON_FORK, &(struct sched_param){ 1 }))
		take_ordinary_priority();
}

int64_t cpu_pace(struct cpu_use *use, int64_t now)
{
	int64_t elapsed = now - use->stint_start;

	if (elapsed >= (use->stepped_down ? ORDINARY_STINT : REAL_TIME_STINT)) {
		int64_t ran = clock_thread_cpu_ns();

		if (use->stepped_down) {
			use->stepped_down = false;
			cpu_raise_priority();
		} else if (ran - use->ran_before_stint > elapsed / 100 * BUSY_PERCENT) {
			use->stepped_down = true;
			take_ordinary_priority();
		}
		use->stint_start = now;
		use->ran_before_stint = ran;
	}
	return use->stepped_down ? use->stint_start + ORDINARY_STINT : 0;
}

/* The fourth field is RUNNABLE/ALL. A task that has just gone to sleep may still be counted. */
static bool has_spare(struct cpu_use *use, int64_t now)
{
	char text[128] = "";
	const char *field = NULL;

	if (now - use->looked < LOOK_INTERVAL)
		return use->spare;
	if (pread(use->load_fd, text, sizeof(text) - 1, 0) > 0)
		field = memrchr(text, ' ', strcspn(text, "/"));
	use->looked = now;
	use->spare = field && strtol(field, NULL, 10) <= use->cpus + 1;
	return use->spare;
}

void cpu_step_aside(struct cpu_use *use, int busy_cpu, int64_t now)
{
	cpu_set_t allowed, others;

	if (use->cpus == 1 || busy_cpu != sched_getcpu() || now - use->moved < MOVE_INTERVAL ||
	    !has_spare(use, now))
		return;
	use->moved = now;
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	others = allowed;
	CPU_CLR(busy_cpu, &others);
	if (!sched_setaffinity(0, sizeof(others), &others))
		sched_setaffinity(0, sizeof(allowed), &allowed);
}

void cpu_expect_ask(struct cpu_use *use, int keeper_cpu, int64_t ns)
{
	int64_t now = clock_monotonic_ns();

	use->asked = now;
	use->awake_until = 0;
	if (!ns || now % PERIOD > AWAKE_PER_PERIOD || !has_spare(use, now))
		return;
	cpu_step_aside(use, keeper_cpu, now);
	if (keeper_cpu != sched_getcpu())
		use->awake_until = now + ns;
}
