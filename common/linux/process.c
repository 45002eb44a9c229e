#include "common/linux/process.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/linux/mounts.h"
#include "common/linux/timed.h"

#define LOOKUP_TRIES 128
#define CACHED_LOOKUP_TRIES 8
#define RESOLV_CONF "/etc/resolv.conf"
#define RESOLV_CONF_LINES 64
#define SMALL_FILE_MAX (1 << 20)
#define STAT_MAX 4096
#define FIELDS_FROM_PARENT_TO_START 18

struct timed_read {
	char *path;
	size_t max;
	struct buf text;
};

static void timed_read_work(void *argument)
{
	struct timed_read *job = argument;
	AUTO(close) int fd = open(job->path, O_RDONLY | O_CLOEXEC);

	for (ssize_t got = 1; fd >= 0 && got > 0 && job->text.len < job->max;) {
		size_t want = MIN(job->max - job->text.len, STAT_MAX);

		got = read(fd, buf_reserve(&job->text, want), want);
		buf_truncate(&job->text, job->text.len + MAX(got, 0));
	}
}

static void timed_read_free(void *argument)
{
	struct timed_read *job = argument;

	buf_free(&job->text);
	free(job->path);
	free(job);
}

/* A read of stat waits for an exec to end, and one of cmdline for the process's own pages. */
static void timed_read(pid_t pid, const char *file, size_t max, struct buf *out)
{
	struct timed_read *job = xalloc(sizeof(*job));

	job->path = xprintf("/proc/%d/%s", pid, file);
	job->max = max;
	if (!timed_run(pid, timed_read_work, timed_read_free, job)) {
		log_line("/proc/%d/%s does not answer, so that process is known only in part", pid,
			 file);
		return;
	}
	buf_add(out, job->text.data, job->text.len);
	timed_read_free(job);
}

int process_stat(pid_t pid, struct process_stat *stat)
{
	AUTO(buf_free) struct buf text = { 0 };

	timed_read(pid, "stat", STAT_MAX, &text);

	/* "PID (NAME) STATE PARENT ...", where NAME may hold anything. */
	const char *field = strrchr(buf_str(&text), ')');

	if (!field || strlen(field) < strlen(") S 1"))
		return -ESRCH;
	field += strlen(") S");

	pid_t parent = (pid_t)strtol(field, NULL, 10);

	for (int i = 0; field && i < FIELDS_FROM_PARENT_TO_START; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return -ESRCH;
	*stat = (struct process_stat){ pid, parent, strtoull(field, NULL, 10) };
	return 0;
}

void process_argv(pid_t pid, size_t max, struct buf *argv)
{
	timed_read(pid, "cmdline", max + 1, argv);
}

static size_t link_read(pid_t pid, const char *link, char target[PATH_MAX])
{
	AUTO(free) char *name = xprintf("/proc/%d/%s", pid, link);
	ssize_t len = readlink(name, target, PATH_MAX - 1);

	target[MAX(len, 0)] = '\0';
	return MAX(len, 0);
}

const char *path_below_root(const char *path, const char *root)
{
	if (strlen(root) <= 1 || !path_is_under(path, root))
		return path;
	path += strlen(root);
	return *path ? path : "/";
}

char *process_path(pid_t pid, const char *link, bool *deleted)
{
	char path[PATH_MAX], root[PATH_MAX];
	size_t len = link_read(pid, link, path), mark = strlen(PROCESS_DELETED);

	if (!len)
		return NULL;
	*deleted = len > mark && streq(path + len - mark, PROCESS_DELETED);
	if (*deleted)
		path[len - mark] = '\0';
	link_read(pid, "root", root);
	return xstrdup(path_below_root(path, root));
}

int64_t process_pipe(pid_t pid, int fd)
{
	AUTO(free) char *link = xprintf("fd/%d", fd);
	char target[PATH_MAX];

	link_read(pid, link, target);

	const char *inode = skip_prefix(target, "pipe:[");

	return inode ? strtoll(inode, NULL, 10) : 0;
}

static bool mount_is_local(pid_t pid, uint64_t mount_id)
{
	static const char *const local[] = { "ext4",   "xfs",	   "btrfs",   "zfs",
					     "f2fs",   "tmpfs",	   "overlay", "erofs",
					     "rootfs", "squashfs", NULL };
	AUTO(mounts_free) struct mounts mounts = { 0 };

	mounts_update(&mounts, pid);
	for (size_t i = 0; i < mounts.count; i++)
		if (mounts.items[i].id == mount_id)
			return word_index(mounts.items[i].type, local) >= 0;
	return false;
}

int open_in_root(int root, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = resolve | RESOLVE_IN_ROOT };
	/* A name that is not cached fails in the same way, and would use up every try. */
	int tries = resolve & RESOLVE_CACHED ? CACHED_LOOKUP_TRIES : LOOKUP_TRIES;
	long fd;

	/* The kernel gives up at a ".." if anything on the host was just renamed or mounted. */
	do
		fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && --tries);
	return fd < 0 ? -errno : (int)fd;
}

