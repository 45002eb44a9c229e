/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Holding and counting the packets of a connection. Nothing is parsed here beyond the headers.
 *
 * A TCP packet with bytes that are not released is dropped, and its start is copied to the
 * collector. To TCP that is a send which failed: the bytes stay in its queue, and it tries again on
 * a timer, or at once when the collector prods the socket. Without a collector they stay there.
 *
 * Sockets that the connect and sendmsg hooks do not see, and UDP sockets whose connect was taken
 * for a probe, are decided by the address in each packet instead.
 */
#pragma once

#include "bpf-progs/net.h"

/* What a program on outgoing packets returns. */
#define PACKET_REFUSE 0 /* the sender gets EPERM */
#define PACKET_PASS 1
#define PACKET_LOSE 2 /* as if a queue were full, which a datagram's sender is not told */

#define COPY_AGAIN_NS 100000000ULL /* the same bytes, in case that the first copy was lost */
#define COPIES_UNANSWERED_MAX 8 /* of bytes that are not held */
#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_URG 0x20
#define SOCKS4 4
#define SOCKS5 5
#define TLS_HANDSHAKE 22

struct headers {
	struct address to;
	__u32 transport_at, payload_at;
	__u32 seq;
	__u16 from_port;
	__u8 tcp_flags;
	__u8 has_transport; /* its header directly follows the IP header, and has been read */
};

__noinline int headers_read(struct __sk_buff *packet, struct headers *headers)
{
	__u32 ip[5] = { 0 };
	__u8 *bytes = (__u8 *)ip;
	struct {
		__u16 from, to;
		__u32 seq, ack;
		__u8 words, flags;
	} transport = { 0 };

	if (!headers || bpf_skb_load_bytes(packet, 0, ip, sizeof(ip)))
		return -EINVAL;
	if (bytes[0] >> 4 == 4) {
		headers->to.family = AF_INET;
		headers->to.protocol = bytes[9];
		headers->transport_at = (bytes[0] & 0xf) * 4;
		address_set_ip4(&headers->to, ip[4]);
	} else {
		headers->to.family = AF_INET6;
		headers->to.protocol = bytes[6];
		headers->transport_at = 40;
		if (bpf_skb_load_bytes(packet, 24, headers->to.ip, sizeof(headers->to.ip)))
			return -EINVAL;
	}
	__u32 protocol = headers->to.protocol, at = headers->transport_at;

	if (protocol == IPPROTO_TCP) {
		if (bpf_skb_load_bytes(packet, at, &transport, 14))
			return 0;
		headers->payload_at = at + (transport.words >> 4) * 4;
	} else if (protocol == IPPROTO_UDP || protocol == IPPROTO_UDPLITE ||
		   protocol == IPPROTO_SCTP) {
		if (bpf_skb_load_bytes(packet, at, &transport, 4))
			return 0;
		headers->payload_at = at + 8;
	} else {
		return 0;
	}
	headers->from_port = bpf_ntohs(transport.from);
	headers->to.port = bpf_ntohs(transport.to);
	headers->seq = bpf_ntohl(transport.seq);
	headers->tcp_flags = transport.flags;
	headers->has_transport = true;
	return 0;
}

static __always_inline __u32 payload_len(struct __sk_buff *packet, const struct headers *headers)
{
	__u32 len = packet->len;

	return headers->has_transport && len > headers->payload_at ? len - headers->payload_at : 0;
}

/* Adds a DATA part with the packet from that byte on, as far as it fits. */
__noinline int put_packet(struct __sk_buff *packet, struct scratch *s, __u32 at)
{
	struct part *part = s ? part_next(s) : NULL;
	__u64 len = packet->len;

	if (!s || !part || at >= len)
		return -EINVAL;
	/* Linux 6.1 does not learn from a comparison that a length is not zero. */
	len = AT_MOST(len - at - 1, COPY_BYTES - 1) + 1;
	if (bpf_skb_load_bytes(packet, at, part + 1, len))
		return -EINVAL;
	part_end(s, part, PART_DATA, 0, len);
	return 0;
}

