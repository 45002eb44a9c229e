/*
 * Finds a sandbox's workspace and its user. While the sandbox lives, the workspace is reached
 * through the root folder of one of its processes, so a container's mounts count. Afterwards it is
 * reached by its path on the host. No symbolic link is followed on either way.
 */
#pragma once

#include "common/protocol/snapshot_job.h"

/*
 * Fills in workspace->access from the process pid, or from any other of the sandbox's. -ESRCH if it
 * has none. *at_home says whether the workspace is a home folder.
 */
int access_learn(struct arena *arena, struct workspace *workspace, pid_t pid, bool *at_home,
		 struct error *err);
/* The sandbox's cgroup, if it still exists; else a negative errno. */
int access_cgroup(const struct workspace *workspace);
/*
 * Becomes the sandbox's user (snapshots/user.h), and returns the workspace as an O_PATH descriptor.
 * If it is missing, it is made; or without make, the result is -ENOENT.
 */
int access_open(const struct workspace *workspace, bool make, struct error *err);
/* Opens a relative path that has no symbolic link in it and stays below dir_fd. */
int open_beneath(int dir_fd, const char *path, int flags);
