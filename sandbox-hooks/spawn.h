/* Starts a child of the collector, in a session of its own and with default signal handling. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "common/base/util.h"

struct spawn {
	const char *path; /* searched in PATH if it has no slash */
	const char *const *argv;
	const char *const *env; /* NULL: ours */
	const sigset_t *blocked; /* from its start; NULL: none */
	int input; /* its standard input; 0: /dev/null */
	int passed; /* its descriptor 3; 0: none */
	int output; /* its standard output and error; 0: our standard error */
	bool keeps_errors; /* its standard error is ours all the same */
};

pid_t spawn_child(const struct spawn *spawn);
/* Reaps the child; false if it has not ended within the time. */
bool child_await(pid_t pid, int timeout_ms);
