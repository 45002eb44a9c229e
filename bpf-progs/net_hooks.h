/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The programs that are attached to cgroups: the gate on connects and unconnected datagrams, the
 * hold on packets (packets.h), the count of bytes, and the copy of DNS answers.
 */
#pragma once

#include "bpf-progs/gate.h"
#include "bpf-progs/packets.h"

#define DNS_PORT 53
#define HOOK_PASS 1
#define HOOK_FAIL 0

/* By socket cookie: who sent a query. An answer arrives in no task's context. */
struct querier {
	__u64 start;
	__u32 pid, uid;
};

MAP(queriers, LRU_HASH, __u64, struct querier, 4096, 0);

__noinline int ask_address(int index, struct address *address, int gate)
{
	struct shared_state *shared = shared_state_get();

	if (!address || !shared)
		return GATE_WAIT;
	__u64 action = digest_address(shared->secret, address);
	int state = gate_state(action);

	if (state != GATE_UNASKED)
		return state;
	struct scratch *s = ask_begin(index, RECORD_CONNECT, gate);

	if (s) {
		PUT_STRUCT(s, PART_ADDRESS, *address);
		ask_send(s, action);
		scratch_release(s);
	}
	return GATE_WAIT;
}

struct batch {
	struct syscall_args args;
	struct address address;
	int index;
};

static long batch_step(__u64 message, struct batch *batch)
{
	__u32 len;
	__u64 name = message_name(&batch->args, message, &len);

	if (address_from_name(&batch->address, name, len, true, true))
		return 0;
	int state = ask_address(batch->index, &batch->address, BY_CGROUP);

	if (state == GATE_WAIT) {
		struct gated_thread *thread = thread_get();

		if (thread)
			thread->batch_decided = false;
	}
	return state == GATE_REFUSE;
}

/*
 * A sendmmsg() that has sent anything cannot restart, and would come back short. So it waits at
 * its first message until all its destinations have a verdict. Returns whether they have.
 */
__noinline int batch_is_decided(int index, struct address *first)
{
	struct gated_thread *thread = thread_get();
	struct batch batch = { .index = index };
	struct pt_regs *regs = current_regs();

	if (!thread || !first || thread->batch_decided)
		return true;
	batch.address = *first;
	batch.args.call = syscall_of(regs);
	syscall_load(&batch.args, regs);
	socketcall_unpack(&batch.args);
	thread->batch_decided = true;
	if (batch.args.call == SYS_sendmmsg) {
		__u32 count = batch.args.at[2];

		bpf_loop(count < MESSAGES_MAX ? count : MESSAGES_MAX, batch_step, &batch, 0);
	}
	return ONCE(thread->batch_decided);
}

/* What io_uring does cannot wait for a verdict, and no system call would report it. */
__noinline int trace_unrestartable(int index, struct address *address, int error)
{
	struct scratch *s = address ? record_begin(index, RECORD_CONNECT) : NULL;

	if (!s || !address)
		return 0;
	s->record.error = error;
	PUT_STRUCT(s, PART_ADDRESS, *address);
	return record_finish(s, false);
}

static __always_inline void note_querier(struct bpf_sock_addr *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct querier querier = { task_start(task), task_pid(task), task->real_cred->uid.val };
	__u64 cookie = bpf_get_socket_cookie(context);

	bpf_map_update_elem(&queriers, &cookie, &querier, BPF_ANY);
}

/* The descriptor that the current call on a socket was given. */
__noinline int current_socket_fd(void)
{
	struct pt_regs *regs = current_regs();
	struct syscall_args args = { .call = syscall_of(regs) };

	syscall_load(&args, regs);
	socketcall_unpack(&args);
	return args.at[0];
}

