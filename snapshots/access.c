#include "snapshots/access.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/record/workspace.h"
#include "snapshots/user.h"

#define PROC_FILE_MAX (8 << 20)
#define FOLDER_PATH (O_PATH | O_DIRECTORY | O_CLOEXEC)

int open_beneath(int dir_fd, const char *path, int flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	long fd = syscall(SYS_openat2, dir_fd, *path ? path : ".", &how, sizeof(how));

	return fd < 0 ? -errno : (int)fd;
}

static int folder_open_below(int root_fd, const char *absolute)
{
	return open_beneath(root_fd, absolute + strspn(absolute, "/"), FOLDER_PATH);
}

static int identify(int fd, struct statx *status)
{
	return statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, status) ? -errno : 0;
}

/* A service manager may give us a view of the files with some hidden or read-only; init has all. */
static const char *host_view(bool through_init)
{
	return through_init ? "/proc/1" : "/proc/self";
}

static int host_root_open(bool through_init)
{
	AUTO(free) char *path = xprintf("%s/root", host_view(through_init));

	return open(path, FOLDER_PATH);
}

int access_cgroup(const struct workspace *workspace)
{
	AUTO(close) int fd = workspace->cgroup ? cgroup_open(workspace->cgroup) : -ENOENT;

	if (fd >= 0 && cgroup_id(fd) != (uint64_t)workspace->cgroup_id)
		return -ENOENT;
	return MOVE_FD(fd);
}

struct process_search {
	const struct workspace *workspace;
	bool same_root; /* as at the first snapshot */
	pid_t pid;
	int root_fd;
};

static void process_try(pid_t pid, void *context)
{
	struct process_search *search = context;
	const struct workspace_access *access = &search->workspace->access;
	AUTO(buf_free) struct buf cgroup = { 0 };
	AUTO(close) int fd = -1;
	struct statx root;
	char path[32];

	if (search->root_fd >= 0)
		return;
	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	fd = open(path, FOLDER_PATH);
	/* Checked after the opening, in case the number has gone to another process. */
	if (fd < 0 || identify(fd, &root) || cgroup_of_pid(pid, &cgroup) ||
	    !path_is_under(cgroup.data, search->workspace->cgroup))
		return;
	if (search->same_root && ((int64_t)root.stx_mnt_id != access->root_mount ||
				  (int64_t)root.stx_ino != access->root_inode))
		return;
	search->pid = pid;
	search->root_fd = MOVE_FD(fd);
}

/* Returns the root folder of one of the sandbox's processes, *pid if it can. */
static int process_root_open(const struct workspace *workspace, bool same_root, pid_t *pid)
{
	struct process_search search = { workspace, same_root, .root_fd = -ESRCH };
	AUTO(close) int cgroup_fd = access_cgroup(workspace);

	if (cgroup_fd < 0)
		return -ESRCH;
	if (*pid)
		process_try(*pid, &search);
	if (search.root_fd < 0)
		cgroup_each_task(cgroup_fd, false, process_try, &search);
	*pid = search.pid;
	return search.root_fd;
}

static int process_file_read(pid_t pid, const char *name, struct buf *out)
{
	AUTO(free) char *path = xprintf("/proc/%d/%s", pid, name);

	return file_read(AT_FDCWD, path, PROC_FILE_MAX, out);
}

static int user_learn(struct arena *arena, pid_t pid, struct workspace_access *access)
{
	AUTO(buf_free) struct buf status = { 0 }, groups = { 0 };
	int ret = process_file_read(pid, "status", &status);
	char *uid = strstr(buf_str(&status), "\nUid:"), *gid = strstr(buf_str(&status), "\nGid:");
	char *line = strstr(buf_str(&status), "\nGroups:"), *rest = NULL;

	if (ret || !uid || !gid || !line)
		return -ESRCH;
	access->uid = strtoll(uid + strlen("\nUid:"), NULL, 10);
	access->gid = strtoll(gid + strlen("\nGid:"), NULL, 10);
	line += strlen("\nGroups:");
	line[strcspn(line, "\n")] = '\0';
	for (char *group; (group = strtok_r(line, " \t", &rest)); line = NULL)
		strlist_add(&groups, group);
	access->groups = strlist_copy(arena, strlist_of(&groups));
	return 0;
}