/* Sends the packet from byte `at` on to the collector. value is the record's. */
__noinline int packet_copy(struct __sk_buff *packet, int index, struct headers *headers, __u32 at,
			   __u64 value)
{
	struct connection *connection = connection_find(bpf_get_socket_cookie(packet));
	struct sock *sock = (void *)address_of(packet->sk);

	if (!connection || !headers)
		return 0;
	connection->inode = BPF_CORE_READ(sock, sk_socket, file, f_inode, i_ino);

	struct scratch *s = connection_record(connection, index, RECORD_OUTGOING);
	bool holds = connection->flags & CONNECTION_HOLDS;

	if (!s)
		return 0;
	/* Held bytes come again, so a record of them that finds no room is not a loss. */
	s->record.gate = holds ? BY_CGROUP : BY_NONE;
	s->record.value = value;
	PUT_STRUCT(s, PART_ADDRESS, headers->to);
	put_packet(packet, s, at);
	return record_finish(s, holds);
}

static __always_inline int datagram_verdict(struct __sk_buff *packet, int index,
					    struct connection *connection, struct headers *headers)
{
	struct shared_state *shared = shared_state_get();

	if (!shared)
		return PACKET_REFUSE;
	headers->to.protocol = connection->address.protocol;

	__u64 id = packet_release_id(shared->secret, connection->id, &headers->to);
	struct release *release = bpf_map_lookup_elem(&releases, &id);

	if (release)
		return release->refused ? PACKET_REFUSE : PACKET_PASS;
	packet_copy(packet, index, headers, 0, packet->len);
	return PACKET_LOSE;
}

static __always_inline bool bytes_are_released(struct connection *connection, __u64 end)
{
	if (end <= connection->released)
		return true;
	__u64 id = connection->id;
	struct release *release = bpf_map_lookup_elem(&releases, &id);

	if (release && release->until > connection->released) {
		connection->released = release->until;
		connection->copies = 0;
	}
	return end <= connection->released;
}

/* Whether a connection's first bytes could begin TLS, SOCKS or a request with a usual method. */
__noinline int start_may_have_name(struct __sk_buff *packet, __u32 at)
{
	static const char methods[][4] = { "con", "get", "hea", "pos", "put", "del", "opt", "pat" };
	__u8 start[3];

	if (bpf_skb_load_bytes(packet, at, start, sizeof(start)))
		return true;
	if (start[0] == SOCKS4 || start[0] == SOCKS5 || start[0] == TLS_HANDSHAKE)
		return true;
	for (int i = 0; i < 8; i++)
		if ((start[0] | 0x20) == methods[i][0] && (start[1] | 0x20) == methods[i][1] &&
		    (start[2] | 0x20) == methods[i][2])
			return true;
	return false;
}

/* Whether to copy these bytes. TCP tries held ones again at each write and each acknowledgment. */
static __always_inline bool copy_is_due(struct connection *connection, __u64 to, __u32 flags)
{
	__u64 now = bpf_ktime_get_ns();

	if (!(connection->flags & CONNECTION_HOLDS) && connection->copies >= COPIES_UNANSWERED_MAX)
		return false;
	if (to == connection->copied_to && flags == (connection->flags & PACKET_FLAGS) &&
	    now - connection->copied_at < COPY_AGAIN_NS)
		return false;
	connection->copies++;
	connection->copied_at = now;
	connection->copied_to = to;
	connection->flags = (connection->flags & ~PACKET_FLAGS) | flags;
	return true;
}

/* Returns whether a TCP packet with payload, or with unknown contents, may leave. */
__noinline int segment_may_leave(struct __sk_buff *packet, int index, struct headers *headers)
{
	struct connection *connection = connection_find(bpf_get_socket_cookie(packet));
	struct bpf_sock *sock = packet->sk;
	struct tcp_sock *tcp = sock ? bpf_skc_to_tcp_sock(sock) : NULL;

	if (!connection || !headers || !sock || !tcp)
		return false;
	bool holds = connection->flags & CONNECTION_HOLDS;

	if (!headers->has_transport || !(connection->flags & CONNECTION_STARTED)) {
		if (sock->state == BPF_TCP_SYN_SENT || bytes_are_released(connection, RELEASE_ALL))
			return true;
		if (copy_is_due(connection, 0, PACKET_OPAQUE))
			packet_copy(packet, index, headers, ~0U, 0);
		return !holds;
	}
	__u64 start = connection->sent + (__s32)(headers->seq - connection->next_sent);
	__u64 end = start + payload_len(packet, headers);

	if (!(connection->flags & CONNECTION_CLOSING))
		connection->written = start + (__u32)(tcp->write_seq - headers->seq);
	/* A program that writes and closes at once would otherwise wait for TCP's timer. */
	if (!start && connection->admission.is_lenient &&
	    !start_may_have_name(packet, headers->payload_at))
		connection->released = RELEASE_ALL;
	if (bytes_are_released(connection, end))
		return true;

	__u64 from = start > connection->released ? start : connection->released;
	__u64 to = end - from > COPY_BYTES ? from + COPY_BYTES : end;
	__u32 flags = connection->written > to ? PACKET_MORE : 0;

	if (headers->tcp_flags & TCP_URG)
		flags |= PACKET_URGENT;
	if (copy_is_due(connection, to, flags))
		packet_copy(packet, index, headers, headers->payload_at + (from - start), from);
	return !holds;
}