char *fd_path_in_root(int fd, int root)
{
	AUTO(free) char *fd_link = xprintf("fd/%d", fd), *root_link = xprintf("fd/%d", root);
	char path[PATH_MAX], root_path[PATH_MAX];

	link_read(getpid(), root_link, root_path);
	return link_read(getpid(), fd_link, path) ? xstrdup(path_below_root(path, root_path)) :
						    NULL;
}

bool root_is_ours(int root)
{
	const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
	struct statx its, ours;

	return !statx(root, "", flags, STATX_INO, &its) &&
	       !statx(AT_FDCWD, "/", flags, STATX_INO, &ours) && its.stx_ino == ours.stx_ino &&
	       its.stx_dev_major == ours.stx_dev_major && its.stx_dev_minor == ours.stx_dev_minor;
}

int process_open_root(pid_t pid)
{
	AUTO(free) char *path = xprintf("/proc/%d/root", pid);

	return open(path, O_PATH | O_CLOEXEC);
}

/* Only a plain file on a local file system, and only if the lookup needs no I/O. */
static FILE *process_file_open(pid_t pid, const char *name)
{
	AUTO(close) int root = process_open_root(pid);
	AUTO(close) int found = open_in_root(root, name, O_PATH, RESOLVE_CACHED);
	AUTO(free) char *again = NULL;
	struct statx info;
	int fd;

	if (found < 0 ||
	    statx(found, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MNT_ID,
		  &info) ||
	    !S_ISREG(info.stx_mode) || !mount_is_local(pid, info.stx_mnt_id))
		return NULL;
	again = xprintf("/proc/self/fd/%d", found);
	fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? NULL : fdopen(fd, "r");
}

void process_resolvers(struct buf *out, pid_t pid)
{
	AUTO(fclose)
	FILE *file = pid ? process_file_open(pid, RESOLV_CONF) : fopen(RESOLV_CONF, "re");
	AUTO(buf_free) struct buf domains = { 0 };
	char line[1024], address[64], *rest;

	json_open_array(out, "resolvers");
	for (int i = 0; file && i < RESOLV_CONF_LINES && fgets(line, sizeof(line), file); i++) {
		if (sscanf(line, " nameserver %63[0-9a-fA-F.:]", address) == 1)
			json_str(out, NULL, address);

		char *word = strtok_r(line, " \t\r\n", &rest);

		if (!streq(word, "search") && !streq(word, "domain"))
			continue;
		buf_truncate(&domains, 0); /* the last such line counts */
		while ((word = strtok_r(NULL, " \t\r\n", &rest)) && !strchr("#;", word[0])) {
			size_t len = strlen(word);

			if (word[len - 1] == '.')
				word[len - 1] = '\0';
			if (word[0])
				strlist_add(&domains, word);
		}
	}
	json_close_array(out);
	if (domains.len)
		json_list(out, "search", strlist_of(&domains));
}

int64_t process_status(pid_t pid, const char *key)
{
	AUTO(free) char *path = xprintf("/proc/%d/status", pid);
	AUTO(buf_free) struct buf status = { 0 };
	int ret = file_read(AT_FDCWD, path, SMALL_FILE_MAX, &status);

	return ret ? ret : keyed_value(buf_str(&status), key);
}

bool process_has_writable_cgroupfs(pid_t pid)
{
	AUTO(mounts_free) struct mounts mounts = { 0 };

	mounts_update(&mounts, pid);
	for (size_t i = 0; i < mounts.count; i++)
		if (streq(mounts.items[i].type, "cgroup2") && mounts.items[i].writable)
			return true;
	return false;
}
