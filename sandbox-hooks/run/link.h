/*
 * run's connection to the collector. Where there is none it starts a transient one, and it starts
 * another if that one dies; a daemon is waited for instead.
 */
#pragma once

#include "common/protocol/control.h"

struct link {
	const char *state;
	const char *config; /* absolute, or NULL */
	struct control *control; /* NULL while there is no collector */
	bool transient;
	pid_t started; /* a collector that is our child, or 0 */
	void (*notice)(void *context, const cJSON *notice);
	void *context;
};

int link_open(struct link *link, struct error *err);
/* One try, after the connection was lost. */
int link_reopen(struct link *link, struct error *err);
void link_drop(struct link *link);

/* The next reply, after any notices. fd is -1 for none. An error other than a reply drops the link.
 */
int link_call(struct link *link, const char *request, int fd, cJSON **reply, struct error *err);
/* Delivers the notices that have arrived. */
void link_drain(struct link *link);

/* Hangs up; if that is the end of a transient collector, waits until it has tidied up. */
void link_leave(struct link *link, bool last);
