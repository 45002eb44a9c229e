/*
 * The commands of the "hooks" section. Each runs with the record on its standard input, and is
 * killed with its process group at the timeout. Nothing here waits: a hook is queued, and started
 * by user_hooks_poll(), for a pause or a suspension only once the cgroup has come to rest.
 */
#pragma once

#include <sys/types.h>

#include "common/base/yaml.h"
#include "common/record/event.h"

#define HOOKS_RUNNING_MAX 32
#define HOOKS_QUEUED_MAX 256

enum hook {
	HOOK_PAUSE,
	HOOK_SUSPEND,
	HOOK_RESUME,
	HOOK_KILL,
	HOOK_COUNT,
};

struct hook_settings {
	const struct yaml *commands[HOOK_COUNT]; /* an argv, or a list of them */
	int64_t timeout;
};

/* Starts out zeroed. */
struct user_hooks {
	struct hook_job *jobs;
	size_t count;
};

int hook_settings_parse(const struct yaml *section, struct hook_settings *settings,
			struct error *err);

void user_hooks_fire(struct user_hooks *hooks, const struct hook_settings *settings, enum hook hook,
		     const char *state, const char *cgroup, const struct event *record);
/* Starts and kills what is due; returns the monotonic time to call again at, or 0. */
int64_t user_hooks_poll(struct user_hooks *hooks, int64_t now);
void user_hooks_reaped(struct user_hooks *hooks, pid_t pid, int status);
