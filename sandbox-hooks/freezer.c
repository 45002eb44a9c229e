#include "sandbox-hooks/freezer.h"

#include <stdio.h>
#include <sys/xattr.h>

#include "common/base/file.h"
#include "common/linux/cgroup.h"

#define USUAL_LIMIT "trusted.cgwarden.cpu_max"
#define LIMIT_SIZE 64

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

static bool usual_limit_read(int cgroup_fd, char limit[LIMIT_SIZE])
{
	ssize_t len = fgetxattr(cgroup_fd, USUAL_LIMIT, limit, LIMIT_SIZE - 1);

	limit[MAX(len, 0)] = '\0';
	return len > 0;
}

bool throttle_limit(int cgroup_fd, int permille)
{
	const long long period_us = THROTTLE_PERIOD_NS / 1000;
	AUTO(buf_free) struct buf present = { 0 };
	char limit[LIMIT_SIZE], *rest;
	long long quota, period;

	if (file_read(cgroup_fd, "cpu.max", LIMIT_SIZE - 1, &present))
		return false;
	fsetxattr(cgroup_fd, USUAL_LIMIT, present.data, present.len, XATTR_CREATE);
	if (!usual_limit_read(cgroup_fd, limit))
		return false;
	quota = strtoll(limit, &rest, 10);
	period = strtoll(rest, NULL, 10);
	/* A limit that is lower already stays. The kernel takes no quota under a millisecond. */
	if (quota <= 0 || quota * 1000 > period * permille)
		snprintf(limit, sizeof(limit), "%lld %lld", MAX(period_us * permille / 1000, 1000),
			 period_us);
	return file_put(cgroup_fd, "cpu.max", limit) == 0;
}

void throttle_unlimit(int cgroup_fd)
{
	char limit[LIMIT_SIZE];

	if (usual_limit_read(cgroup_fd, limit) && !file_put(cgroup_fd, "cpu.max", limit))
		fremovexattr(cgroup_fd, USUAL_LIMIT);
}

bool throttle_phase_off(int permille, int64_t now, int64_t *change)
{
	int64_t start = now - now % THROTTLE_PERIOD_NS;
	int64_t off_at = start + THROTTLE_PERIOD_NS * permille / 1000;

	*change = now < off_at ? off_at : start + THROTTLE_PERIOD_NS;
	return now >= off_at;
}
