#include "common/protocol/broker.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/protocol/control.h"

#define REPEAT_MS 2000

enum {
	SERVICE_END,
	BROKER_END
};

struct permit {
	broker_step *step;
	char *path;
	int64_t option;
	int channel[2];
	pthread_mutex_t lock; /* the service's threads take turns on the channel */
};

struct copy {
	char *path;
	char *name; /* NULL if the file could not be copied */
	struct timespec changed;
};

/* This is the state of the process, like its user id. It does not change once the broker runs. */
static struct {
	bool collecting;
	pid_t pid;
	int lifeline; /* the broker ends when this closes */
	struct permit *permits;
	struct copy *copies;
	size_t permit_count, copy_count;
} broker;

void broker_collect(void)
{
	broker.collecting = true;
}

static struct permit *permit_find(broker_step *step, const char *path, int64_t option)
{
	for (size_t i = 0; i < broker.permit_count; i++) {
		struct permit *permit = &broker.permits[i];

		if (permit->step == step && permit->option == option && streq(permit->path, path))
			return permit;
	}
	return NULL;
}

void broker_permit(broker_step *step, const char *path, int64_t option)
{
	if (broker.collecting && !permit_find(step, path, option))
		*ARRAY_PUSH(broker.permits, broker.permit_count) =
			(struct permit){ .step = step, .path = xstrdup(path), .option = option };
}

int broker_step_open(const char *path, int64_t flags)
{
	int fd = open(path, (int)flags | O_CLOEXEC | O_NOCTTY, 0600);

	return fd < 0 ? -errno : fd;
}

int broker_open(broker_step *step, const char *path, int64_t option)
{
	struct permit *permit = permit_find(step, path, option);
	AUTO(buf_free) struct buf reply = { 0 };
	int fds[CONTROL_MAX_FDS], code;
	size_t fd_count = 0;

	if (!broker.pid)
		return step(path, option);
	if (!permit)
		return -EPERM;
	pthread_mutex_lock(&permit->lock);
	if (!socket_send(permit->channel[SERVICE_END], "", 1, NULL, 0))
		socket_receive(permit->channel[SERVICE_END], &reply, fds, &fd_count);
	pthread_mutex_unlock(&permit->lock);
	if (reply.len != sizeof(code))
		return -EPIPE;
	memcpy(&code, reply.data, sizeof(code));
	if (code < 0)
		return code;
	/* The kernel drops a descriptor for which the receiver has no room. */
	return fd_count ? fds[0] : -EMFILE;
}

/* Each permit has a thread, so that a file on a stalled disk holds up only its own user. */
static void *permit_serve(void *argument)
{
	const struct permit *permit = argument;
	char request;

	while (read(permit->channel[BROKER_END], &request, 1) == 1) {
		AUTO(close) int fd = permit->step(permit->path, permit->option);

		if (socket_send(permit->channel[BROKER_END], &fd, sizeof(fd), &fd, fd >= 0))
			break;
	}
	return NULL;
}

/* Returns a copy in memory, which unlike the file itself any user may open again by its number. */
static int step_copy(const char *path, int64_t max)
{
	AUTO(buf_free) struct buf content = { 0 };
	AUTO(close) int fd = -1;
	int ret = file_read(AT_FDCWD, path, max, &content);

	if (ret)
		return ret;
	fd = memfd_create("copy", MFD_CLOEXEC);
	ret = fd < 0 ? -errno : fd_write_all(fd, content.data, content.len);
	return ret ? ret : MOVE_FD(fd);
}

void broker_permit_read(const char *path, size_t max)
{
	broker_permit(step_copy, path, (int64_t)max);
}

int broker_read(const char *path, size_t max, struct buf *out)
{
	AUTO(close) int fd = -1;
	AUTO(free) char *name = NULL;

	if (!broker.pid)
		return file_read(AT_FDCWD, path, max, out);
	fd = broker_open(step_copy, path, (int64_t)max);
	if (fd < 0)
		return fd;
	name = xprintf("/proc/self/fd/%d", fd);
	return file_read(AT_FDCWD, name, max, out);
}

static void copy_make(struct copy *copy)
{
	struct stat status;
	int fd;

	if (stat(copy->path, &status) || !S_ISREG(status.st_mode))
		return;
	copy->changed = status.st_ctim;
	fd = step_copy(copy->path, BROKER_COPY_MAX);
	if (fd < 0)
		return;
	/* It stays open across exec, because librdkafka passes a keytab's name to kinit. */
	fcntl(fd, F_SETFD, 0);
	copy->name = xprintf("/proc/self/fd/%d", fd);
}

const char *broker_readable(const char *path)
{
	struct copy *copy = NULL;

	for (size_t i = 0; i < broker.copy_count && !copy; i++)
		if (streq(broker.copies[i].path, path))
			copy = &broker.copies[i];
	if (!copy && broker.collecting) {
		copy = ARRAY_PUSH(broker.copies, broker.copy_count);
		copy->path = xstrdup(path);
		copy_make(copy);
	}
	return copy && copy->name ? copy->name : path;
}

/* A file that has gone does not count: the copy is then better than what a restart would find. */
static const char *copy_find_renewed(void)
{
	for (size_t i = 0; i < broker.copy_count; i++) {
		const struct copy *copy = &broker.copies[i];
		struct stat status;

		if (!stat(copy->path, &status) && S_ISREG(status.st_mode) &&
		    (status.st_ctim.tv_sec != copy->changed.tv_sec ||
		     status.st_ctim.tv_nsec != copy->changed.tv_nsec))
			return copy->path;
	}
	return NULL;
}

static int broker_run(const struct broker_duties *duties, int lifeline)
{
	if (duties->drop_capabilities())
		return EXIT_FAILURE;
	for (size_t i = 0; i < broker.permit_count; i++) {
		pthread_t thread;

		close(broker.permits[i].channel[SERVICE_END]);
		if (pthread_create(&thread, NULL, permit_serve, &broker.permits[i])) {
			log_line("the file broker cannot start a thread");
			return EXIT_FAILURE;
		}
	}
	while (poll(&(struct pollfd){ .fd = lifeline }, 1, REPEAT_MS) <= 0) {
		const char *renewed = copy_find_renewed();

		if (renewed) {
			log_line("%s has changed: starting the exporters and the console again",
				 renewed);
			break;
		}
		duties->repeat(duties->context);
	}
	return EXIT_SUCCESS;
}

static int start_failure(struct error *err)
{
	return error_set(err, -errno, "cannot start the file broker: %s", strerror(errno));
}

pid_t broker_start(const struct broker_duties *duties, struct error *err)
{
	int lifeline[2];
	pid_t pid;

	broker.collecting = false;
	for (size_t i = 0; i < broker.permit_count; i++) {
		pthread_mutex_init(&broker.permits[i].lock, NULL);
		if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0,
			       broker.permits[i].channel))
			return start_failure(err);
	}
	if (pipe2(lifeline, O_CLOEXEC))
		return start_failure(err);
	pid = fork();
	if (pid < 0)
		return start_failure(err);
	if (!pid) {
		close(lifeline[1]);
		_exit(broker_run(duties, lifeline[0]));
	}
	close(lifeline[0]);
	for (size_t i = 0; i < broker.permit_count; i++)
		close(broker.permits[i].channel[BROKER_END]);
	broker.lifeline = lifeline[1];
	broker.pid = pid;
	return pid;
}

void broker_stop(void)
{
	close(broker.lifeline);
	waitpid(broker.pid, NULL, 0);
}
