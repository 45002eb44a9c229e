#include "sandbox-hooks/keeper/task.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/process.h"

#define LINKS_MAX 40
#define PROC_ROOT_INODE 1
#define PROC_NAME_SIZE 48
#define TASK_ROOT (AT_FDCWD - 1) /* as a dir */

void task_begin(struct task *task, pid_t tid)
{
	task->tid = tid;
	task->root = NULL;
	task->has_window = false;
}

void task_free(struct task *task)
{
	mounts_free(&task->mounts);
	mounts_free(&task->our_mounts);
	free(task->mounts_view);
	free(task->cgroup);
}

/* The bytes from address to the end of its window. */
static const char *task_peek(struct task *task, uint64_t address, size_t *len)
{
	uint64_t start = address & ~(uint64_t)(TASK_WINDOW - 1);

	if (!task->has_window || task->window_at != start) {
		struct iovec ours = { task->window, TASK_WINDOW };
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
		struct iovec theirs = { (void *)start, TASK_WINDOW };

		task->window_at = start;
		task->has_window = process_vm_readv(task->tid, &ours, 1, &theirs, 1, 0) > 0;
		if (!task->has_window)
			return NULL;
	}
	*len = TASK_WINDOW - (address - start);
	return task->window + (address - start);
}

int task_read(struct task *task, uint64_t address, void *out, size_t len)
{
	for (size_t done = 0, got; done < len; done += got) {
		const char *bytes = task_peek(task, address + done, &got);

		if (!bytes)
			return -EFAULT;
		got = MIN(got, len - done);
		memcpy((char *)out + done, bytes, got);
	}
	return 0;
}

int task_read_string(struct task *task, uint64_t address, size_t max, struct buf *out)
{
	for (size_t done = 0, got; done < max; done += got) {
		const char *bytes = task_peek(task, address + done, &got);
		const char *end;

		if (!bytes)
			return -EFAULT;
		got = MIN(got, max - done);
		end = memchr(bytes, '\0', got);
		buf_add(out, bytes, end ? (size_t)(end - bytes) + 1 : got);
		if (end)
			return 0;
	}
	return -ENAMETOOLONG;
}

static const char *dir_link(const struct task *task, int dir, char link[PROC_NAME_SIZE])
{
	if (dir == TASK_ROOT || dir == AT_FDCWD)
		snprintf(link, PROC_NAME_SIZE, "%d/%s", task->tid,
			 dir == AT_FDCWD ? "cwd" : "root");
	else
		snprintf(link, PROC_NAME_SIZE, "%d/fd/%d", task->tid, dir);
	return link;
}

static int open_path(int dir, const char *name, int flags)
{
	int fd = openat(dir, name, O_PATH | O_CLOEXEC | flags);

	return fd < 0 ? -errno : fd;
}

static int dir_open(const struct task *task, int dir)
{
	char link[PROC_NAME_SIZE];

	return open_path(task->proc, dir_link(task, dir, link), 0);
}

static char *link_read(struct task *task, int dir, const char *name)
{
	char text[PATH_MAX];
	ssize_t len = readlinkat(dir, name, text, sizeof(text));

	return len < 0 ? NULL : arena_strndup(task->arena, text, len);
}

static const char *task_root(struct task *task)
{
	char link[PROC_NAME_SIZE];

	if (!task->root)
		task->root = link_read(task, task->proc, dir_link(task, TASK_ROOT, link));
	return task->root ? task->root : "/";
}

static const char *below_root(struct task *task, const char *path)
{
	return path ? path_below_root(path, task_root(task)) : NULL;
}

void task_add_mount_names(struct task *task, const char *path, struct buf *names)
{
	const char *root = task_root(task);
	const char *namespace =
		link_read(task, task->proc, arena_printf(task->arena, "%d/ns/mnt", task->tid));
	const char *view = arena_printf(task->arena, "%s%s", namespace ? namespace : "", root);

	if (!streq(view, task->mounts_view)) {
		mounts_free(&task->mounts);
		free(task->mounts_view);
		task->mounts_view = xstrdup(view);
	}
	mounts_update(&task->mounts, task->tid);

	const struct mount *mount = mounts_find(&task->mounts, path);
	const struct mount *top = mounts_find(&task->mounts, "/");
	AUTO(buf_free) struct buf fs_path = { 0 };

	/* In a chroot the mount of the root itself is not listed. */
	if (!mount && !streq(root, "/"))
		strlist_add(names, arena_printf(task->arena, "%s%s", root, path));
	/* As mount_is_moved() in bpf-progs/names.h decides it. */
	if (!mount ||
	    (streq(mount->root, "/") && (mount == top || !top || mount->device != top->device)))
		return;
	path += strlen(mount->point);
	path_join(&fs_path, mount->root, path + (*path == '/'));
	mounts_add_names(&task->our_mounts, mount->device, fs_path.data, names);
}