struct mount {
	char *device, *root, *point;
};

/* In mountinfo, white space and backslashes are written as \ooo. */
static char *octal_unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 |
				       (from[3] - '0'));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return text;
}

/* It cuts the line up. */
static bool mount_parse(char *line, struct mount *mount)
{
	char *fields[5] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!(fields[i] = strsep(&line, " ")))
			return false;
	*mount = (struct mount){ fields[2], octal_unescape(fields[3]), octal_unescape(fields[4]) };
	return true;
}

/* Appends the paths at which the host has mounted the same part of the same file system. */
static void host_paths_guess(pid_t pid, const char *path, uint64_t mount_id, bool through_init,
			     struct buf *guesses)
{
	AUTO(free) char *theirs = xprintf("/proc/%d/mountinfo", pid);
	AUTO(free) char *ours = xprintf("%s/mountinfo", host_view(through_init));
	AUTO(free) char *own_line = mount_line(theirs, mount_id);
	AUTO(buf_free) struct buf inner = { 0 }, lines = { 0 };
	struct mount seen, host;

	if (!own_line || !mount_parse(own_line, &seen) || !path_is_under(path, seen.point) ||
	    file_read(AT_FDCWD, ours, PROC_FILE_MAX, &lines))
		return;
	path_join(&inner, seen.root, workspace_relative(seen.point, path));
	for (char *rest = lines.data, *line; (line = strsep(&rest, "\n"));) {
		AUTO(buf_free) struct buf guess = { 0 };

		if (!mount_parse(line, &host) || !streq(host.device, seen.device) ||
		    !path_is_under(inner.data, host.root))
			continue;
		path_join(&guess, host.point, workspace_relative(host.root, inner.data));
		strlist_add(guesses, guess.data);
	}
}

static bool host_path_leads_to(const char *path, bool through_init, int workspace_fd)
{
	AUTO(close) int root_fd = host_root_open(through_init);
	AUTO(close) int fd = folder_open_below(root_fd, path);
	struct statvfs their_mount, our_mount;
	struct stat theirs, ours;

	if (fd < 0 || fstat(fd, &ours) || fstat(workspace_fd, &theirs) ||
	    fstatvfs(fd, &our_mount) || fstatvfs(workspace_fd, &their_mount))
		return false;
	return ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino &&
	       !(our_mount.f_flag & ~their_mount.f_flag & ST_RDONLY);
}

static void host_path_learn(struct arena *arena, struct workspace *workspace, pid_t pid, int fd)
{
	struct workspace_access *access = &workspace->access;
	struct statx status;

	for (int through_init = 0; through_init < 2 && !access->host_path; through_init++) {
		AUTO(buf_free) struct buf guesses = { 0 };

		access->through_init = through_init;
		if (host_path_leads_to(workspace->path, through_init, fd))
			access->host_path = workspace->path;
		else if (!identify(fd, &status))
			host_paths_guess(pid, workspace->path, status.stx_mnt_id, through_init,
					 &guesses);
		STRLIST_EACH(guess, strlist_of(&guesses))
			if (!access->host_path && host_path_leads_to(guess, through_init, fd))
				access->host_path = arena_strdup(arena, guess);
	}
}

