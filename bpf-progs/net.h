/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Traces of connects, listens, and datagrams sent to an address. */
#pragma once

#include "bpf-progs/arch.h"
#include "bpf-progs/connections.h"
#include "bpf-progs/path.h"

#define UNIX_NAME_BYTES 108
#define SOCKETCALL_LAST 20
#define MESSAGES_MAX 1024 /* that one sendmmsg sends */

/* The start of a sockaddr_in or a sockaddr_in6. */
struct inet_name {
	__u16 family;
	__u16 port;
	__u32 ip4;
	__u8 ip6[16];
};

static __always_inline void address_set_ip4(struct address *address, __u32 ip4)
{
	__u32 mapped[4] = { 0, 0, bpf_htonl(0xffff), ip4 };

	__builtin_memcpy(address->ip, mapped, sizeof(mapped));
}

/* Reads an IP or vsock address into one that has the socket's family. */
__noinline int address_from_name(struct address *address, __u64 name, __u32 len, int sending,
				 int user)
{
	struct inet_name given = { 0 };

	if (!address || len < 8 || span_read(&given, 8, name, user))
		return -EFAULT;
	if (address->family == AF_VSOCK)
		return given.family == AF_VSOCK ? span_read(address->ip, 8, name + 4, user) :
						  -EINVAL;
	/* With no family a connect undoes itself, but an IPv4 datagram is sent all the same. */
	if (given.family == AF_INET || (!given.family && sending && address->family == AF_INET))
		address_set_ip4(address, given.ip4);
	else if (given.family != AF_INET6 || len < sizeof(given) ||
		 span_read(address->ip, sizeof(address->ip), name + 8, user))
		return -EAFNOSUPPORT;
	address->port = bpf_ntohs(given.port);
	return 0;
}

static __always_inline void address_from_sock(struct address *address, struct sock *sock, bool peer)
{
	struct sock_common *common = (struct sock_common *)sock;

	address->port =
		peer ? bpf_ntohs(BPF_CORE_READ(common, skc_dport)) : BPF_CORE_READ(common, skc_num);
	if (address->family == AF_INET)
		address_set_ip4(address, peer ? BPF_CORE_READ(common, skc_daddr) :
						BPF_CORE_READ(common, skc_rcv_saddr));
	else if (bpf_core_field_exists(common->skc_v6_daddr))
		bpf_probe_read_kernel(address->ip, sizeof(address->ip),
				      peer ? &common->skc_v6_daddr : &common->skc_v6_rcv_saddr);
}

/* The unspecified address means this host, and only the socket knows which address was chosen. */
static __always_inline bool address_is_any(const struct address *address)
{
	__u32 words[4];

	__builtin_memcpy(words, address->ip, sizeof(words));
	return !(words[0] | words[1] | words[3]);
}

__noinline __u64 sock_of(int fd)
{
	struct file *file = (void *)file_of(fd);
	struct socket *socket = BPF_CORE_READ(file, private_data);

	return file && BPF_CORE_READ(socket, file) == file ? (__u64)BPF_CORE_READ(socket, sk) : 0;
}

/* Adds the name in a sockaddr_un of len bytes. */
__noinline int put_unix_name(struct scratch *s, __u64 name, __u32 len, int user)
{
	struct part *part = s ? part_next(s) : NULL;
	__u64 name_len = len - 2;

	if (!s || !part || !name_len || name_len > UNIX_NAME_BYTES)
		return -EINVAL;
	__u8 *text = (__u8 *)(part + 1);

	name_len = AT_MOST(name_len, UNIX_NAME_BYTES);
	if (span_read(text, name_len, name + 2, user))
		return -EFAULT;
	if (!text[0]) {
		part_end(s, part, PART_DATA, 0, name_len);
		return 0;
	}
	text[name_len] = '\0';
	part_end(s, part, PART_PATH, PART_GIVEN, name_len + 1);
	if (text[0] != '/')
		put_cwd(s, PART_PATH_BASE, bpf_get_current_task_btf());
	return 0;
}

/* Adds the file that a Unix socket is bound to, if the task can see it under that name. */
__noinline int put_unix_file(struct scratch *s, __u64 sock)
{
	struct unix_sock *unix_sock = (void *)sock;
	struct dentry *dentry = BPF_CORE_READ(unix_sock, path.dentry);

	if (!s || !dentry || !BPF_CORE_READ(dentry, d_hash.pprev))
		return -ENOENT;
	__u16 before = s->record.parts;

	if (!put_path(s, PART_PATH, dentry, BPF_CORE_READ(unix_sock, path.mnt)))
		return 0;
	s->record.parts = before;
	return -ENOENT;
}

