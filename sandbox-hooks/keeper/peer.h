/* Who would answer a connect to a Unix socket, found out without connecting. */
#pragma once

#include "sandbox-hooks/keeper/task.h"

/* The socket's file, or else its abstract name, which starts with a NUL. */
struct unix_target {
	const struct stat *file;
	const char *name;
	size_t len;
};

/* The lowest pid that has the socket open; zero if none is found. */
pid_t peer_find(struct task *task, const struct unix_target *target);