static const char *joined(struct task *task, const char *base, const char *name)
{
	AUTO(buf_free) struct buf path = { 0 };

	path_join(&path, base, name);
	return arena_strndup(task->arena, buf_str(&path), path.len);
}

const char *task_absolute(struct task *task, int dir, const char *name)
{
	char link[PROC_NAME_SIZE];
	const char *base = "/";

	if (name[0] != '/')
		base = below_root(task, link_read(task, task->proc, dir_link(task, dir, link)));
	return base ? joined(task, base, name) : NULL;
}

/* A file's real name can end in " (deleted)" too, so this looks whether that name leads to it. */
static bool is_deleted(struct task *task, int fd, const char *path)
{
	size_t len = strlen(path);
	struct stat file, named;

	if (len <= strlen(PROCESS_DELETED) ||
	    !streq(path + len - strlen(PROCESS_DELETED), PROCESS_DELETED))
		return false;
	path = arena_printf(task->arena, "%d/root%s", task->tid, path);
	return fstat(fd, &file) < 0 || fstatat(task->proc, path, &named, AT_SYMLINK_NOFOLLOW) < 0 ||
	       file.st_ino != named.st_ino || file.st_dev != named.st_dev;
}

/* A file in a folder can be called "/memfd:x" too, but is not on the file system of memfds. */
static bool is_memfd(int fd)
{
	AUTO(close) int sample = memfd_create("sample", MFD_CLOEXEC);
	struct stat file, memfd;
	struct statfs fs;

	return (!fstat(fd, &file) && !fstat(sample, &memfd) && file.st_dev == memfd.st_dev) ||
	       (!fstatfs(fd, &fs) && fs.f_type == HUGETLBFS_MAGIC);
}

/* Names the place after one of our descriptors. False if its path is too long to be had. */
static bool place_name(struct task *task, int fd, struct place *place)
{
	char link[PROC_NAME_SIZE];
	const char *path;

	snprintf(link, sizeof(link), "self/fd/%d", fd);
	path = below_root(task, link_read(task, task->proc, link));
	if (!path)
		return false;
	place->deleted = is_deleted(task, fd, path);
	if (place->deleted)
		path = arena_strndup(task->arena, path, strlen(path) - strlen(PROCESS_DELETED));
	place->memfd = place->deleted && skip_prefix(path, "/memfd:") && is_memfd(fd);
	place->deleted &= !place->memfd;
	place->pathless = place->memfd || path[0] != '/';
	place->path = path;
	return true;
}

const char *status_read(struct task *task, int proc, long pid)
{
	AUTO(buf_free) struct buf status = { 0 };

	file_read(proc, arena_printf(task->arena, "%ld/status", pid), TASK_STATUS_MAX, &status);
	return arena_strdup(task->arena, buf_str(&status));
}

const char *status_line(struct task *task, const char *status, const char *key)
{
	const char *line = strstr(status, key);

	line = line ? line + strlen(key) : "";
	return arena_strndup(task->arena, line, strcspn(line, "\n"));
}

/* What "self" or "thread-self" means to the task in a /proc of any pid namespace. */
static const char *proc_self(struct task *task, int proc, bool thread)
{
	const char *status = status_read(task, task->proc, task->tid);
	/* These list its ids from our pid namespace inwards; that /proc lists the inner part. */
	const char *tgids = status_line(task, status, "\nNStgid:");
	const char *tids = status_line(task, status, "\nNSpid:");

	while (*tgids) {
		char *inner_tgids, *inner_tids;
		long tgid = strtol(tgids, &inner_tgids, 10);
		long tid = strtol(tids, &inner_tids, 10);

		if (streq(status_line(task, status_read(task, proc, tgid), "\nNStgid:"), tgids))
			return thread ? arena_printf(task->arena, "%ld/task/%ld", tgid, tid) :
					arena_printf(task->arena, "%ld", tgid);
		if (inner_tgids == tgids)
			break;
		tgids = inner_tgids;
		tids = inner_tids;
	}
	return NULL;
}

/*
 * A lookup, one component at a time. The kernel cannot do it for us: it would start absolute links
 * at our root, and take /proc/self for us.
 */
