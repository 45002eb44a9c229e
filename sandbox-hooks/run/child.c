#include "sandbox-hooks/run/child.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/protocol/control.h"
#include "sandbox-hooks/keeper/filter.h"

#define BRIEF_STOP_MS 50

/* To the child. It answers a filter with a number, zero or an errno, and the listener. */
struct order {
	unsigned int filter; /* the classes; none means exec */
	char sandbox_id[EVENT_ID_SIZE];
};

int exit_code_of(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void command_filter(int channel, unsigned int classes)
{
	AUTO(close) int listener = filter_install(classes);
	int result = MIN(listener, 0);

	socket_send(channel, &result, sizeof(result), &listener, !result);
}

static _Noreturn void command_exec(const struct child_plan *plan, const char *sandbox_id)
{
	const char *name = plan->argv[0];
	int err = identity_assume(plan->identity);

	if (err) {
		log_line("cannot become user %u: %s", plan->identity->uid, strerror(-err));
		_exit(EXIT_RUN_FAILED);
	}
	STRLIST_EACH(variable, plan->environment)
		putenv((char *)variable);
	setenv("CGWARDEN_SANDBOX", sandbox_id, 1);
	if (plan->refusals)
		setenv("CGWARDEN_REFUSALS", plan->refusals, 1);
	execvp(name, plan->argv);
	err = errno;
	log_line("%s: %s", name,
		 err == ENOENT && !strchr(name, '/') ? "command not found" : strerror(err));
	_exit(err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

static _Noreturn void command_main(const struct child_plan *plan, int channel)
{
	pid_t pid = getpid();
	struct order order;

	socket_send(channel, &pid, sizeof(pid), NULL, 0);
	while (TEMP_FAILURE_RETRY(read(channel, &order, sizeof(order))) == sizeof(order)) {
		if (!order.filter)
			command_exec(plan, order.sandbox_id);
		command_filter(channel, order.filter);
	}
	_exit(EXIT_RUN_FAILED);
}

static void command_take_terminal(int slave)
{
	void (*previous)(int) = signal(SIGTTOU, SIG_IGN);

	setpgid(0, 0);
	tcsetpgrp(slave, getpid());
	signal(SIGTTOU, previous);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (isatty(fd))
			dup2(slave, fd);
}

/* The cgroup gate may stop and continue a task to restart a call; that is not job control. */
static bool stop_was_brief(pid_t command, int status)
{
	siginfo_t next = { 0 };

	if (WSTOPSIG(status) != SIGSTOP)
		return false;
	poll(NULL, 0, BRIEF_STOP_MS);
	waitid(P_PID, command, &next, WEXITED | WCONTINUED | WNOHANG | WNOWAIT);
	return next.si_pid != 0;
}

static _Noreturn void leader_follow(pid_t command)
{
	sigset_t wanted;
	int status;

	sigfillset(&wanted);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	for (;;) {
		if (waitpid(command, &status, WNOHANG | WUNTRACED) <= 0) {
			if (sigwaitinfo(&wanted, NULL) != SIGHUP)
				continue;
			kill(-command, SIGHUP);
			kill(-command, SIGCONT);
		} else if (!WIFSTOPPED(status)) {
			_exit(exit_code_of(status));
		} else if (!stop_was_brief(command, status)) {
			raise(SIGSTOP);
			kill(-command, SIGCONT);
		}
	}
}

static _Noreturn void leader_main(const struct child_plan *plan, int channel)
{
	pid_t command;

	close(plan->master);
	if (setsid() < 0 || ioctl(plan->slave, TIOCSCTTY, 0) < 0 || (command = fork()) < 0)
		_exit(EXIT_RUN_FAILED);
	if (!command) {
		command_take_terminal(plan->slave);
		command_main(plan, channel);
	}
	close_range(0, ~0U, 0);
	leader_follow(command);
}

static int error_ended(struct error *err)
{
	return error_set(err, -ECHILD, "the command's process ended before it could start");
}

int child_fork(const struct child_plan *plan, struct child *child, struct error *err)
{
	int ends[2];

	signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is no status to wait for */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "cannot make a socket: %s", strerror(errno));
	child->channel = ends[0];
	child->waited = fork();
	if (!child->waited) {
		close(ends[0]);
		if (plan->slave >= 0)
			leader_main(plan, ends[1]);
		command_main(plan, ends[1]);
	}
	close_auto(&ends[1]);
	if (child->waited < 0)
		return error_set(err, -errno, "cannot start a process: %s", strerror(errno));
	if (read(child->channel, &child->pid, sizeof(child->pid)) != sizeof(child->pid))
		return error_ended(err);
	return 0;
}

int child_filter(struct child *child, unsigned int classes, struct error *err)
{
	struct order order = { .filter = classes };
	AUTO(buf_free) struct buf answer = { 0 };
	int fds[CONTROL_MAX_FDS], result;
	size_t count = 0;

	if (socket_send(child->channel, &order, sizeof(order), NULL, 0) ||
	    socket_receive(child->channel, &answer, fds, &count) != sizeof(result))
		return error_ended(err);
	if (count)
		return fds[0];
	memcpy(&result, answer.data, sizeof(result));
	if (result == -EBUSY)
		return error_set(
			err, result,
			"this process has a seccomp listener already, as inside another sandbox: run it from outside, or with --profile observe");
	return error_set(
		err, result ? result : -EMFILE,
		"cannot install the seccomp gate: %s; it needs Linux 6.1 with CONFIG_SECCOMP_FILTER",
		strerror(result ? -result : EMFILE));
}

int child_release(struct child *child, const char *sandbox_id, struct error *err)
{
	struct order order = { 0 };

	snprintf(order.sandbox_id, sizeof(order.sandbox_id), "%s", sandbox_id);
	if (socket_send(child->channel, &order, sizeof(order), NULL, 0))
		return error_ended(err);
	close(MOVE_FD(child->channel));
	return 0;
}

void child_abandon(struct child *child)
{
	close_auto(&child->channel);
	if (child->pid > 0)
		kill(child->pid, SIGKILL); /* it may be frozen */
	if (child->waited > 0)
		TEMP_FAILURE_RETRY(waitpid(child->waited, NULL, 0));
}
