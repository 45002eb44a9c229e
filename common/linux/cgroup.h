/*
 * The cgroup v2 hierarchy, unified or beside v1. Paths are within the hierarchy ("/a/b"), and a
 * cgroup is held by a descriptor of its folder.
 */
#pragma once

#include <sys/types.h>

#include "common/base/buf.h"

/* Where the hierarchy is mounted, or NULL with the mend in err. */
const char *cgroup_mount(struct error *err);
/* Takes a path in the file system or in the hierarchy, and appends the latter. */
void cgroup_relative(const char *given, struct buf *path);
int cgroup_resolve(const char *given, struct buf *path, struct error *err); /* it must exist */
char *cgroup_folder(const char *path); /* in the file system; the caller frees it */
int cgroup_open(const char *path);
int cgroup_make(const char *path); /* returns its descriptor */
int cgroup_remove(const char *path); /* with its descendants */
uint64_t cgroup_id(int cgroup_fd);
int cgroup_path_by_id(uint64_t id, struct buf *path); /* -ENOENT if it has been removed */
int cgroup_of_pid(pid_t pid, struct buf *path);

void cgroup_each_child(int cgroup_fd, void (*visit)(int parent_fd, const char *name, void *context),
		       void *context);
/* Calls visit for each task of the cgroup and its descendants: processes, or all threads. */
void cgroup_each_task(int cgroup_fd, bool threads, void (*visit)(pid_t pid, void *context),
		      void *context);
/* A value from a file of "KEY VALUE" lines, or the file's only value if key is NULL; else -errno.
 */
int64_t cgroup_read(int cgroup_fd, const char *file, const char *key);
int64_t keyed_value(const char *text, const char *key); /* the same, in text that was read */
