#include "collector/control/caller.h"

#include <poll.h>
#include <sys/syscall.h>

#include "common/linux/cgroup.h"
#include "common/linux/host.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif
#define GROUPS_MAX 1024

bool pidfd_is_alive(int pidfd)
{
	return pidfd >= 0 && poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) == 0;
}

static bool is_member(const struct caller *caller, int socket_fd)
{
	gid_t groups[GROUPS_MAX], wanted;
	socklen_t size = sizeof(groups);

	if (host_group_id(CONTROL_GROUP, &wanted))
		return false;
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		size = 0;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == wanted)
			return true;
	return caller->ids.gid == wanted;
}

/* False if it cannot be placed. *around is NULL if it is in no sandbox. */
static bool caller_place(const struct caller *caller, const struct sandboxes *all,
			 struct sandbox **around)
{
	AUTO(buf_free) struct buf cgroup = { 0 };

	/* If the process is still alive afterwards, its pid stood for it while we read. */
	if (cgroup_of_pid(caller->ids.pid, &cgroup) || !pidfd_is_alive(caller->pidfd))
		return false;
	*around = sandbox_around(all, cgroup.data);
	return true;
}

void caller_identify(struct caller *caller, int socket_fd, struct intake *intake, pid_t service)
{
	socklen_t size = sizeof(caller->ids);
	struct sandbox *around = NULL;
	const char *inside = NULL;

	*caller = (struct caller){ .ids.uid = -1, .pidfd = -1 };
	getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &caller->ids, &size);
	size = sizeof(caller->pidfd);
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &caller->pidfd, &size) &&
	    errno == ENOPROTOOPT)
		caller->pidfd = (int)syscall(SYS_pidfd_open, caller->ids.pid, 0);
	/*
	 * Before Linux 6.5 the socket has only a pid, which another process may have taken by now.
	 * But a sandbox's connect is in the ring before its process can end, so the trace knows.
	 */
	intake_drain(intake);
	if (caller_place(caller, intake->sandboxes, &around) && around)
		inside = around->info->id;
	else
		inside = table_get(&intake->unix_callers, KEY((int64_t){ caller->ids.pid }));

	if (inside)
		strncpy(caller->inside, inside, SANDBOX_ID_DIGITS);
	else if (service && caller->ids.pid == service)
		caller->role = SENDER_SERVICE;
	else if (caller->ids.uid == 0)
		caller->role = SENDER_ROOT;
	else if (is_member(caller, socket_fd))
		caller->role = SENDER_MEMBER;
}

static void rejection_record(const struct caller *caller, struct sandbox *sandbox, const char *op)
{
	AUTO(free) char *reason = xprintf("a caller inside the sandbox was refused \"%s\"", op);
	AUTO(buf_free) struct buf user = { 0 };
	struct traced traced = { .cgroup_id = sandbox->cgroup_id,
				 .tid = caller->ids.pid,
				 .event.kind = KIND_APPROVAL };
	bool known =
		pidfd_is_alive(caller->pidfd) && !tracer_complete(sandbox->all->tracer, &traced);

	host_user_name(caller->ids.uid, &user);
	recorder_note(sandbox->all->recorder,
		      &(struct event){ .kind = KIND_APPROVAL,
				       .op = OP_REJECT,
				       .sandbox = sandbox->info,
				       .process = known ? traced.event.process : NULL,
				       .by = user.data,
				       .result = "EPERM",
				       .reason = reason });
	recorder_flush(sandbox->all->recorder);
}

int caller_admit(const struct caller *caller, struct sandboxes *all, const struct message *message,
		 struct error *err)
{
	const struct message_info *info = &message_info[message->type];
	struct sandbox *around = NULL;
	bool placed = caller_place(caller, all, &around);

	if (!around)
		around = sandbox_by_id(all, caller->inside);
	if (around)
		rejection_record(caller, around, info->name);
	if (around || *caller->inside)
		return error_set(err, -EPERM,
				 "refused: this caller is inside a sandbox; ask from outside it");
	/* A runtime does not stay after it has handed over a listener, which gives it no power. */
	if (!placed && !message->is_hand_over)
		return error_set(
			err, -EPERM,
			"refused: the process that connected has gone, or is not in the collector's pid namespace");
	if (!caller->role)
		return error_set(err, -EPERM,
				 "the collector answers only root and the group \"" CONTROL_GROUP
				 "\": use sudo, or join that group");
	if (!(caller->role & info->senders))
		return error_set(err, -EPERM, "%s needs root: use sudo", info->name);
	if (info->loosens && caller->role == SENDER_MEMBER && !all->settings->members.may_answer)
		return error_set(
			err, -EPERM,
			"members may not %s on this host; ask an operator, who can use sudo or the console",
			info->name);
	return 0;
}

bool caller_may_manage(const struct caller *caller, uid_t owner)
{
	return caller->role != SENDER_MEMBER || caller->ids.uid == owner;
}
