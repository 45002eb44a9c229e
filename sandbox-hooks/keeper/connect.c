/* Describes a connect: where to, and over what. */
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/xattr.h>

/* Some versions of this need struct sockaddr first. */
#include <linux/vm_sockets.h>

#include "common/linux/ip.h"
#include "sandbox-hooks/keeper/call.h"
#include "sandbox-hooks/keeper/peer.h"

#define PROTOCOL_NAME_SIZE 32
#define SOCKADDR_IN6_MIN offsetof(struct sockaddr_in6, sin6_scope_id)

union address {
	struct sockaddr_storage storage;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_un un;
	struct sockaddr_vm vm;
};

/* By the start of the kernel's name for a socket's protocol. */
static const struct {
	const char *kernel, *ours;
} protocols[] = {
	{ "TCP", "tcp" },   { "MPTCP", "tcp" }, { "UDP", "udp" },   { "UNIX", "unix" },
	{ "PING", "icmp" }, { "RAW", "raw" },	{ "SCTP", "sctp" },
};

static int socket_protocol(struct task *task, int fd, const char **protocol)
{
	const char *link = arena_printf(task->arena, "/proc/%d/fd/%d", task->tid, fd);
	char name[PROTOCOL_NAME_SIZE + 1] = { 0 };

	if (getxattr(link, "system.sockprotoname", name, PROTOCOL_NAME_SIZE) < 0)
		return errno == ENOENT ? -EBADF : -ENOTSOCK;
	*protocol = "other";
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
		if (skip_prefix(name, protocols[i].kernel))
			*protocol = protocols[i].ours;
	return 0;
}

static int describe_ip(struct call *call, const union address *address, size_t len)
{
	bool v4 = address->storage.ss_family == AF_INET;
	uint8_t ip[IP_BYTES];

	if (len < (v4 ? sizeof(address->in) : SOCKADDR_IN6_MIN))
		return -EINVAL;
	if (v4)
		ip_map4(ip, &address->in.sin_addr);
	else
		memcpy(ip, &address->in6.sin6_addr, IP_BYTES);
	call->event.net.ip = ip_format(ip, arena_alloc(call->task->arena, INET6_ADDRSTRLEN));
	call->event.net.port = OPT(ntohs(v4 ? address->in.sin_port : address->in6.sin6_port));
	return 0;
}

static int describe_unix(struct call *call, const union address *address, size_t len)
{
	const char *given = address->un.sun_path;
	struct stat file;
	PLACE(place);
	char *name;
	int err;

	if (len <= offsetof(struct sockaddr_un, sun_path) || len > sizeof(address->un))
		return -EINVAL;
	len -= offsetof(struct sockaddr_un, sun_path);
	name = arena_alloc(call->task->arena, len + 1);
	memcpy(name, given, len);
	if (!name[0]) {
		call->event.net.peer.pid =
			peer_find(call->task, &(struct unix_target){ .name = given, .len = len });
		for (size_t i = 0; i < len; i++)
			if (!name[i])
				name[i] = '@';
		call->event.net.path = name;
		return 0;
	}
	err = task_lookup(call->task, AT_FDCWD, name, LOOKUP_FOLLOW, &place);
	call->event.net.path = place.path;
	if (!err && place.fd >= 0 && !fstat(place.fd, &file) && S_ISSOCK(file.st_mode))
		call->event.net.peer.pid =
			peer_find(call->task, &(struct unix_target){ .file = &file });
	return err;
}

int call_describe_connect(struct call *call)
{
	size_t len = (uint32_t)call_argument(call, 3);
	union address address = { 0 };
	struct event *event = &call->event;
	int err = socket_protocol(call->task, (int)call_argument(call, 1), &event->net.protocol);

	if (!err && len > sizeof(address))
		err = -EINVAL;
	if (!err)
		err = task_read(call->task, call_argument(call, 2), &address, len);
	if (err)
		return err;

	event->kind = KIND_CONNECT;
	switch (address.storage.ss_family) {
	case AF_INET:
	case AF_INET6:
		return streq(event->net.protocol, "unix") ? -EINVAL :
							    describe_ip(call, &address, len);
	case AF_VSOCK:
		event->net.protocol = "vsock";
		event->net.host = vsock_format(address.vm.svm_cid,
					       arena_alloc(call->task->arena, INET6_ADDRSTRLEN));
		event->net.port = OPT(address.vm.svm_port);
		return 0;
	case AF_UNIX:
		return describe_unix(call, &address, len);
	default:
		call->classes = 0; /* a disconnect, or a family such as netlink */
		return 0;
	}
}
