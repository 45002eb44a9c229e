#include "collector/state_lock.h"

#include <fcntl.h>
#include <signal.h>

#include "common/base/file.h"
#include "common/linux/process.h"

#define LOCK_FILE "%s/lock"
#define HANDOVER_PATIENCE (60 * NS_PER_SEC)
#define HANDOVER_POLL_US 2000

/* The process that holds the lock, if its command line shows that run started it. Zero for
 * any other, and -1 if the holder is just ending. */
static pid_t transient_holder(int fd)
{
	struct flock holder = { .l_type = F_WRLCK };
	AUTO(buf_free) struct buf argv = { 0 };

	if (fcntl(fd, F_GETLK, &holder) || holder.l_type == F_UNLCK)
		return -1;
	process_argv(holder.l_pid, ARGV_MAX, &argv);
	if (!argv.len && holder.l_pid > 0)
		return -1;
	return strlist_has(strlist_of(&argv), "--transient") ? holder.l_pid : 0;
}

int state_lock(const struct collector_options *options, struct error *err)
{
	AUTO(free) char *path = xprintf(LOCK_FILE, options->state);
	int64_t deadline = clock_monotonic_ns() + HANDOVER_PATIENCE;
	AUTO(close) int fd = -1;
	int ret = dir_make(options->state, 0711);

	if (!ret && (fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0)
		ret = -errno;
	if (ret)
		return error_set(err, ret,
				 "cannot use the state folder %s: %s; name another with --state",
				 options->state, strerror(-ret));
	/* A lock of the process, which no child holds on to between its fork and its exec. */
	for (pid_t told = 0; lockf(fd, F_TLOCK, 0); usleep(HANDOVER_POLL_US)) {
		pid_t holder = options->transient ? 0 : transient_holder(fd);

		if (!holder || clock_monotonic_ns() > deadline)
			return error_set(
				err, -EBUSY,
				"a collector is already running on %s: stop it, or name another folder with --state",
				options->state);
		if (holder < 0 || holder == told)
			continue;
		log_line("taking %s over from the collector that \"cgwarden run\" started",
			 options->state);
		kill(holder, SIGTERM);
		told = holder;
	}
	return MOVE_FD(fd);
}

bool state_lock_holds(const char *state, int lock)
{
	AUTO(free) char *path = xprintf(LOCK_FILE, state);

	return !file_is_lost(lock, path, 0);
}
