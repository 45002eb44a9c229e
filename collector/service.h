/*
 * The service is the collector's child that runs the exporters and the console. It is started when
 * the configuration has work for it and again if it dies, and it does not outlive the collector.
 */
#pragma once

#include <sys/types.h>

#include "common/protocol/config.h"

struct service {
	const char *state;
	pid_t pid; /* 0 while there is none */
	int64_t due; /* monotonic: it is not started before this */
};

bool service_has_work(const struct config *config);
/* Starts it if it is missing. Returns the monotonic time to call again at, or 0. */
int64_t service_poll(struct service *service, const struct config *config, int64_t now);
/* Has it end, so that it is started again with the configuration as it is now. */
void service_restart(struct service *service);
/* To be called with its wait status when it has ended. */
void service_reaped(struct service *service, int status);
/* Lets it deliver the rest of the journal, and waits a bounded time for that. */
void service_stop(struct service *service);
