/*
 * A thread that waits in a gated call, seen from outside: its memory, and the file system as it
 * sees it, through its own root, mounts, working folder and descriptors. All of it can change
 * while we look, and the thread id can be reused: check the notification afterwards.
 */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "common/base/buf.h"
#include "common/linux/mounts.h"

/* This divides the page size, so that a window is mapped whole or not at all. */
#define TASK_WINDOW 4096
#define TASK_HOLDERS 8
#define TASK_STATUS_MAX (1 << 20)

struct task {
	int proc; /* our /proc */
	pid_t tid;
	struct arena *arena; /* holds every string that is returned */
	const char *root; /* where its root is in its mount namespace, once looked up */
	bool has_window;
	uint64_t window_at;
	char window[TASK_WINDOW];

	/* Kept from call to call. */
	char *cgroup; /* of its sandbox; NULL if that is not known */
	struct mounts mounts, our_mounts;
	char *mounts_view; /* the mount namespace and the root for which mounts was read */
	struct socket_holder {
		uint32_t inode;
		pid_t pid;
		int fd;
	} holders[TASK_HOLDERS]; /* of the Unix sockets that it has connected to */
};

void task_begin(struct task *task, pid_t tid);
void task_free(struct task *task);

int task_read(struct task *task, uint64_t address, void *out, size_t len);
/* Appends a string with its NUL; -ENAMETOOLONG if that takes more than max bytes. */
int task_read_string(struct task *task, uint64_t address, size_t max, struct buf *out);

/* The status of a task in some /proc, and what follows a key such as "\nUid:"; else empty. */
const char *status_read(struct task *task, int proc, long pid);
const char *status_line(struct task *task, const char *status, const char *key);

enum lookup_flags {
	LOOKUP_FOLLOW = 1, /* a symbolic link in the last component */
	LOOKUP_IN_ROOT = 2, /* dir stands for the root, as with RESOLVE_IN_ROOT */
	LOOKUP_PATH_ONLY = 4, /* the caller will not look at fd and error */
};

struct place {
	const char *path;
	int fd; /* O_PATH, or -1 if nothing is there */
	int error; /* why not */
	bool resolved; /* false: not even the folder was found, and path is the name made absolute
			*/
	bool as_given; /* no link was followed, so path is the name made absolute */
	bool deleted, memfd;
	bool pathless; /* a memfd, a pipe, a socket: path is only what the kernel calls it */
};

/*
 * Looks name up from dir, a descriptor of the task or AT_FDCWD. An empty name is dir itself. It
 * fails only if dir is bad or the task is gone.
 */
int task_lookup(struct task *task, int dir, const char *name, unsigned int flags,
		struct place *place);
/*
 * Whether the task's own user may pass through the folders in name. We look things up as root, and
 * must not tell it what is in a folder that it may not enter. False if that cannot be told.
 */
bool task_may_search(struct task *task, int dir, const char *name, unsigned int flags);
/* Adds to a strlist the names that a real path has outside a bind mount or a chroot. */
void task_add_mount_names(struct task *task, const char *path, struct buf *names);
/* The name made absolute, with no link followed. */
const char *task_absolute(struct task *task, int dir, const char *name);

#define PLACE(name) AUTO(place_close) struct place name = { .fd = -1 }

static inline void place_close_auto(const struct place *place)
{
	close_auto(&place->fd);
}
