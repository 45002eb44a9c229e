/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The programs that are attached to cgroups: the gate on connects and unconnected datagrams, the
 * count of bytes, and the copy of DNS answers.
 */
#pragma once

#include "bpf-progs/gate.h"
#include "bpf-progs/net.h"

#define DNS_PORT 53
#define DNS_HEAD_BYTES 12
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

static __always_inline int gate_address(struct bpf_sock_addr *context, __u16 family, bool sending)
{
	int index = slot_of_current(), err = 0;
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant)
		return HOOK_PASS;
	struct address address = { .family = family };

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
	if (gated) {
		int state = ask_address(index, &address, BY_CGROUP);

		if (sending && state != GATE_REFUSE && !batch_is_decided(index, &address))
			state = GATE_WAIT;
		err = gate_errno(state);
	}
	if (!err)
		return HOOK_PASS;
	/* The verifier wants to see the bounds of an errno. */
	bpf_set_retval(err == -ERESTARTNOINTR ? -ERESTARTNOINTR :
		       err == -EAGAIN	      ? -EAGAIN :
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

static long packet_step(__u64 step, struct slot_walk *walk)
{
	return SLOT_WALK_STEP(walk, (__u32)step,
			      bpf_skb_ancestor_cgroup_id(walk->packet, step + 1));
}

__noinline int slot_of_packet(struct __sk_buff *packet)
{
	return slot_walk(&(struct slot_walk){ .packet = packet }, packet_step);
}

/* The offset of the DNS message in a packet from port 53, or zero. */
static __always_inline __u32 dns_offset(struct __sk_buff *packet)
{
	__u8 ip[10], transport[13];

	if (bpf_skb_load_bytes(packet, 0, ip, sizeof(ip)))
		return 0;
	bool is_ip4 = ip[0] >> 4 == 4;
	__u32 at = is_ip4 ? (ip[0] & 0xf) * 4 : 40, protocol = is_ip4 ? ip[9] : ip[6];

	if (bpf_skb_load_bytes(packet, at, transport, sizeof(transport)) ||
	    (transport[0] << 8 | transport[1]) != DNS_PORT)
		return 0;
	if (protocol == IPPROTO_UDP)
		return at + 8;
	/* On a stream two bytes of length come first. */
	return protocol == IPPROTO_TCP ? at + (transport[12] >> 4) * 4 + 2 : 0;
}

/* The answer is in the ring before the socket has it, and so before any connect that uses it. */
static __always_inline void trace_dns(struct __sk_buff *packet, int index, __u32 at)
{
	__u64 cookie = bpf_get_socket_cookie(packet), len = packet->len - at;
	struct querier *querier = bpf_map_lookup_elem(&queriers, &cookie);

	if (!querier || packet->len < at + DNS_HEAD_BYTES)
		return;
	struct scratch *s = record_claim(index, RECORD_DNS, false);

	if (!s) {
		count_loss(index, RECORD_DNS);
		return;
	}
	struct part *part = (struct part *)s->bytes;

	s->record.pid = s->record.tid = querier->pid;
	s->record.start = querier->start;
	s->record.uid = querier->uid;
	len = AT_MOST(len, PATH_BYTES);
	if (len >= DNS_HEAD_BYTES && !bpf_skb_load_bytes(packet, at, part + 1, len)) {
		part_end(s, part, PART_DATA, 0, len);
		record_send(s, false);
	}
	scratch_release(s);
}

SEC("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *packet)
{
	int index = slot_of_packet(packet);
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant)
		return HOOK_PASS;
	__sync_fetch_and_add(&slot->received_bytes, packet->len);
	__u32 at = dns_offset(packet);

	if (at)
		trace_dns(packet, index, at);
	return HOOK_PASS;
}

SEC("cgroup_skb/egress")
int on_egress(struct __sk_buff *packet)
{
	struct slot *slot = slot_at(slot_of_packet(packet));

	if (slot && !slot->dormant)
		__sync_fetch_and_add(&slot->sent_bytes, packet->len);
	return HOOK_PASS;
}
