/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The life of a sandbox's outgoing socket, from its connect to its close. packets.h holds and
 * counts what it sends. A socket without an entry, such as one that was accepted, is left alone.
 */
#pragma once

#include "bpf-progs/record.h"

MAP(connections, HASH, __u64, struct connection, CONNECTIONS_MAX, BPF_F_NO_PREALLOC);
MAP(releases, HASH, __u64, struct release, CONNECTIONS_MAX, BPF_F_NO_PREALLOC);
/* By slot, so that one sandbox cannot fill the map for the others. */
MAP(socket_counts, ARRAY, __u32, __s32, SLOTS_MAX, 0);
/* An entry that is pushed out too early only makes its connection stricter. */
MAP(admissions, LRU_HASH, struct admission_key, struct admission, 1024, 0);

static __always_inline struct connection *connection_find(__u64 cookie)
{
	return cookie ? bpf_map_lookup_elem(&connections, &cookie) : NULL;
}

static __always_inline __u64 sock_cookie(__u64 sock)
{
	return BPF_CORE_READ((struct sock_common *)sock, skc_cookie.counter);
}

static __always_inline bool connection_is_by_packet(__u64 cookie)
{
	struct connection *connection = connection_find(cookie);

	return connection && connection->flags & CONNECTION_BY_PACKET;
}

__noinline int put_connection(struct scratch *s, __u64 cookie)
{
	struct connection *connection = connection_find(cookie);
	struct part *part = s ? part_next(s) : NULL;

	if (!s || !part || !connection ||
	    bpf_probe_read_kernel(part + 1, sizeof(*connection), connection))
		return -ENOENT;
	part_end(s, part, PART_CONNECTION, 0, sizeof(*connection));
	return 0;
}

/* Starts a record about the connection. It may come in any task's context, or in none. */
static __always_inline struct scratch *connection_record(const struct connection *connection,
							 int index, enum record_type type)
{
	struct scratch *s = record_claim(index, type, false);

	if (s && put_connection(s, connection->cookie)) {
		scratch_release(s);
		return NULL;
	}
	return s;
}

/* Tells the collector how the connection stands. It finds a lost one out when it next samples. */
__noinline int connection_report(__u64 cookie, int urgent)
{
	struct connection *connection = connection_find(cookie);

	if (!connection)
		return 0;
	struct scratch *s =
		connection_record(connection, slot_by_id(connection->cgroup_id), RECORD_CONNECTION);

	return s ? record_finish(s, urgent) : 0;
}

__noinline int connection_end(__u64 cookie)
{
	struct connection *connection = connection_find(cookie);

	if (!connection)
		return 0;
	__s32 *count = array_at(&socket_counts, slot_by_id(connection->cgroup_id));

	connection->flags |= CONNECTION_CLOSED;
	connection_report(cookie, false);
	if (!bpf_map_delete_elem(&connections, &cookie) && count)
		__sync_fetch_and_add(count, -1);
	return 0;
}

/* Makes the entry of a socket of the current task, whose id the caller sets last. */
__noinline int connection_add(int index, __u64 cookie, __u32 flags)
{
	static const struct connection blank;
	struct task_struct *task = bpf_get_current_task_btf();
	__s32 *count = array_at(&socket_counts, index);
	struct slot *slot = slot_at(index);

	if (!slot || !count || *count >= CONNECTIONS_OF_SANDBOX_MAX ||
	    bpf_map_update_elem(&connections, &cookie, &blank, BPF_NOEXIST))
		return -ENOBUFS;
	struct connection *connection = connection_find(cookie);

	if (!connection)
		return -ENOBUFS;
	__sync_fetch_and_add(count, 1);
	connection->cookie = cookie;
	connection->cgroup_id = slot->cgroup_id;
	connection->start = task_start(task);
	connection->pid = task_pid(task);
	connection->tid = task_tid(task);
	connection->uid = task->real_cred->uid.val;
	connection->fd = -1;
	connection->flags = flags;
	return 0;
}

static __always_inline void connection_publish(struct connection *connection)
{
	struct shared_state *shared = shared_state_get();

	if (!shared)
		return;
	__u64 id = digest_word(shared->secret, shared->secret[0], connection->cookie);

	barrier();
	connection->id = digest_word(shared->secret, id, bpf_ktime_get_ns()) | 1;
}

/* For every change of a TCP socket's state on the host. Most sockets never get a cookie. */
__noinline int connection_follow_state(__u64 sock, int state)
{
	if (state != BPF_TCP_CLOSE && state != BPF_TCP_FIN_WAIT1 && state != BPF_TCP_LAST_ACK)
		return 0;
	__u64 cookie = sock_cookie(sock);
	struct connection *connection = connection_find(cookie);

	if (!connection || connection->flags & CONNECTION_BY_PACKET)
		return 0;
	if (state == BPF_TCP_CLOSE)
		return connection_end(cookie);
	if (connection->flags & CONNECTION_STARTED)
		connection->written = connection->sent +
				      (__s32)(BPF_CORE_READ((struct tcp_sock *)sock, write_seq) -
					      connection->next_sent);
	connection->flags |= CONNECTION_CLOSING;
	/* Held bytes may outlive the sandbox, and the collector must see to it that they stay. */
	return connection_report(cookie, connection->flags & CONNECTION_HOLDS &&
						 connection->written > connection->released);
}
