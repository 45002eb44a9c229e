/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The lsm gate on connects. Unconnected IP datagrams stay with the cgroup hooks. */
#pragma once

#include "bpf-progs/lsm.h"
#include "bpf-progs/net_hooks.h"

static __always_inline int connect_caller(int index)
{
	return lsm_holds(index, 1 << ON_CONNECT) ? lsm_caller(RECORD_CONNECT) : FOR_KERNEL;
}

/* The cgroup hook comes next, with the same question, and finds it answered. */
LSM_HOOK(socket_connect, security_socket_connect)
{
	struct socket *socket = (void *)context[0];
	struct address address = address_of_kind(BPF_CORE_READ(socket, sk));
	int caller = connect_caller(index);

	if (caller == FOR_KERNEL ||
	    (address.family != AF_INET && address.family != AF_INET6 &&
	     address.family != AF_VSOCK) ||
	    address_from_name(&address, address_of((void *)context[1]), context[2], false, false))
		return GATE_PASS;
	if (caller == FOR_SYSCALL)
		return ask_address(index, &address, BY_LSM);
	trace_unrestartable(index, &address, EPERM);
	return GATE_REFUSE;
}

/* A socket that was bound outside the sandbox has the path that it has there. */
__noinline int gate_unix(int index, __u64 peer)
{
	struct unix_sock *other = (void *)peer;
	struct unix_address *bound = BPF_CORE_READ(other, addr);
	struct dentry *dentry = BPF_CORE_READ(other, path.dentry);
	struct address address = address_of_kind((void *)peer);
	int caller = connect_caller(index);

	if (caller == FOR_KERNEL)
		return GATE_PASS;
	struct scratch *s = ask_begin(index, RECORD_CONNECT, BY_LSM);

	if (!s)
		return caller == FOR_RING ? GATE_REFUSE : GATE_WAIT;
	if (dentry)
		put_path(s, PART_PATH, dentry, BPF_CORE_READ(other, path.mnt));
	else
		put_unix_name(s, (__u64)bound + bpf_core_field_offset(bound->name),
			      BPF_CORE_READ(bound, len), false);
	PUT_STRUCT(s, PART_ADDRESS, address);
	/* A daemon may have listened before it forked, and a datagram socket never listens. */
	if (!put_listener(s, peer)) {
		__u64 cgroup = (__u64)BPF_CORE_READ((struct sock *)peer, sk_cgrp_data.cgroup);

		s->record.flags |=
			slot_of_cgroup(cgroup) == index ? RECORD_PEER_INSIDE : RECORD_PEER_OUTSIDE;
	}
	return caller == FOR_RING ? lsm_refuse_ring(s) : ask_finish(s);
}

LSM_HOOK(unix_stream_connect, security_unix_stream_connect)
{
	return gate_unix(index, address_of((void *)context[1]));
}

/*
 * For a datagram socket's connect, and for each datagram. A sendmmsg() cannot restart once it has
 * sent anything, so it may send only to the peer; its failure is traced when it returns.
 */
LSM_HOOK(unix_may_send, security_unix_may_send)
{
	struct unix_sock *self = (void *)BPF_CORE_READ((struct socket *)context[0], sk);
	__u64 other = (__u64)BPF_CORE_READ((struct socket *)context[1], sk);
	struct syscall_args args = { 0 };

	if (other == (__u64)BPF_CORE_READ(self, peer))
		return GATE_PASS;
	args.call = restartable_call();
	syscall_load(&args, current_regs());
	socketcall_unpack(&args);
	if (args.call == SYS_sendmmsg && connect_caller(index) == FOR_SYSCALL)
		return GATE_REFUSE;
	return gate_unix(index, other);
}
