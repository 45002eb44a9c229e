/*
 * The findings that the engine makes by itself. Each has the shape of a rule, so that profiles
 * override them by name and one path decides about all findings. Their names are also their ids.
 */
#pragma once

#include "rules/sigma/sigma.h"

enum threshold {
	THRESHOLD_THROTTLE,
	THRESHOLD_PAUSE,
	THRESHOLD_SUSPEND,
	THRESHOLD_COUNT,
};

/* What a limit counts. The values are stored: append only. */
enum measure {
	MEASURE_EXEC,
	MEASURE_EXIT,
	MEASURE_OPEN,
	MEASURE_DELETE,
	MEASURE_RENAME,
	MEASURE_CHANGE,
	MEASURE_CONNECT,
	MEASURE_LISTEN,
	MEASURE_DNS,
	MEASURE_PRIVILEGE,
	MEASURE_READ,
	MEASURE_WRITE,
	MEASURE_CPU_MS,
	MEASURE_SENT_BYTES,
	MEASURE_RECEIVED_BYTES,
	MEASURE_MEMORY_BYTES,
	MEASURE_TASKS,
	MEASURE_COUNT,
};

enum builtin {
	BUILTIN_LEFT_CGROUP,
	BUILTIN_EXEC_MISMATCH,
	BUILTIN_CUT_COMMAND_LINE,
	BUILTIN_MATCH_LIMIT,
	BUILTIN_REFUSED_BEFORE,
	BUILTIN_SNAPSHOT_FAILED,
	BUILTIN_AGENT_SERVER,
	BUILTIN_IDENTITY_EXPIRED,
	BUILTIN_UNKNOWN_WRAPPER,
	BUILTIN_ALLOW_EXEC,
	BUILTIN_ALLOW_WRITE,
	BUILTIN_ALLOW_EGRESS,
	BUILTIN_ALLOW_SOCKETS,
	BUILTIN_RISK, /* plus a threshold */
	BUILTIN_LIMIT = BUILTIN_RISK + THRESHOLD_COUNT, /* plus a measure */
	BUILTIN_COUNT = BUILTIN_LIMIT + MEASURE_COUNT,
};

extern const struct sigma_rule builtin_rules[BUILTIN_COUNT];

const struct sigma_rule *builtin_find(const char *name);