/* Counts by sequence numbers, so that a byte that is sent again counts once. */
#define STREAM_ADVANCE(total, next, headers, len)                              \
	do {                                                                   \
		__s32 ahead_ = (headers)->seq + (len) - (next);                \
                                                                               \
		if (ahead_ > 0 && ((len) || (headers)->tcp_flags & TCP_FIN)) { \
			(total) += ahead_;                                     \
			(next) += ahead_;                                      \
		}                                                              \
	} while (0)

__noinline int outgoing_verdict(struct __sk_buff *packet, int index)
{
	struct connection *connection = connection_find(bpf_get_socket_cookie(packet));
	struct headers headers = { 0 };

	if (!connection)
		return PACKET_PASS;
	if (!ONCE(connection->id) || headers_read(packet, &headers))
		return connection->flags & CONNECTION_HOLDS ? PACKET_REFUSE : PACKET_PASS;
	if (connection->flags & CONNECTION_BY_PACKET) {
		int verdict = datagram_verdict(packet, index, connection, &headers);

		if (verdict == PACKET_PASS)
			__sync_fetch_and_add(&connection->sent, payload_len(packet, &headers));
		return verdict;
	}
	if (connection->address.protocol != IPPROTO_TCP) {
		if (headers.to.port == connection->address.port)
			__sync_fetch_and_add(&connection->sent, payload_len(packet, &headers));
		return PACKET_PASS;
	}
	if (headers.to.protocol != IPPROTO_TCP)
		headers.has_transport = false;
	/* A SYN takes a number of its own, and with Fast Open it has payload too. */
	if (headers.has_transport && headers.tcp_flags & TCP_SYN) {
		headers.seq++;
		if (!(connection->flags & CONNECTION_STARTED))
			connection->next_sent = headers.seq;
		connection->flags |= CONNECTION_STARTED;
	}
	__u32 len = payload_len(packet, &headers);

	if ((len || !headers.has_transport) && connection->released != RELEASE_ALL &&
	    !segment_may_leave(packet, index, &headers))
		return PACKET_REFUSE;
	if (headers.has_transport && connection->flags & CONNECTION_STARTED)
		STREAM_ADVANCE(connection->sent, connection->next_sent, &headers, len);
	return PACKET_PASS;
}

static __always_inline void incoming_count(struct __sk_buff *packet, const struct headers *headers)
{
	struct connection *connection = connection_find(bpf_get_socket_cookie(packet));
	__u32 len = payload_len(packet, headers);

	if (!connection || !headers->has_transport)
		return;
	if (headers->to.protocol != IPPROTO_TCP) {
		__sync_fetch_and_add(&connection->received, len);
	} else if (headers->tcp_flags & TCP_SYN) {
		if (!connection->received)
			connection->next_received = headers->seq + 1;
	} else if (connection->next_received || connection->received) {
		STREAM_ADVANCE(connection->received, connection->next_received, headers, len);
	}
}

/*
 * A socket that was closed with held bytes keeps trying to send them, also after its sandbox has
 * ended and the other programs have gone. The collector then leaves this one on the cgroup, and the
 * kernel frees it with the cgroup. It acts only on the entries that the collector left behind.
 */
SEC("cgroup_skb/egress")
int keep_held(struct __sk_buff *packet)
{
	struct connection *connection = connection_find(bpf_get_socket_cookie(packet));

	return !connection || !connection->id || slot_by_id(connection->cgroup_id) != NO_SLOT;
}