/*
 * Adds the process that called listen(), which both a listening Unix socket and one that is
 * connected to it remember. Returns whether that process is still there.
 */
__noinline int put_listener(struct scratch *s, __u64 sock)
{
	struct pid *pid = BPF_CORE_READ((struct sock *)sock, sk_peer_pid);
	void *link = BPF_CORE_READ(pid, tasks[0].first);

	if (!s || !link)
		return false;
	struct task_struct *task = link - bpf_core_field_offset(struct task_struct, pid_links);
	struct task_id id = {
		.pid = settings.pid_namespace ? tid_in_namespace((__u64)task) :
						BPF_CORE_READ(task, tgid),
		.start = BPF_CORE_READ(task, start_boottime) / TICK_NS,
	};

	PUT_STRUCT(s, PART_TASK, id);
	return true;
}

static __always_inline struct address address_of_kind(struct sock *sock)
{
	return (struct address){
		.family = BPF_CORE_READ(sock, __sk_common.skc_family),
		.protocol = BPF_CORE_READ(sock, sk_protocol),
	};
}

/* Records one connect or datagram. The address is the socket's if it is connected, and else the
 * caller's. */
__noinline int trace_destination(struct scratch *s, __u64 sock, __u64 name, __u32 len)
{
	struct address address = address_of_kind((void *)sock);

	if (!s || !name || !len)
		return 0;
	bool connects = s->args.call == SYS_connect;
	bool connected = connects && !s->record.error;

	record_restart(s, RECORD_CONNECT);
	if (address.family == AF_UNIX) {
		__u64 peer = (__u64)BPF_CORE_READ((struct unix_sock *)sock, peer);

		if ((!connected || put_unix_file(s, peer)) && put_unix_name(s, name, len, true))
			return 0;
		if (connected)
			put_listener(s, sock);
	} else if (address.family == AF_INET || address.family == AF_INET6) {
		int err = address_from_name(&address, name, len, !connects, true);

		if (connected && BPF_CORE_READ((struct sock_common *)sock, skc_dport) &&
		    (err || !address_is_any(&address)))
			address_from_sock(&address, (void *)sock, true);
		else if (err)
			return 0;
		if (connects)
			put_connection(s, sock_cookie(sock));
		else if (connection_is_by_packet(sock_cookie(sock)))
			return 0; /* its packet is recorded as it is decided */
	} else if (address.family != AF_VSOCK ||
		   address_from_name(&address, name, len, false, true)) {
		return 0;
	}
	PUT_STRUCT(s, PART_ADDRESS, address);
	return record_send(s, false);
}

__noinline int trace_listen(struct scratch *s, __u64 sock)
{
	struct address address = address_of_kind((void *)sock);

	if (!s)
		return 0;
	record_restart(s, RECORD_LISTEN);
	if (address.family == AF_UNIX) {
		struct unix_address *bound = BPF_CORE_READ((struct unix_sock *)sock, addr);

		if (put_unix_file(s, sock))
			put_unix_name(s, (__u64)bound + bpf_core_field_offset(bound->name),
				      BPF_CORE_READ(bound, len), false);
	} else if (address.family == AF_INET || address.family == AF_INET6) {
		address_from_sock(&address, (void *)sock, false);
	} else {
		return 0;
	}
	PUT_STRUCT(s, PART_ADDRESS, address);
	return record_send(s, false);
}

/* Turns the arguments of a 32-bit socketcall() into those of the call that it stands for. */
__noinline int socketcall_unpack(struct syscall_args *args)
{
	static const __u8 calls_by_number[][2] = {
		[3] = { SYS_connect, 3 },  [4] = { SYS_listen, 2 },    [11] = { SYS_sendto, 6 },
		[16] = { SYS_sendmsg, 3 }, [20] = { SYS_sendmmsg, 4 },
	};
	__u32 packed[6] = { 0 };

	if (!args || args->call != SYS_socketcall)
		return 0;
	__u64 number = args->at[0];

	if (number > SOCKETCALL_LAST)
		return 0;
	const __u8 *row = calls_by_number[AT_MOST(number, SOCKETCALL_LAST)];

	if (bpf_probe_read_user(packed, AT_MOST(row[1] * 4, sizeof(packed)), (void *)args->at[1]))
		return 0;
	args->call = row[0];
	for (int i = 0; i < 6; i++)
		args->at[i] = packed[i];
	return 0;
}

/* The name in a message of sendmsg() or sendmmsg(), and its length. */
static __always_inline __u64 message_name(const struct syscall_args *args, __u64 index, __u32 *len)
{
	__u64 message = args->at[1] + index * (args->narrow ? 32 : 64);
	__u64 name = user_word(message, args->narrow);

	*len = name ? user_word(message + (args->narrow ? 4 : 8), true) : 0;
	return name;
}

