#include "sandbox-hooks/keeper/peer.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "common/base/file.h"

#define REPLY_SIZE (32 << 10)
#define KERNEL_MINOR_BITS 20

enum match {
	MATCH_NONE,
	MATCH_INODE, /* on overlayfs and btrfs stat() tells another device than the kernel keeps */
	MATCH_EXACT,
};

static enum match socket_match(const struct nlmsghdr *message, const struct unix_target *target)
{
	const struct rtattr *item =
		(const void *)((const struct unix_diag_msg *)NLMSG_DATA(message) + 1);
	int left = (int)NLMSG_PAYLOAD(message, sizeof(struct unix_diag_msg));

	for (; RTA_OK(item, left); item = RTA_NEXT(item, left)) {
		const struct unix_diag_vfs *file = RTA_DATA(item);

		if (!target->file && item->rta_type == UNIX_DIAG_NAME &&
		    RTA_PAYLOAD(item) == target->len &&
		    !memcmp(RTA_DATA(item), target->name, target->len))
			return MATCH_EXACT;
		if (!target->file || item->rta_type != UNIX_DIAG_VFS ||
		    file->udiag_vfs_ino != (uint32_t)target->file->st_ino)
			continue;
		dev_t device = target->file->st_dev;

		if (file->udiag_vfs_dev == (major(device) << KERNEL_MINOR_BITS | minor(device)))
			return MATCH_EXACT;
		return major(device) ? MATCH_NONE : MATCH_INODE;
	}
	return MATCH_NONE;
}

/* Asks the kernel for the bound sockets of one network namespace, and keeps the best match. */
static void socket_find(int netlink, const struct unix_target *target, enum match *best,
			uint32_t *inode)
{
	const struct {
		struct nlmsghdr head;
		struct unix_diag_req body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
		{ .sdiag_family = AF_UNIX,
		  .udiag_states = UINT32_MAX,
		  .udiag_show = target->file ? UDIAG_SHOW_VFS : UDIAG_SHOW_NAME },
	};
	AUTO(free) struct nlmsghdr *reply = xalloc(REPLY_SIZE);

	if (send(netlink, &request, sizeof(request), 0) < 0)
		return;
	for (ssize_t left; (left = recv(netlink, reply, REPLY_SIZE, 0)) > 0;) {
		for (struct nlmsghdr *at = reply; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
			const struct unix_diag_msg *socket = NLMSG_DATA(at);

			if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return;
			/* The server's end of each connection has the listener's name too. */
			if (socket->udiag_type != SOCK_DGRAM && socket->udiag_state != TCP_LISTEN)
				continue;
			enum match match = socket_match(at, target);

			if (match > *best) {
				*best = match;
				*inode = socket->udiag_ino;
			}
		}
	}
}

static int netlink_open(void)
{
	return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* A socket stays in the network namespace in which it was made. Only this thread visits it. */
static int netlink_open_as(struct task *task)
{
	const char *path = arena_printf(task->arena, "%d/ns/net", task->tid);
	AUTO(close) int its = openat(task->proc, path, O_RDONLY | O_CLOEXEC);
	AUTO(close) int ours = openat(task->proc, "thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	if (its < 0 || ours < 0 || setns(its, CLONE_NEWNET) < 0)
		return -1;
	int netlink = netlink_open();

	if (setns(ours, CLONE_NEWNET) < 0)
		log_line("the keeper cannot go back to its own network: %s", strerror(errno));
	return netlink;
}

static bool link_is_socket(int dir, const char *name, uint32_t inode)
{
	char text[32] = "";
	const char *number;

	return readlinkat(dir, name, text, sizeof(text) - 1) > 0 &&
	       (number = skip_prefix(text, "socket:[")) && strtoull(number, NULL, 10) == inode;
}

static DIR *folder_open(int proc, const char *path)
{
	int fd = openat(proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder)
		close_auto(&fd);
	return folder;
}

/* The kernel does not say whose a socket is, so this goes through all descriptors on the host. */
static struct socket_holder holder_search(int proc, uint32_t inode)
{
	AUTO(closedir) DIR *processes = folder_open(proc, ".");

	for (const struct dirent *process; processes && (process = readdir(processes));) {
		pid_t pid = (pid_t)strtol(process->d_name, NULL, 10);
		AUTO(free) char *path = xprintf("%d/fd", pid);
		AUTO(closedir) DIR *fds = pid ? folder_open(proc, path) : NULL;

		for (const struct dirent *fd; fds && (fd = readdir(fds));)
			if (link_is_socket(dirfd(fds), fd->d_name, inode))
				return (struct socket_holder){ inode, pid,
							       (int)strtol(fd->d_name, NULL, 10) };
	}
	return (struct socket_holder){ .inode = inode };
}

pid_t peer_find(struct task *task, const struct unix_target *target)
{
	AUTO(close) int theirs = netlink_open_as(task), ours = -1;
	enum match best = MATCH_NONE;
	uint32_t inode = 0;

	socket_find(theirs, target, &best, &inode);
	/* A socket's file can be reached from any network, but an abstract name cannot. */
	if (best != MATCH_EXACT && (target->file || theirs < 0)) {
		ours = netlink_open();
		socket_find(ours, target, &best, &inode);
	}
	if (!inode)
		return 0;
	struct socket_holder *holder = &task->holders[inode % TASK_HOLDERS];
	const char *link = arena_printf(task->arena, "%d/fd/%d", holder->pid, holder->fd);

	if (holder->inode != inode || !link_is_socket(task->proc, link, inode))
		*holder = holder_search(task->proc, inode);
	return holder->pid;
}
