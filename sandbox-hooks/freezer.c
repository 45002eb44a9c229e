#include "sandbox-hooks/freezer.h"

#include <stdio.h>

#include "common/file.h"
#include "sandbox-hooks/cgroup.h"

int freezer_set(int cgroup_fd, bool frozen)
{
	return file_put(cgroup_fd, "cgroup.freeze", frozen ? "1" : "0");
}

bool freezer_is_set(int cgroup_fd)
{
	return cgroup_read(cgroup_fd, "cgroup.freeze", NULL) != 0;
}

int cgroup_kill(int cgroup_fd)
{
	return file_put(cgroup_fd, "cgroup.kill", "1");
}

bool throttle_read_limit(int cgroup_fd, struct buf *limit)
{
	if (file_read(cgroup_fd, "cpu.max", 128, limit))
		return false;
	buf_truncate(limit, strcspn(buf_str(limit), "\n"));
	return true;
}

int throttle_set_limit(int cgroup_fd, const char *usual, int permille)
{
	const long long period_us = THROTTLE_PERIOD_NS / 1000;
	char *rest, limit[64];
	long long quota = strtoll(usual, &rest, 10), period = strtoll(rest, NULL, 10);

	if (!permille || (quota > 0 && quota * 1000 <= period * permille))
		return file_put(cgroup_fd, "cpu.max", usual);
	/* The kernel takes no quota under a millisecond. */
	snprintf(limit, sizeof(limit), "%lld %lld", MAX(period_us * permille / 1000, 1000),
		 period_us);
	return file_put(cgroup_fd, "cpu.max", limit);
}

bool throttle_phase_off(int permille, int64_t now, int64_t *change)
{
	int64_t start = now - now % THROTTLE_PERIOD_NS;
	int64_t off_at = start + THROTTLE_PERIOD_NS * permille / 1000;

	*change = now < off_at ? off_at : start + THROTTLE_PERIOD_NS;
	return now >= off_at;
}