/* For a connect that goes ahead. It fails if its connection cannot be held. */
__noinline int connection_begin(int index, __u64 cookie, struct address *address, int gated)
{
	static const struct admission unknown;
	struct shared_state *shared = shared_state_get();

	if (!address || !shared)
		return -ENOBUFS;
	struct admission_key key = { .address = digest_address(shared->secret, address),
				     .tid = task_tid(bpf_get_current_task_btf()) };
	const struct admission *admission = gated ? bpf_map_lookup_elem(&admissions, &key) : NULL;
	bool is_tcp = address->protocol == IPPROTO_TCP;
	bool by_packet = gated && !is_tcp && (!admission || admission->is_probe);
	__u32 flags = gated && (is_tcp || by_packet) ? CONNECTION_HOLDS : 0;

	if (by_packet)
		flags |= CONNECTION_BY_PACKET;
	if (is_tcp)
		connection_end(cookie); /* of an earlier connect that failed at once */

	/* Two threads can connect one datagram socket at once, so its entry only gets stricter. */
	struct connection *connection = connection_find(cookie);

	if (connection) {
		connection_report(cookie, false);
		if (__sync_fetch_and_or(&connection->flags, flags) & CONNECTION_BY_PACKET)
			return 0;
		connection->sent = connection->received = 0;
	} else if (!flags && !is_tcp && (!address->port || address->port == DNS_PORT)) {
		return 0; /* a lookup has a record of its own, and needs no flow */
	} else if (connection_add(index, cookie, flags) ||
		   !(connection = connection_find(cookie))) {
		return gated ? -ENOBUFS : count_loss(index, RECORD_CONNECTION);
	}
	connection->address = *address;
	connection->fd = current_socket_fd();
	bpf_probe_read_kernel(&connection->admission, sizeof(unknown), admission ?: &unknown);
	connection_publish(connection);
	return 0;
}

static __always_inline int gate_address(struct bpf_sock_addr *context, __u16 family, bool sending)
{
	int index = slot_of_current(), err = 0;
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant)
		return HOOK_PASS;
	struct address address = { .family = family, .sending = sending };
	__u64 cookie = bpf_get_socket_cookie(context);

	address.port = bpf_ntohs(context->user_port);
	address.protocol = context->protocol;
	if (family == AF_INET) {
		address_set_ip4(&address, context->user_ip4);
	} else {
		__u32 ip6[4] = { context->user_ip6[0], context->user_ip6[1], context->user_ip6[2],
				 context->user_ip6[3] };

		__builtin_memcpy(address.ip, ip6, sizeof(ip6));
	}
	if (address.port == DNS_PORT)
		note_querier(context);

	bool gated = slot->gates.by_class[ON_CONNECT] != BY_NONE;

	if (layout_of(restartable_call())->type != RECORD_CONNECT) {
		trace_unrestartable(index, &address, gated ? EPERM : 0);
		return gated ? HOOK_FAIL : HOOK_PASS;
	}
	if (sending && connection_is_by_packet(cookie))
		return HOOK_PASS;
	if (gated) {
		int state = ask_address(index, &address, BY_CGROUP);

		if (sending && state != GATE_REFUSE && !batch_is_decided(index, &address))
			state = GATE_WAIT;
		err = gate_errno(state);
	}
	if (!err && !sending)
		err = connection_begin(index, cookie, &address, gated);
	if (!err)
		return HOOK_PASS;
	/* The verifier wants to see the bounds of an errno. */
	bpf_set_retval(err == -ERESTARTNOINTR ? -ERESTARTNOINTR :
		       err == -EAGAIN	      ? -EAGAIN :
		       err == -ENOBUFS	      ? -ENOBUFS :
						-EPERM);
	return HOOK_FAIL;
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *context)
{
	return gate_address(context, AF_INET, false);
}

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *context)
{
	return gate_address(context, AF_INET6, false);
}

SEC("cgroup/sendmsg4")
int on_sendmsg4(struct bpf_sock_addr *context)
{
	return gate_address(context, AF_INET, true);
}

SEC("cgroup/sendmsg6")
int on_sendmsg6(struct bpf_sock_addr *context)
{
	return gate_address(context, AF_INET6, true);
}