struct walk {
	struct task *task;
	int root, at;
	const char *rest;
	const char *component; /* the one in hand */
	int links;
	bool follow;
};

static int walk_move(struct walk *walk, int fd)
{
	if (fd < 0)
		return fd;
	close(walk->at);
	walk->at = fd;
	return 0;
}

static bool walk_at_root(const struct walk *walk)
{
	struct statx at, root;

	return statx(walk->at, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &at) == 0 &&
	       statx(walk->root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &root) == 0 &&
	       at.stx_ino == root.stx_ino && at.stx_mnt_id == root.stx_mnt_id;
}

static bool walk_at_last(const struct walk *walk)
{
	return !walk->rest[strspn(walk->rest, "/")];
}

static bool is_in_proc(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC;
}

static int walk_link(struct walk *walk)
{
	const char *name = walk->component, *target;
	bool in_proc = is_in_proc(walk->at);
	struct stat dir;

	if (++walk->links > LINKS_MAX)
		return -ELOOP;
	/* fd/N, cwd, exe and their like lead to a file itself, whatever their text says. */
	if (in_proc && fstat(walk->at, &dir) == 0 && dir.st_ino != PROC_ROOT_INODE)
		return walk_move(walk, open_path(walk->at, name, 0));
	if (in_proc && (streq(name, "self") || streq(name, "thread-self")))
		target = proc_self(walk->task, walk->at, name[0] == 't');
	else
		target = link_read(walk->task, walk->at, name);
	if (!target)
		return -EAGAIN;
	walk->rest = arena_printf(walk->task->arena, "%s%s", target, walk->rest);
	return target[0] == '/' ? walk_move(walk, open_path(walk->root, ".", 0)) : 0;
}

static int walk_step(struct walk *walk)
{
	const char *start = walk->rest + strspn(walk->rest, "/");
	struct stat status;
	int next;

	walk->rest = start + strcspn(start, "/");
	walk->component = arena_strndup(walk->task->arena, start, walk->rest - start);
	if (streq(walk->component, "..") && walk_at_root(walk))
		return 0;
	/* Only a lookup that wants a folder sets off an automount. */
	next = *walk->rest ? open_path(walk->at, walk->component, O_NOFOLLOW | O_DIRECTORY) :
			     -ENOTDIR;
	if (next != -ENOTDIR)
		return walk_move(walk, next);
	next = open_path(walk->at, walk->component, O_NOFOLLOW);
	if (next < 0 || fstat(next, &status) < 0 || !S_ISLNK(status.st_mode) ||
	    (walk_at_last(walk) && !walk->follow))
		return walk_move(walk, next);
	close(next);
	return walk_link(walk);
}

static void lookup_stepwise(struct task *task, int root, int start, const char *name, bool follow,
			    struct place *place)
{
	struct walk walk = { .task = task, .root = root, .rest = name, .follow = follow };
	int err = 0;

	walk.at = fcntl(start, F_DUPFD_CLOEXEC, 0);
	while (!err && !walk_at_last(&walk))
		err = walk_step(&walk);
	place->error = err;
	if (!err || (err == -ENOENT && walk_at_last(&walk)))
		place->resolved = place_name(task, walk.at, place);
	if (err && place->resolved)
		place->path = joined(task, place->path, walk.component);
	if (err)
		close(walk.at);
	else
		place->fd = walk.at;
}

static int open_below(int start, const char *name, int flags, unsigned int resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags, .resolve = resolve };
	long fd = syscall(SYS_openat2, start, name, &how, sizeof(how));

	return fd < 0 ? -errno : (int)fd;
}

