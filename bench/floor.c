/*
 * What the kernel alone charges for a seccomp gate: this runs a command under cgwarden's filter and
 * allows each call unread. No gate that decides in user space can be quicker.
 */
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/protocol/control.h"
#include "common/record/event.h"
#include "sandbox-hooks/keeper/filter.h"

#define GATED (1U << CLASS_EXEC | 1U << CLASS_CONNECT | 1U << CLASS_WRITE | 1U << CLASS_DELETE)

static void allow_all(int listener)
{
	struct pollfd calls = { .fd = listener, .events = POLLIN };

	filter_hand_over_cpu(listener);
	while (poll(&calls, 1, -1) > 0 && calls.revents & POLLIN) {
		struct seccomp_notif call = { 0 };
		struct seccomp_notif_resp response = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
			continue;
		response.id = call.id;
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
	}
}

int main(int argc, char **argv)
{
	AUTO(buf_free) struct buf greeting = { 0 };
	int ends[2], fds[CONTROL_MAX_FDS];
	size_t count = 0;

	if (argc < 2 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		fputs("usage: floor PROGRAM [ARGUMENT]...\n", stderr);
		return 2;
	}
	/* The supervisor is the child, so that the caller reaps the command and ends the filter. */
	if (!fork()) {
		close(ends[1]);
		close(STDOUT_FILENO);
		if (socket_receive(ends[0], &greeting, fds, &count) > 0 && count)
			allow_all(fds[0]);
		return 0;
	}
	fds[0] = filter_install(GATED);
	if (fds[0] >= 0 && !socket_send(ends[1], "", 1, fds, 1))
		execv(argv[1], argv + 1);
	perror(argv[1]);
	return 1;
}
