#include "sandbox-hooks/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

pid_t spawn_child(const struct spawn *spawn)
{
	int output = spawn->output ? spawn->output : STDERR_FILENO;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	pid_t pid;
	int ret;

	posix_spawn_file_actions_init(&actions);
	if (spawn->input)
		posix_spawn_file_actions_adddup2(&actions, spawn->input, STDIN_FILENO);
	else
		posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (!spawn->keeps_errors)
		posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	if (spawn->passed)
		posix_spawn_file_actions_adddup2(&actions, spawn->passed, 3);
	posix_spawn_file_actions_addclosefrom_np(&actions, spawn->passed ? 4 : 3);

	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, spawn->blocked ? spawn->blocked : &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);

	ret = posix_spawnp(&pid, spawn->path, &actions, &attributes, (char *const *)spawn->argv,
			   spawn->env ? (char *const *)spawn->env : environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return ret ? -ret : pid;
}

bool child_await(pid_t pid, int timeout_ms)
{
	AUTO(close) int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	return fd >= 0 && poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0 &&
	       waitpid(pid, NULL, 0) == pid;
}
