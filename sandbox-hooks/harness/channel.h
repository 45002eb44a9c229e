/* The harness's end of common/protocol/tool_report.h, for "cgwarden hook" and "cgwarden mcp". */
#pragma once

#include "common/protocol/tool_report.h"

struct channel {
	char *socket; /* its path */
	bool in_sandbox; /* as far as is known: a socket was named, or a collector has answered */
	bool only_observed; /* by the collector's last word */
};

struct channel_reply {
	bool refused;
	struct buf text; /* for the model: whole lines, or nothing */
};

/* state is the folder to look in where neither the environment nor the cgroup names a socket. */
void channel_init(struct channel *channel, const char *state);
void channel_free(struct channel *channel);

/*
 * Sends a report, and waits for as long as the sandbox is held. Outside a sandbox the reply is
 * empty. -EINVAL if the collector makes no sense of it, -ENOTCONN if there is no collector.
 */
int channel_report(struct channel *channel, const struct tool_report *report,
		   struct channel_reply *out, struct error *err);
/* Asks the collector, if that is not known yet. */
bool channel_is_in_sandbox(struct channel *channel);
