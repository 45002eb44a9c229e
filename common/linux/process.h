/*
 * What /proc tells of a process. That process may be hostile, so nothing here waits on it for
 * long (common/linux/timed.h).
 */
#pragma once

#include <linux/openat2.h>
#include <sys/types.h>

#include "common/base/buf.h"

#define PROCESS_DELETED " (deleted)" /* ends the text of a link to a file without a name */

struct process_stat {
	pid_t pid, parent;
	uint64_t start; /* in clock ticks since boot */
};

int process_stat(pid_t pid, struct process_stat *stat);
/* Appends at most max bytes of its arguments and one more; nothing if they cannot be read. */
void process_argv(pid_t pid, size_t max, struct buf *argv);
/* "exe" or "cwd", as the process sees it; NULL if it cannot be read. The caller frees it. */
char *process_path(pid_t pid, const char *link, bool *deleted);
/* The inode of the pipe that a descriptor of it stands for; zero for anything else. */
int64_t process_pipe(pid_t pid, int fd);
/* The first number of a line such as "PPid:" in /proc/PID/status, or a negative errno. */
int64_t process_status(pid_t pid, const char *key);
/*
 * Writes the name servers of a process's /etc/resolv.conf, or of ours for a pid of 0, as the JSON
 * member "resolvers", and any search domains as "search". Both are empty if reading could block.
 */
void process_resolvers(struct buf *out, pid_t pid);
/* Whether it sees cgroup v2 mounted for writing. */
bool process_has_writable_cgroupfs(pid_t pid);

/* /proc names files from the top of their mount namespace; a process in a chroot sees less. */
const char *path_below_root(const char *path, const char *root);
int process_open_root(pid_t pid); /* O_PATH; negative if the process is gone */
/*
 * Looks path up as a process with that root would. resolve has further flags of openat2(). -EAGAIN
 * means that the lookup could not be finished, and not that nothing is there.
 */
int open_in_root(int root, const char *path, int flags, uint64_t resolve);
/* The path of one of our descriptors below that root, or NULL. The caller frees it. */
char *fd_path_in_root(int fd, int root);
bool root_is_ours(int root);