static int open_without_links(int start, const char *name, int flags)
{
	return open_below(start, name, flags, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
}

/* One call is enough if the lookup stays below start and does not pass through /proc/self. */
static bool lookup_confined(struct task *task, int start, bool is_root, const char *name,
			    bool follow, struct place *place)
{
	AUTO(close)
	int fd = open_below(start, name, follow ? 0 : O_NOFOLLOW,
			    RESOLVE_NO_MAGICLINKS | (is_root ? RESOLVE_IN_ROOT : RESOLVE_BENEATH));

	if (fd < 0 || is_in_proc(fd) || !place_name(task, fd, place))
		return false;
	place->fd = MOVE_FD(fd);
	place->resolved = true;
	return true;
}

/* A descriptor, or an entry of the folder that it stands for, needs no more than its link's text.
 */
static bool lookup_entry(struct task *task, int dir, const char *name, bool follow,
			 struct place *place)
{
	char link[PROC_NAME_SIZE];
	const char *base;

	if (strchr(name, '/') || streq(name, "..") || (follow && *name))
		return false;
	base = link_read(task, task->proc, dir_link(task, dir, link));
	if (!base || base[0] != '/' || strstr(base, PROCESS_DELETED))
		return false;
	place->path = joined(task, below_root(task, base), name);
	place->resolved = place->as_given = true;
	return true;
}

/* The usual case in one call: with no link and no ".." in it, a name means what it says. */
static bool lookup_plain(struct task *task, int start, const char *name, bool follow,
			 struct place *place)
{
	const char *slash;
	int fd;

	name += strspn(name, "/");
	if (!*name || strstr(name, ".."))
		return false;
	fd = open_without_links(start, name, follow ? 0 : O_NOFOLLOW);
	if (fd < 0 && fd != -ENOENT)
		return false;
	place->fd = MAX(fd, -1);
	place->error = MIN(fd, 0);
	place->resolved = true;
	slash = strrchr(name, '/');
	if (fd < 0 && slash) {
		const char *folder = arena_strndup(task->arena, name, slash - name);
		AUTO(close) int folder_fd = open_without_links(start, folder, O_DIRECTORY);

		place->resolved = folder_fd >= 0;
	}
	return true;
}

int task_lookup(struct task *task, int dir, const char *name, unsigned int flags,
		struct place *place)
{
	bool follow = flags & LOOKUP_FOLLOW, in_root = flags & LOOKUP_IN_ROOT;
	bool absolute = name[0] == '/' && !in_root;
	AUTO(close) int start = -1;

	if (!absolute && dir < 0 && dir != AT_FDCWD)
		return -EBADF;
	*place = (struct place){ .fd = -1 };
	if (flags & LOOKUP_PATH_ONLY && lookup_entry(task, dir, name, follow, place))
		return 0;
	start = dir_open(task, absolute ? TASK_ROOT : dir);
	if (start < 0)
		return start == -ENOENT ? -EBADF : start;

	if (!lookup_plain(task, start, name, follow, place) &&
	    !lookup_confined(task, start, absolute || in_root, name, follow, place)) {
		AUTO(close) int root = absolute || in_root ? -1 : dir_open(task, TASK_ROOT);

		lookup_stepwise(task, root < 0 ? start : root, start, name, follow, place);
	}
	place->as_given = !place->path;
	if (!place->path)
		place->path = task_absolute(task, dir, in_root ? name + strspn(name, "/") : name);
	if (!place->path) {
		place->path = arena_strdup(task->arena, name);
		place->resolved = false;
	}
	return 0;
}

/* The last of the real, effective, saved and file-system ids. */
static unsigned int status_fs_id(struct task *task, const char *status, const char *key)
{
	const char *last = strrchr(status_line(task, status, key), '\t');

	return last ? strtoul(last, NULL, 10) : 0;
}

/* For this thread alone, which the C library's setgroups() would not do. */
static bool thread_set_fs_ids(uid_t uid, gid_t gid, const char *group_list)
{
	AUTO(buf_free) struct buf groups = { 0 };
	char *end;

	for (gid_t group; (group = strtoul(group_list, &end, 10)) || end != group_list;
	     group_list = end)
		buf_add(&groups, &group, sizeof(group));

	bool has_groups = syscall(SYS_setgroups, groups.len / sizeof(gid_t), groups.data) == 0;

	/* These two report no error, but an invalid id makes them return the one in effect. */
	setfsgid(gid);
	setfsuid(uid);
	return has_groups && (gid_t)setfsgid(-1) == gid && (uid_t)setfsuid(-1) == uid;
}

bool task_may_search(struct task *task, int dir, const char *name, unsigned int flags)
{
	const char *status = status_read(task, task->proc, task->tid);
	uid_t uid = status_fs_id(task, status, "\nUid:");
	static bool said;
	PLACE(place);

	if (!*status || !uid)
		return *status;
	bool as_task = thread_set_fs_ids(uid, status_fs_id(task, status, "\nGid:"),
					 status_line(task, status, "\nGroups:"));

	if (as_task)
		task_lookup(task, dir, name, flags, &place);
	else if (!__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))
		log_line(
			"the keeper cannot take on a caller's ids, so a missing file gives EACCES: give it CAP_SETUID and CAP_SETGID");
	thread_set_fs_ids(0, 0, "");
	/* With another's ids it would misread every later call. The collector starts a new keeper.
	 */
	if (setfsuid(-1) != 0) {
		log_line("the keeper cannot take its own user id back");
		abort();
	}
	return as_task && place.error != -EACCES;
}