static bool is_home(const struct workspace *workspace, pid_t pid)
{
	const char *path = workspace->access.host_path;
	AUTO(buf_free) struct buf environment = { 0 };
	AUTO(fclose) FILE *accounts = NULL;

	/* What a container calls its home is no person's home. */
	if (!path)
		return false;
	if (streq(path, "/") || streq(path, "/home"))
		return true;
	accounts = fopen("/etc/passwd", "re");
	for (const struct passwd *account; accounts && (account = fgetpwent(accounts));)
		if (streq(account->pw_dir, path) &&
		    (account->pw_uid == workspace->access.uid || !account->pw_uid ||
		     path_is_under(path, "/home")))
			return true;
	/* An account from a directory service is not in that file. */
	return !process_file_read(pid, "environ", &environment) &&
	       streq(strlist_value(strlist_of(&environment), "HOME"), path);
}

static int open_failure(const struct workspace *workspace, int code, struct error *err)
{
	if (code == -ELOOP || code == -ENOTDIR)
		return error_set(
			err, code,
			"the workspace %s, or a folder above it, is a symbolic link or a file; a workspace must be a real folder",
			workspace->path);
	return error_set(err, code, "cannot open the workspace %s: %s", workspace->path,
			 strerror(-code));
}

int access_learn(struct arena *arena, struct workspace *workspace, pid_t pid, bool *at_home,
		 struct error *err)
{
	AUTO(close) int root_fd = process_root_open(workspace, false, &pid), fd = -1;
	struct workspace_access *access = &workspace->access;
	struct statx root;

	if (root_fd < 0 || identify(root_fd, &root) || user_learn(arena, pid, access))
		return error_set(err, -ESRCH, "%s has no process, so its user is not known",
				 workspace->sandbox_name);
	/* Its owner may read the snapshots, so they must hold nothing that only another could. */
	if (workspace->owner && access->uid != workspace->owner)
		return error_set(err, -EPERM,
				 "the sandbox runs as uid %" PRId64 ", but uid %" PRId64
				 " started it",
				 access->uid, workspace->owner);
	access->root_mount = (int64_t)root.stx_mnt_id;
	access->root_inode = (int64_t)root.stx_ino;
	fd = folder_open_below(root_fd, workspace->path);
	if (fd < 0)
		return open_failure(workspace, fd, err);
	host_path_learn(arena, workspace, pid, fd);
	*at_home = is_home(workspace, pid);
	return 0;
}

/* Like mkdir -p. */
static int folder_make_below(int root_fd, const char *absolute)
{
	AUTO(free) char *copy = xstrdup(absolute);
	AUTO(close) int parent_fd = -1;
	int fd = folder_open_below(root_fd, absolute);

	if (fd != -ENOENT || streq(absolute, "/"))
		return fd;
	parent_fd = folder_make_below(root_fd, dirname(copy));
	if (parent_fd < 0)
		return parent_fd;
	if (mkdirat(parent_fd, path_basename(absolute), 0755))
		return -errno;
	return open_beneath(parent_fd, path_basename(absolute), FOLDER_PATH);
}

int access_open(const struct workspace *workspace, bool make, struct error *err)
{
	const struct workspace_access *access = &workspace->access;
	const char *path = workspace->path;
	pid_t pid = 0;
	AUTO(close) int root_fd = process_root_open(workspace, true, &pid), fd = -1;
	int ret;

	if (root_fd < 0) {
		path = access->host_path;
		if (!path)
			return error_set(
				err, -ESRCH,
				"the workspace %s existed only inside the sandbox, which has ended",
				workspace->path);
		root_fd = host_root_open(access->through_init);
		/*
		 * A container's user may not pass the engine's folders above its volume. And if
		 * such a folder is gone, it went with the container and is not ours to make again.
		 */
		if (!streq(path, workspace->path)) {
			fd = folder_open_below(root_fd, path);
			if (fd < 0)
				return error_set(err, -ESRCH,
						 "cannot open %s, which was the container's %s: %s",
						 path, workspace->path, strerror(-fd));
		}
	}
	ret = user_become(access, err);
	if (ret)
		return ret;
	if (fd < 0)
		fd = make ? folder_make_below(root_fd, path) : folder_open_below(root_fd, path);
	return fd < 0 ? open_failure(workspace, fd, err) : MOVE_FD(fd);
}
