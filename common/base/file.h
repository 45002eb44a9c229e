/* Whole-file reads and writes, and the files that the build embeds in the binary. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/base/buf.h"

DEFINE_AUTO(FILE *, fclose)
DEFINE_AUTO(DIR *, closedir)

/* Appends the file to out; -EFBIG beyond max bytes. dir_fd may be AT_FDCWD. */
int file_read(int dir_fd, const char *path, size_t max, struct buf *out);
/* One write to a file that exists, as cgroup and /proc files want. */
int file_put(int dir_fd, const char *path, const char *text);
/* Replaces the file atomically and durably. */
int file_replace(const char *path, const void *data, size_t len, mode_t mode);
int fd_write_all(int fd, const void *data, size_t len);
/* Whether the path no longer leads to the open file, or that has fewer than size bytes. */
bool file_is_lost(int fd, const char *path, int64_t size);
/* Like mkdir -p; mode applies to the last component, if it is made. */
int dir_make(const char *path, mode_t mode);
/* Lets this process open as many files as it may. */
void fd_limit_raise(void);
/* Whether this process could open that many more. */
bool fd_room(size_t count);
/* A mount's line in a mountinfo file, to be freed; NULL if it has none. */
char *mount_line(const char *mountinfo, uint64_t mount_id);

/* name is the path in the source tree, or "bpf/NAME.bpf.o". A NUL follows the data. */
struct embedded {
	const char *name;
	const char *data;
	size_t len;
};

extern const struct embedded embedded_files[]; /* sorted; ends with a NULL name */
const struct embedded *embedded_find(const char *name);
