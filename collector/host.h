/* Facts about the host and its processes, from local files only: name services can block. */
#pragma once

#include <sys/types.h>

#include "common/base/buf.h"

const char *host_boot_id(void);
/* Appends the user's name, or the number if /etc/passwd has none. */
void host_user_name(uid_t uid, struct buf *name);
int host_group_id(const char *name, gid_t *gid);
/*
 * Writes the name servers of a process's /etc/resolv.conf, or of ours for a pid of 0, as a JSON
 * array. It is empty if reading the file could block.
 */
void process_resolvers(struct buf *out, const char *key, pid_t pid);
/* The first number of a line such as "PPid:" in /proc/PID/status, or a negative errno. */
int64_t process_status(pid_t pid, const char *key);
/* Whether it sees cgroup v2 mounted for writing. */
bool process_has_writable_cgroupfs(pid_t pid);
/* Tells the service manager, if there is one: "READY=1", "WATCHDOG=1". */
void host_notify(const char *message);
