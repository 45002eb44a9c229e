#include "common/linux/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/mounts.h"

#define CGROUP_FILE_MAX (16 << 20)
#define CGROUP_DEPTH_MAX 256
#define FILEID_KERNFS 0xfe

const char *cgroup_mount(struct error *err)
{
	static char *found;
	AUTO(mounts_free) struct mounts mounts = { 0 };

	if (!found)
		mounts_update(&mounts, 0);
	/* Paths in /proc start at the top of our cgroup namespace, so the mount must too. */
	for (size_t i = 0; !found && i < mounts.count; i++) {
		const struct mount *mount = &mounts.items[i];

		if (streq(mount->type, "cgroup2") && streq(mount->root, "/") &&
		    mounts_find(&mounts, mount->point) == mount)
			found = xstrdup(mount->point);
	}
	if (!found)
		error_set(
			err, -ENOENT,
			"the cgroup v2 hierarchy is not mounted: mount -t cgroup2 none /sys/fs/cgroup, or in a container use the host's cgroup namespace");
	return found;
}

char *cgroup_folder(const char *path)
{
	const char *mount = cgroup_mount(NULL);

	return xprintf("%s%s", mount ? mount : "/dev/null", path);
}

void cgroup_relative(const char *given, struct buf *path)
{
	AUTO(buf_free) struct buf whole = { 0 };
	const char *mount = cgroup_mount(NULL);

	path_join(&whole, "/", given);
	path_join(path, "/",
		  whole.data + (mount && path_is_under(whole.data, mount) ? strlen(mount) : 0));
}

int cgroup_resolve(const char *given, struct buf *path, struct error *err)
{
	AUTO(free) char *real = realpath(given, NULL);
	const char *mount = cgroup_mount(err);
	AUTO(close) int fd = -1;

	if (!mount)
		return -ENOENT;
	cgroup_relative(real && path_is_under(real, mount) ? real : given, path);
	fd = cgroup_open(path->data);
	if (fd < 0)
		return error_set(err, fd, "%s is not a cgroup under %s: %s", given, mount,
				 strerror(-fd));
	return 0;
}

int cgroup_open(const char *path)
{
	AUTO(free) char *folder = cgroup_folder(path);
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int cgroup_make(const char *path)
{
	AUTO(free) char *folder = cgroup_folder(path);

	return mkdir(folder, 0755) ? -errno : cgroup_open(path);
}

void cgroup_each_child(int cgroup_fd, void (*visit)(int parent_fd, const char *name, void *context),
		       void *context)
{
	int fd = openat(cgroup_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder) {
		close_auto(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_type == DT_DIR && !streq(entry->d_name, ".") &&
		    !streq(entry->d_name, ".."))
			visit(fd, entry->d_name, context);
	closedir(folder);
}

/* A walk over a cgroup and its descendants, children first. */
struct walk {
	int depth;
	bool removing;
	const char *file;
	void (*visit)(pid_t pid, void *context);
	void *context;
};

static void walk_into(int parent_fd, const char *name, void *context)
{
	AUTO(close) int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(buf_free) struct buf pids = { 0 };
	struct walk *walk = context;
	struct stat info;
	char *next;

	if (fd < 0)
		return;
	if (++walk->depth < CGROUP_DEPTH_MAX && !fstat(fd, &info) && info.st_nlink > 2)
		cgroup_each_child(fd, walk_into, walk);
	walk->depth--;
	if (walk->removing && walk->depth)
		unlinkat(parent_fd, name, AT_REMOVEDIR);
	if (!walk->file || file_read(fd, walk->file, CGROUP_FILE_MAX, &pids))
		return;
	for (const char *line = buf_str(&pids); *line; line = next + (*next != '\0')) {
		pid_t pid = (pid_t)strtol(line, &next, 10);

		if (pid > 0)
			walk->visit(pid, walk->context);
	}
}

int cgroup_remove(const char *path)
{
	AUTO(free) char *folder = cgroup_folder(path);

	walk_into(AT_FDCWD, folder, &(struct walk){ .removing = true });
	return rmdir(folder) ? -errno : 0;
}

void cgroup_each_task(int cgroup_fd, bool threads, void (*visit)(pid_t pid, void *context),
		      void *context)
{
	struct walk walk = { .file = threads ? "cgroup.threads" : "cgroup.procs",
			     .visit = visit,
			     .context = context };

	walk_into(cgroup_fd, ".", &walk);
}

uint64_t cgroup_id(int cgroup_fd)
{
	struct stat info;

	return fstat(cgroup_fd, &info) ? 0 : info.st_ino;
}

int cgroup_path_by_id(uint64_t id, struct buf *path)
{
	AUTO(free) struct file_handle *handle = xalloc(sizeof(*handle) + sizeof(id));
	AUTO(close) int root = cgroup_open("/");

	if (root < 0)
		return root;
	/* A cgroup's id is its file handle. */
	handle->handle_bytes = sizeof(id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(handle->f_handle, &id, sizeof(id));

	AUTO(close) int fd = open_by_handle_at(root, handle, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return errno == ESTALE ? -ENOENT : -errno;
	AUTO(free) char *link = xprintf("/proc/self/fd/%d", fd);
	char target[PATH_MAX] = "";

	if (readlink(link, target, sizeof(target) - 1) < 0)
		return -errno;
	return cgroup_resolve(target, path, NULL);
}

int cgroup_of_pid(pid_t pid, struct buf *path)
{
	AUTO(free) char *file = xprintf("/proc/%d/cgroup", pid);
	AUTO(buf_free) struct buf lines = { 0 };
	const char *line;
	int ret;

	buf_add_char(&lines, '\n');
	ret = file_read(AT_FDCWD, file, CGROUP_FILE_MAX, &lines);
	if (ret)
		return ret;
	line = strstr(lines.data, "\n0::");
	if (!line)
		return -ENOENT;
	buf_add(path, line + 4, strcspn(line + 4, "\n"));
	return 0;
}

int64_t keyed_value(const char *text, const char *key)
{
	for (const char *line = text; line; line = strchr(line, '\n')) {
		const char *rest = skip_prefix(line += *line == '\n', key);

		if (rest && (*rest == ' ' || *rest == '\t'))
			return strtoll(rest, NULL, 10);
	}
	return -ENOENT;
}

int64_t cgroup_read(int cgroup_fd, const char *file, const char *key)
{
	AUTO(buf_free) struct buf text = { 0 };
	int ret = file_read(cgroup_fd, file, CGROUP_FILE_MAX, &text);

	if (ret)
		return ret;
	return key ? keyed_value(buf_str(&text), key) : strtoll(buf_str(&text), NULL, 10);
}
