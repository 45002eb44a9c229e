/* What /proc tells of a process that the probes have not described. */
#pragma once

#include <sys/types.h>

#include "bpf-progs/shared.h"
#include "common/base/buf.h"

struct proc_status {
	struct task_id id;
	pid_t parent;
};

int procfs_stat(pid_t pid, struct proc_status *status);
/* "exe" or "cwd", as the process sees it; NULL if it cannot be read. The caller frees it. */
char *procfs_path(pid_t pid, const char *link, bool *deleted);
/* At most max bytes and one more. */
void procfs_argv(pid_t pid, size_t max, struct buf *argv);
