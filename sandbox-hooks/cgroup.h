/*
 * The cgroup v2 hierarchy, unified or beside v1. Paths are within the hierarchy ("/a/b"), and a
 * cgroup is held by a descriptor of its folder.
 */
#pragma once

#include <sys/types.h>

#include "common/buf.h"

/* Where the hierarchy is mounted, or NULL with the mend in err. */
const char *cgroup_mount(struct error *err);
/* Takes a path in the file system or in the hierarchy, and appends the latter. */
int cgroup_resolve(const char *given, struct buf *path, struct error *err);
int cgroup_open(const char *path);
int cgroup_make(const char *path); /* returns its descriptor */
int cgroup_remove(const char *path); /* with its descendants */
uint64_t cgroup_id(int cgroup_fd);
int cgroup_of_pid(pid_t pid, struct buf *path);

/* Calls visit for each task of the cgroup and its descendants: processes, or all threads. */
void cgroup_each_task(int cgroup_fd, bool threads, void (*visit)(pid_t pid, void *context),
		      void *context);
/* A value from a file of "KEY VALUE" lines, or the file's only value if key is NULL; else -errno.
 */
int64_t cgroup_read(int cgroup_fd, const char *file, const char *key);
