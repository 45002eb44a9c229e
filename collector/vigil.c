#include "collector/vigil.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>

#define LOOK_INTERVAL (2 * NS_PER_MS)
/* The kernel stops a real-time task for a long while once it has used 95% of a CPU. */
#define PERIOD (10 * NS_PER_MS)
#define AWAKE_PER_PERIOD (9 * NS_PER_MS)

void vigil_init(struct vigil *vigil)
{
	*vigil = (struct vigil){ .load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
				 .cpus = get_nprocs() };
}

void vigil_free(struct vigil *vigil)
{
	close_auto(&vigil->load_fd);
}

/* The fourth field is RUNNABLE/ALL. A caller and its keeper share a CPU, and may both count. */
static bool has_spare_cpu(const struct vigil *vigil)
{
	char text[128] = "";
	const char *field;

	if (pread(vigil->load_fd, text, sizeof(text) - 1, 0) <= 0)
		return false;
	field = memrchr(text, ' ', strcspn(text, "/"));
	return field && strtol(field, NULL, 10) <= vigil->cpus + 1;
}

void vigil_keep(struct vigil *vigil, int keeper_cpu, int64_t ns)
{
	int64_t now = clock_monotonic_ns();

	vigil->asked = now;
	vigil->until = 0;
	if (!ns || keeper_cpu == sched_getcpu() || now % PERIOD > AWAKE_PER_PERIOD)
		return;
	if (now - vigil->looked > LOOK_INTERVAL) {
		vigil->looked = now;
		vigil->spare = has_spare_cpu(vigil);
	}
	if (vigil->spare)
		vigil->until = now + ns;
}
