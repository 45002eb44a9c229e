#include "collector/cpu.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#define LOOK_INTERVAL (2 * NS_PER_MS)
#define MOVE_INTERVAL (4 * NS_PER_MS)
/* The kernel stops a real-time task for a long while once it has used 95% of a CPU. */
#define PERIOD (10 * NS_PER_MS)
#define AWAKE_PER_PERIOD (9 * NS_PER_MS)

void cpu_use_init(struct cpu_use *use)
{
	*use = (struct cpu_use){ .load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
				 .cpus = get_nprocs() };
}

void cpu_use_free(struct cpu_use *use)
{
	close_auto(&use->load_fd);
}

void cpu_raise_priority(void)
{
	if (!sched_setscheduler(0, SCHED_RR | SCHED_RESET_ON_FORK, &(struct sched_param){ 1 }))
		return;
	sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){ 0 });
	setpriority(PRIO_PROCESS, 0, -20);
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
