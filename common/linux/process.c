#include "common/linux/process.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define RESOLV_CONF_LINES 64
#define SMALL_FILE_MAX (1 << 20)
#define STAT_MAX 4096
#define FIELDS_FROM_PARENT_TO_START 18
#define STUCK_MAX 64
#define READER_STACK_SIZE (256 << 10)

/*
 * A read of /proc/PID/stat waits for an exec to end, and one of /proc/PID/cmdline for the pages
 * that hold the arguments. A process can drag both out for ever, with FUSE or userfaultfd. So a
 * thread does the reading, and is left behind if it gets stuck.
 */
struct timed_read {
	pthread_t thread;
	pid_t pid, reader;
	const char *file;
	size_t max;
	struct buf text;
};

static pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;
static struct timed_read *stuck[STUCK_MAX];

static void *timed_read_run(void *argument)
{
	struct timed_read *job = argument;
	AUTO(free) char *path = xprintf("/proc/%d/%s", job->pid, job->file);

	__atomic_store_n(&job->reader, gettid(), __ATOMIC_RELAXED);

	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	for (ssize_t got = 1; fd >= 0 && got > 0 && job->text.len < job->max;) {
		size_t want = MIN(job->max - job->text.len, STAT_MAX);

		got = read(fd, buf_reserve(&job->text, want), want);
		buf_truncate(&job->text, job->text.len + MAX(got, 0));
	}
	return NULL;
}

static void timed_read_free(struct timed_read *job)
{
	buf_free(&job->text);
	free(job);
}

/* A reader that only waits for a CPU is not stuck. */
static bool timed_read_is_asleep(const struct timed_read *job)
{
	pid_t reader = __atomic_load_n(&job->reader, __ATOMIC_RELAXED);
	AUTO(free) char *path = xprintf("/proc/self/task/%d/status", reader);
	AUTO(buf_free) struct buf status = { 0 };

	return reader && !file_read(AT_FDCWD, path, SMALL_FILE_MAX, &status) &&
	       !strstr(status.data, "\nState:\tR");
}

/* Where a read that gets stuck can be kept; NULL if that process has one, or there is no room. */
static struct timed_read **stuck_room(pid_t pid)
{
	struct timed_read **room = NULL;

	for (struct timed_read **at = stuck; at < stuck + STUCK_MAX; at++) {
		if (*at && pthread_tryjoin_np((*at)->thread, NULL) == 0)
			timed_read_free(MOVE(*at));
		if (!*at)
			room = at;
		else if ((*at)->pid == pid)
			return NULL;
	}
	return room;
}

static void timed_read_locked(pid_t pid, const char *file, size_t max, struct buf *out)
{
	struct timed_read **room = stuck_room(pid), *job = xalloc(sizeof(*job));
	pthread_attr_t attributes;

	*job = (struct timed_read){ .pid = pid, .file = file, .max = max };
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, READER_STACK_SIZE);

	bool started = room && !pthread_create(&job->thread, &attributes, timed_read_run, job);

	pthread_attr_destroy(&attributes);
	while (started) {
		int64_t end = clock_monotonic_ns() + PROCESS_PATIENCE_MS * NS_PER_MS;
		struct timespec deadline = { end / NS_PER_SEC, end % NS_PER_SEC };

		if (pthread_clockjoin_np(job->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
			break;
		if (timed_read_is_asleep(job)) {
			log_line(
				"/proc/%d/%s does not answer, so that process is known only in part",
				pid, file);
			*room = job;
			return;
		}
	}
	buf_add(out, job->text.data, job->text.len);
	timed_read_free(job);
}

static void timed_read(pid_t pid, const char *file, size_t max, struct buf *out)
{
	pthread_mutex_lock(&stuck_lock);
	timed_read_locked(pid, file, max, out);
	pthread_mutex_unlock(&stuck_lock);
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
	AUTO(free) char *path = xprintf("/proc/%d/mountinfo", pid);
	AUTO(free) char *line = mount_line(path, mount_id);
	const char *tail = line ? strstr(line, " - ") : NULL;
	char type[16];

	return tail && sscanf(tail, " - %15s", type) == 1 && word_index(type, local) >= 0;
}

/* Only a plain file on a local file system, and only if the lookup needs no I/O. */
static FILE *process_file_open(pid_t pid, const char *name)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_CACHED };
	AUTO(free) char *root_path = xprintf("/proc/%d/root", pid), *again = NULL;
	AUTO(close) int root = open(root_path, O_PATH | O_CLOEXEC);
	AUTO(close) int found = (int)syscall(SYS_openat2, root, name, &how, sizeof(how));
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

void process_resolvers(struct buf *out, const char *key, pid_t pid)
{
	AUTO(fclose)
	FILE *file = pid ? process_file_open(pid, RESOLV_CONF) : fopen(RESOLV_CONF, "re");
	char line[256], address[64];

	json_open_array(out, key);
	for (int i = 0; file && i < RESOLV_CONF_LINES && fgets(line, sizeof(line), file); i++)
		if (sscanf(line, " nameserver %63[0-9a-fA-F.:]", address) == 1)
			json_str(out, NULL, address);
	json_close_array(out);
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
	AUTO(free) char *path = xprintf("/proc/%d/mounts", pid);
	AUTO(fclose) FILE *file = fopen(path, "re");

	for (const struct mntent *row; file && (row = getmntent(file));)
		if (streq(row->mnt_type, "cgroup2") && hasmntopt(row, "rw"))
			return true;
	return false;
}