/*
 * Raw, ping, SCTP and UDP-Lite sockets can send without passing the hooks above, so their packets
 * are decided. Other streams, such as Multipath TCP, open connections of their own that nothing
 * sees. They are made to look unsupported, and programs then use TCP.
 */
SEC("cgroup/sock_create")
int on_socket(struct bpf_sock *sock)
{
	__u32 type = sock->type, protocol = sock->protocol;

	if (type != SOCK_RAW && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP))
		return HOOK_PASS;
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant || slot->gates.by_class[ON_CONNECT] == BY_NONE)
		return HOOK_PASS;
	if (type == SOCK_STREAM && protocol != IPPROTO_SCTP) {
		bpf_set_retval(-EPROTONOSUPPORT);
		return HOOK_FAIL;
	}
	__u64 cookie = bpf_get_socket_cookie(sock);

	connection_add(index, cookie, CONNECTION_HOLDS | CONNECTION_BY_PACKET);

	struct connection *connection = connection_find(cookie);

	if (!connection) {
		bpf_set_retval(-ENOBUFS);
		return HOOK_FAIL;
	}
	connection->address.family = sock->family;
	connection->address.protocol = type == SOCK_RAW ? IPPROTO_RAW : protocol;
	connection_publish(connection);
	return HOOK_PASS;
}

/* A TCP connection goes on after its last descriptor, and ends in connection_follow_state(). */
SEC("cgroup/sock_release")
int on_socket_release(struct bpf_sock *sock)
{
	if (sock->type == SOCK_RAW || sock->protocol != IPPROTO_TCP ||
	    sock->state == BPF_TCP_CLOSE || sock->state == BPF_TCP_LISTEN)
		connection_end(bpf_get_socket_cookie(sock));
	return HOOK_PASS;
}

static long packet_step(__u64 step, struct slot_walk *walk)
{
	return SLOT_WALK_STEP(walk, (__u32)step,
			      bpf_skb_ancestor_cgroup_id(walk->packet, step + 1));
}

__noinline int slot_of_packet(struct __sk_buff *packet)
{
	return slot_walk(&(struct slot_walk){ .packet = packet }, packet_step);
}

/* The answer is in the ring before the socket has it, and so before any connect that uses it. */
static __always_inline void trace_dns(struct __sk_buff *packet, int index,
				      const struct headers *headers)
{
	__u64 cookie = bpf_get_socket_cookie(packet);
	struct querier *querier = bpf_map_lookup_elem(&queriers, &cookie);

	if (!querier || !payload_len(packet, headers))
		return;
	struct scratch *s = record_claim(index, RECORD_DNS, false);

	if (!s) {
		count_loss(index, RECORD_DNS);
		return;
	}
	s->record.pid = s->record.tid = querier->pid;
	s->record.start = querier->start;
	s->record.uid = querier->uid;
	if (headers->to.protocol == IPPROTO_TCP) {
		s->record.flags = RECORD_STREAM;
		s->record.value = cookie << 32 | headers->seq;
	}
	if (!put_packet(packet, s, headers->payload_at))
		record_send(s, false);
	scratch_release(s);
}

SEC("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *packet)
{
	int index = slot_of_packet(packet);
	struct slot *slot = slot_at(index);
	struct headers headers = { 0 };

	if (!slot || slot->dormant)
		return HOOK_PASS;
	__sync_fetch_and_add(&slot->received_bytes, packet->len);
	if (headers_read(packet, &headers) || !headers.has_transport)
		return HOOK_PASS;
	incoming_count(packet, &headers);
	if (headers.from_port == DNS_PORT)
		trace_dns(packet, index, &headers);
	return HOOK_PASS;
}

SEC("cgroup_skb/egress")
int on_egress(struct __sk_buff *packet)
{
	int index = slot_of_packet(packet);
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant)
		return PACKET_PASS;
	int verdict = outgoing_verdict(packet, index);

	if (verdict == PACKET_PASS)
		__sync_fetch_and_add(&slot->sent_bytes, packet->len);
	return AT_MOST((__u32)verdict, PACKET_LOSE);
}
