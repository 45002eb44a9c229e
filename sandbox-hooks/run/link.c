#include "sandbox-hooks/run/link.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "common/base/text.h"

#define EXIT_FOLDER_TAKEN 3
#define OPEN_TIMEOUT_NS (60 * NS_PER_SEC)
#define OPEN_RETRY_MS 25
#define REPLY_TIMEOUT_MS 120000

static _Noreturn void collector_exec(const struct link *link, int report)
{
	const char *argv[9] = { "cgwarden", "daemon", "--transient", "--state", link->state };
	size_t count = 5;
	int null = open("/dev/null", O_RDWR);
	char self[PATH_MAX];
	sigset_t none;

	if (link->config) {
		argv[count++] = "--config";
		argv[count++] = link->config;
	}
	if (log_verbose)
		argv[count] = "--verbose";
	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(report, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	/* By its path if it still has one, since that names the process. */
	if (realpath("/proc/self/exe", self))
		execv(self, (char **)argv);
	execv("/proc/self/exe", (char **)argv);
	log_line("cannot start a collector: %s; is /proc mounted?", strerror(errno));
	_exit(EXIT_FAILURE);
}

static void link_reap(struct link *link)
{
	if (link->started > 0 && waitpid(link->started, NULL, WNOHANG))
		link->started = 0;
}

/* The collector's stderr ends when it is ready, or has failed. */
static int collector_start(struct link *link, struct buf *said, struct error *err)
{
	int report[2];
	ssize_t got;

	link_reap(link);
	if (pipe2(report, O_CLOEXEC) < 0)
		return error_set(err, -errno, "cannot make a pipe: %s", strerror(errno));
	link->started = fork();
	if (!link->started)
		collector_exec(link, report[1]);
	close_auto(&report[1]);
	while ((got = TEMP_FAILURE_RETRY(read(report[0], buf_reserve(said, PIPE_BUF), PIPE_BUF))) >
	       0)
		buf_truncate(said, said->len + got);
	close_auto(&report[0]);
	if (link->started < 0)
		return error_set(err, -EAGAIN, "cannot start a collector: too many processes");
	return 0;
}

/* -EBUSY if another collector holds the folder, but is not yet or no longer listening. */
static int collector_failure(struct link *link, struct buf *said, struct error *err)
{
	const char *line, *text;
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid(link->started, &status, 0));
	link->started = 0;
	if (WIFEXITED(status) && (WEXITSTATUS(status) == EXIT_FOLDER_TAKEN || !WEXITSTATUS(status)))
		return error_set(err, -EBUSY,
				 "a collector holds %s but does not answer: restart it",
				 link->state);
	if (!said->len)
		return error_set(err, -ECHILD,
				 "the collector ended as it started: see %s/collector.log",
				 link->state);
	buf_truncate(said, said->len - 1);
	line = strrchr(said->data, '\n');
	line = line ? line + 1 : said->data;
	text = skip_prefix(line, "cgwarden: ");
	return error_set(err, -ECHILD, "%s", text ? text : line);
}

static int link_try(struct link *link, bool may_start, struct error *err)
{
	AUTO(buf_free) struct buf said = { 0 };
	int ret = control_connect(link->state, &link->control, err);

	if (ret != -ECONNREFUSED || !may_start)
		return ret;
	if (geteuid())
		return error_set(
			err, ret,
			"no collector is running on %s, and starting one needs root: use sudo, or start the cgwarden service and join the " CONTROL_GROUP
			" group",
			link->state);
	ret = collector_start(link, &said, err);
	if (ret)
		return ret;
	if (control_connect(link->state, &link->control, NULL))
		return collector_failure(link, &said, err);
	link->transient = true;
	return 0;
}

int link_open(struct link *link, struct error *err)
{
	int64_t deadline = clock_monotonic_ns() + OPEN_TIMEOUT_NS;
	int ret;

	while ((ret = link_try(link, true, err)) == -EBUSY && clock_monotonic_ns() < deadline)
		poll(NULL, 0, OPEN_RETRY_MS);
	return ret;
}

int link_reopen(struct link *link, struct error *err)
{
	return link_try(link, link->transient, err);
}

void link_drop(struct link *link)
{
	control_close(MOVE(link->control));
}

static int link_receive(struct link *link, int timeout_ms, cJSON **reply, struct error *err)
{
	for (;;) {
		AUTO(cJSON_Delete) cJSON *message = NULL;
		int ret = control_receive(link->control, timeout_ms, &message, err);

		if (ret)
			return ret;
		if (!json_get(message, "notice")) {
			*reply = MOVE(message);
			return 0;
		}
		link->notice(link->context, message);
	}
}

int link_call(struct link *link, const char *request, int fd, cJSON **reply, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *message = NULL;
	int ret;

	if (!link->control)
		return error_set(err, -EPIPE, "no collector is running on %s", link->state);
	ret = control_send(link->control, request, &fd, fd >= 0, err);
	if (!ret)
		ret = link_receive(link, REPLY_TIMEOUT_MS, &message, err);
	if (ret) {
		link_drop(link);
		return ret;
	}
	ret = control_check(message, err);
	if (!ret && reply)
		*reply = MOVE(message);
	return ret;
}

void link_drain(struct link *link)
{
	AUTO(cJSON_Delete) cJSON *stray = NULL;

	if (link->control && link_receive(link, 0, &stray, NULL) != -ETIMEDOUT)
		link_drop(link);
}

void link_leave(struct link *link, bool last)
{
	AUTO(cJSON_Delete) cJSON *stray = NULL;

	if (last && link->control && link_receive(link, REPLY_TIMEOUT_MS, &stray, NULL) == -EPIPE &&
	    link->started > 0)
		TEMP_FAILURE_RETRY(waitpid(link->started, NULL, 0));
	link_drop(link);
}
