/* Turns a seccomp notification into the event that the call would be, if it were let through. */
#pragma once

#include <fcntl.h>
#include <linux/seccomp.h>

#include "common/protocol/control.h"
#include "sandbox-hooks/keeper/syscalls.h"
#include "sandbox-hooks/keeper/task.h"

struct call {
	struct task *task;
	const struct syscall_row *row;
	const struct seccomp_data *data;

	/* The description. It lives in the task's arena. */
	struct event event;
	struct process process;
	struct exec_identity exec;
	unsigned int classes; /* none if the call does nothing that is gated */
	const char *given; /* the path as the caller spelt it, made absolute */
	bool exchange; /* a rename that also moves path to from */
	const char *inside; /* the cgroup within which a signal needs no verdict */
};

/*
 * A negative errno is the call's own result: with arguments that cannot be read it is not let
 * through, since they could become readable before the kernel looks.
 */
int call_describe(struct task *task, const struct seccomp_data *data, struct call *call);

/* Sets file.names from file.path and given. call_describe() has done so already. */
void call_describe_names(struct call *call);

/* For the describers. */
static inline uint64_t call_argument(const struct call *call, uint8_t number)
{
	return number ? call->data->args[number - 1] : 0;
}

static inline int call_dir(const struct call *call, struct path_arguments where)
{
	return where.dir ? (int)call_argument(call, where.dir) : AT_FDCWD;
}

int call_name(struct call *call, struct path_arguments where, bool may_be_empty, const char **name);
int call_describe_exec(struct call *call);
int call_describe_connect(struct call *call);
int call_describe_signal(struct call *call);
