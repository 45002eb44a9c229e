/*
 * Who is at the other end of a connection. The socket is open to all, so that a refusal can be
 * explained and recorded. A caller is pinned by a pidfd and placed in its cgroup when it connects,
 * and again at each message; one that is inside a sandbox, or cannot be placed, is refused.
 */
#pragma once

#include "collector/control/client.h"
#include "collector/gate/intake.h"

/* service is the pid of the collector's service, or 0. */
void caller_identify(struct caller *caller, int socket_fd, struct intake *intake, pid_t service);
/* Whether it may send this message at all. An attempt from inside a sandbox is recorded. */
int caller_admit(const struct caller *caller, struct sandboxes *all, const struct message *message,
		 struct error *err);
/* Whether it may see and manage a sandbox of that owner. */
bool caller_may_manage(const struct caller *caller, uid_t owner);

bool pidfd_is_alive(int pidfd);
