/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The part of shared.h that is about connections, under the same rules. Each map has one writer:
 * the kernel keeps a struct connection for each outgoing socket, by the socket's cookie, and the
 * collector a struct release, by the connection's id. Offsets count bytes of TCP payload from zero.
 */
#pragma once

#include <linux/types.h>

#define CONNECTIONS_MAX (64 << 10)
#define CONNECTIONS_OF_SANDBOX_MAX (16 << 10)
#define COPY_BYTES 4096 /* of a packet, in one record */
#define RELEASE_ALL (~0ULL)
#define RELEASE_NOTES_BYTES 368
#define ADMITTED_NAME_BYTES 256
#define RECORD_ID_BYTES 40

/* The name of a Unix socket is a PATH, or DATA if it is abstract. */
struct address {
	__u8 ip[16]; /* IPv4 is mapped; a vsock address has its port, then its context id */
	__u16 port;
	__u16 family;
	__u16 protocol;
	__u16 sending; /* in an ask: it is for a datagram, and not a connect */
};

/* How the collector allowed a connect. The connect hook copies it into the connection. */
struct admission {
	char ref[RECORD_ID_BYTES]; /* the connect's record */
	char name[ADMITTED_NAME_BYTES]; /* the DNS name under which it was decided, or empty */
	__u8 known; /* the collector has filled this in */
	__u8 is_probe;
	__u8 is_lenient; /* first bytes that look like no protocol with a name need not wait */
	__u8 reserved[5];
};

struct admission_key {
	__u64 address; /* digest_address() */
	__u32 tid;
	__u32 reserved;
};

enum connection_flag {
	CONNECTION_HOLDS =
		1 << 0, /* bytes wait for their release; otherwise they are only copied */
	CONNECTION_BY_PACKET = 1 << 1, /* no stream: each destination of a packet is decided */
	CONNECTION_STARTED = 1 << 2, /* its SYN was seen, so offsets are known */
	CONNECTION_CLOSING = 1 << 3, /* the sandbox will write no more */
	CONNECTION_CLOSED = 1 << 4,
	/* These are about the packet that was copied last. */
	PACKET_MORE = 1 << 5, /* more is written than the copy has */
	PACKET_OPAQUE = 1 << 6, /* no TCP header follows its IP header, as under IPsec */
	PACKET_URGENT = 1 << 7, /* the peer may take a byte out of the stream */
	PACKET_FLAGS = PACKET_MORE | PACKET_OPAQUE | PACKET_URGENT,
};

struct connection {
	__u64 id; /* a socket that connects again gets another; zero while it is being filled */
	__u64 cookie, inode; /* of the socket; the inode is zero once it has been closed */
	__u64 cgroup_id;
	__u64 start; /* with pid, tid and uid: who made it */
	__u32 pid, tid, uid;
	__s32 fd; /* that it had then */
	struct address address;
	__u64 sent, received;
	__u64 written; /* by the sandbox, which may be more than was sent */
	__u64 released; /* the release's until, as last read */
	__u64 copied_at, copied_to; /* the time and the end of the last copy */
	__u32 next_sent, next_received; /* the sequence numbers at the offsets sent and received */
	__u32 flags;
	__u32 copies; /* since the last release */
	struct admission admission;
};

struct release {
	__u64 until; /* bytes before this offset may leave, and are not copied */
	__u32 refused;
	__u32 reserved;
	__u64 notes[RELEASE_NOTES_BYTES / 8]; /* what the next collector needs in order to go on */
};

_Static_assert(sizeof(struct admission) == 304, "layout");
_Static_assert(sizeof(struct admission_key) == 16, "layout");
_Static_assert(sizeof(struct connection) == 448, "layout");
_Static_assert(sizeof(struct release) == 384, "layout");