struct message_run {
	struct scratch *s;
	__u64 sock;
};

static long message_step(__u64 index, struct message_run *run)
{
	__u32 len;
	__u64 name = message_name(&run->s->args, index, &len);

	trace_destination(run->s, run->sock, name, len);
	return 0;
}

/* The key of a socket's entry has its destination too, since its memory is soon another's. */
struct handshake_key {
	__u64 sock, destination;
};

struct handshake {
	__u64 cgroup_id, start;
	__u32 pid, tid, uid, unused;
};

/* The connects of sandboxes that have returned while their handshake goes on. */
MAP(own_handshakes, LRU_HASH, struct handshake_key, struct handshake, 4096, 0);

static __always_inline struct handshake_key handshake_key_of(__u64 sock)
{
	struct sock_common *common = (void *)sock;

	return (struct handshake_key){ sock, (__u64)BPF_CORE_READ(common, skc_dport) << 32 |
						     BPF_CORE_READ(common, skc_daddr) };
}

__noinline int handshake_end(__u64 sock, int failed)
{
	struct handshake_key key = handshake_key_of(sock);
	struct handshake *found = bpf_map_lookup_elem(&own_handshakes, &key);

	if (!found)
		return 0;
	struct handshake handshake = *found;
	int index = slot_by_id(handshake.cgroup_id);

	/* Whoever removes the entry reports. */
	if (bpf_map_delete_elem(&own_handshakes, &key) || !failed)
		return 0;
	struct scratch *s = record_claim(index, RECORD_CONNECT_FAILED, false);

	if (!s)
		return count_loss(index, RECORD_CONNECT_FAILED);
	struct address address = address_of_kind((void *)sock);

	s->record.pid = handshake.pid;
	s->record.tid = handshake.tid;
	s->record.start = handshake.start;
	s->record.uid = handshake.uid;
	/* There is no error if the program gave up and closed the socket. */
	s->record.error = BPF_CORE_READ((struct sock *)sock, sk_err) ?: ECONNABORTED;
	address_from_sock(&address, (void *)sock, true);
	PUT_STRUCT(s, PART_ADDRESS, address);
	return record_finish(s, false);
}

/* After the connect's own record, which that of its failure must follow. */
__noinline int handshake_watch(struct scratch *s, __u64 sock)
{
	if (!s)
		return 0;
	struct handshake_key key = handshake_key_of(sock);
	struct handshake handshake = { s->record.cgroup_id, s->record.start, s->record.pid,
				       s->record.tid,	    s->record.uid,   0 };

	return bpf_map_update_elem(&own_handshakes, &key, &handshake, BPF_ANY);
}

SEC("tp_btf/inet_sock_set_state")
int on_tcp_state(__u64 *context)
{
	if ((int)context[1] == BPF_TCP_SYN_SENT)
		handshake_end(address_of((void *)context[0]), (int)context[2] == BPF_TCP_CLOSE);
	connection_follow_state(address_of((void *)context[0]), (int)context[2]);
	return 0;
}

__noinline int trace_socket_call(struct scratch *s, int result)
{
	if (!s)
		return 0;
	socketcall_unpack(&s->args);
	struct message_run run = { s, sock_of(s->args.at[0]) };
	struct sock *sock = (void *)run.sock;
	__u64 *at = s->args.at;
	__u32 call = s->args.call;

	if (!run.sock)
		return 0;
	bool under_way = s->record.error == EINPROGRESS;

	/* On loopback the answer has come by now. */
	if (under_way)
		s->record.error = BPF_CORE_READ(sock, sk_err);
	if (call == SYS_connect) {
		trace_destination(s, run.sock, at[1], at[2]);
		if (!under_way || s->record.error)
			return 0;
		handshake_watch(s, run.sock);

		__u8 state = BPF_CORE_READ(sock, __sk_common.skc_state);

		return state == BPF_TCP_SYN_SENT ? 0 :
						   handshake_end(run.sock, state == BPF_TCP_CLOSE);
	}
	if (call == SYS_listen)
		return trace_listen(s, run.sock);
	/* A stream heeds an address only to connect with its first bytes. */
	if (BPF_CORE_READ(sock, sk_type) == SOCK_STREAM &&
	    !((call == SYS_sendmsg ? at[2] : at[3]) & MSG_FASTOPEN))
		return 0;
	if (call == SYS_sendto)
		return trace_destination(s, run.sock, at[4], at[5]);
	if (call == SYS_sendmsg || call == SYS_sendmmsg)
		bpf_loop(call == SYS_sendmmsg && result >= 0 ? result : 1, message_step, &run, 0);
	return 0;
}
