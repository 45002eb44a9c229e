/*
 * The socket on which harnesses report (common/protocol/tool_report.h). It is apart from the
 * control socket because only sandboxes may use it, and all that one can do here is report on
 * itself.
 *
 * A sandbox writes whatever comes in. So a report is read on a thread, a sandbox that reports too
 * fast is made to wait, and a connection that says nothing gives way to a newer one.
 */
#pragma once

#include "collector/gate/intake.h"
#include "collector/jobs.h"

struct tool_server {
	struct intake *intake;
	int fd; /* 0 until it is open */
	char *path;
	int64_t listen_at; /* monotonic; 0 while connections are being accepted */
	struct jobs readings;
	struct redactor *redactor; /* that thread's */
	struct table reporters; /* by descriptor, oldest first */
	size_t classifications; /* that run */
};

/* Set intake first. Connections wait until tool_server_poll() is first called. */
int tool_server_open(struct tool_server *server, struct error *err);
/* Moves each report on; returns the monotonic time to call again at, or 0. */
int64_t tool_server_poll(struct tool_server *server, int64_t now);
void tool_server_close(struct tool_server *server, bool remove_socket);
