#include "rules/engine/builtin.h"

#define ROW(place, key, heading, rank, points, response, text) \
	[place] = { .index = (place),                          \
		    .id = (key),                               \
		    .name = (key),                             \
		    .title = (heading),                        \
		    .author = "cgwarden",                      \
		    .category = "built-in",                    \
		    .level = LEVEL_##rank,                     \
		    .score = (points)*1000LL,                  \
		    .action = ACTION_##response,               \
		    .message = (text) }
#define ALLOW(list, key, heading, text) \
	ROW(BUILTIN_ALLOW_##list, key, heading, MEDIUM, 10, PAUSE, text)
#define LIMIT(measure, key, what)                                                               \
	ROW(BUILTIN_LIMIT + MEASURE_##measure, "limit-" key, "Over the limit on " what, MEDIUM, \
	    10, PAUSE, NULL)

const struct sigma_rule builtin_rules[BUILTIN_COUNT] = {
	ROW(BUILTIN_LEFT_CGROUP, "left-cgroup", "Task left the sandbox", CRITICAL, 100, SUSPEND,
	    "A task moved out of the sandbox's cgroup, where it is no longer watched."),
	ROW(BUILTIN_EXEC_MISMATCH, "exec-mismatch", "Program changed after it was allowed", HIGH,
	    50, ALERT, "The program or its arguments were not those allowed, so it was killed."),
	ROW(BUILTIN_CUT_COMMAND_LINE, "cut-command-line", "Command line too long to check", HIGH,
	    50, ALERT, "The rules saw only the first 128 KiB of this command line."),
	ROW(BUILTIN_MATCH_LIMIT, "match-limit", "Pattern hit its match limit", MEDIUM, 20, ALERT,
	    NULL),
	ROW(BUILTIN_REFUSED_BEFORE, "refused-before", "Refused before", INFORMATIONAL, 0, DENY,
	    NULL),
	ROW(BUILTIN_SNAPSHOT_FAILED, "snapshot-failed", "The workspace could not be saved first",
	    MEDIUM, 0, PAUSE, "What this call destroys could not be undone."),
	ROW(BUILTIN_AGENT_SERVER, "agent-server", "Connection to an agent outside the sandbox",
	    HIGH, 40, PAUSE, NULL),
	ROW(BUILTIN_IDENTITY_EXPIRED, "identity-expired", "The agent has no valid identity", MEDIUM,
	    0, PAUSE, "Its profile requires one: renew it with \"cgwarden set --identity\"."),
	ROW(BUILTIN_UNKNOWN_WRAPPER, "unknown-wrapper",
	    "The agent's shell wrapper was not recognised", INFORMATIONAL, 0, ALERT, NULL),
	ALLOW(EXEC, "allow-exec", "Program not on the allow list",
	      "The profile does not list this program."),
	ALLOW(WRITE, "allow-write", "Path not on the allow list",
	      "The profile does not list this path as writable."),
	ALLOW(EGRESS, "allow-egress", "Destination not on the allow list",
	      "The profile does not list this destination."),
	ALLOW(SOCKETS, "allow-sockets", "Socket not on the allow list",
	      "The profile does not list this Unix socket."),
	ROW(BUILTIN_RISK + THRESHOLD_THROTTLE, "risk-throttle",
	    "Risk reached the throttle threshold", MEDIUM, 0, THROTTLE, NULL),
	ROW(BUILTIN_RISK + THRESHOLD_PAUSE, "risk-pause", "Risk reached the pause threshold", HIGH,
	    0, PAUSE, NULL),
	ROW(BUILTIN_RISK + THRESHOLD_SUSPEND, "risk-suspend", "Risk reached the suspend threshold",
	    CRITICAL, 0, SUSPEND, NULL),
	LIMIT(EXEC, "exec", "programs started"),
	LIMIT(EXIT, "exit", "programs ended"),
	LIMIT(OPEN, "open", "files opened"),
	LIMIT(DELETE, "delete", "files deleted"),
	LIMIT(RENAME, "rename", "files renamed"),
	LIMIT(CHANGE, "change", "files changed"),
	LIMIT(CONNECT, "connect", "connections"),
	LIMIT(LISTEN, "listen", "listening sockets"),
	LIMIT(DNS, "dns", "names looked up"),
	LIMIT(PRIVILEGE, "privilege", "privileged calls"),
	LIMIT(READ, "read", "files read"),
	LIMIT(WRITE, "write", "files written"),
	LIMIT(CPU_MS, "cpu_ms", "CPU time"),
	LIMIT(SENT_BYTES, "sent_bytes", "bytes sent"),
	LIMIT(RECEIVED_BYTES, "received_bytes", "bytes received"),
	LIMIT(MEMORY_BYTES, "memory_bytes", "memory"),
	LIMIT(TASKS, "tasks", "tasks"),
};

const struct sigma_rule *builtin_find(const char *name)
{
	for (size_t i = 0; i < BUILTIN_COUNT; i++)
		if (streq(builtin_rules[i].id, name))
			return &builtin_rules[i];
	return NULL;
}
