/*
 * Reads destinations out of the bytes that a sandbox sends on a TCP connection: the target of an
 * HTTP or SOCKS proxy request, the server name in a TLS hello, and the Host header.
 *
 * The sandbox wrote these bytes, and the peer will read them with a parser of its own. So whatever
 * two parsers could read differently is given as an unreadable name, and never as one of the
 * readings. There is no I/O here, and no state but the few bytes of struct stream.
 */
#pragma once

#include "common/record/event.h"

#define STREAM_MESSAGE_MAX                                                    \
	(32 << 10) /* a request's head or a hello; a longer one is unreadable \
		    */
#define STREAM_NAME_SIZE 256
#define STREAM_REST UINT64_MAX /* a length: all that follows */

/* What comes next. The values outlive a collector in the kernel's maps: append only. */
enum stream_phase {
	STREAM_FIRST, /* the first bytes of a connection or of a tunnel, in any protocol */
	STREAM_REQUEST, /* another HTTP request */
	STREAM_CHUNK, /* the size of a chunk of a request's body */
	STREAM_CHUNK_END,
	STREAM_TRAILER,
	STREAM_SOCKS, /* a SOCKS5 password or request */
	STREAM_LOST, /* bytes whose place in the protocol is not known */
};

/* Starts out zeroed. */
struct stream {
	uint8_t phase;
	bool to_proxy; /* the peer is a proxy, so bytes that name no destination are unreadable */
	bool in_tunnel; /* the proxy was asked for a tunnel, which it may have refused */
	bool hasty; /* a SOCKS client did not wait for a reply */
	uint8_t replies_due; /* bytes that a SOCKS server has sent before the next message */
	uint8_t reserved[3];
};

struct stream_input {
	const uint8_t *data; /* from the start of the next message */
	size_t len;
	uint64_t received; /* bytes that the peer has sent so far */
	bool follows_host; /* the Host of every request matters, and not only that of the first */
};

struct stream_step {
	/* The bytes that it accounts for, which may be more than there are. Zero asks for more. */
	uint64_t length;
	bool certain; /* with no length: it is a request for sure, so more bytes are on their way */
	struct stream next;

	/* The destination, if named_by is set. It may come before the message is whole. */
	enum named_by named_by;
	bool behind_proxy;
	char host[STREAM_NAME_SIZE]; /* a name in lower case, or an address; empty if unreadable */
	int port; /* -1 for that of the connection or the tunnel */
};

/* Reads one message. Given more of the same bytes, it reads that message again from its start. */
void stream_read(const struct stream *stream, const struct stream_input *input,
		 struct stream_step *step);
/* The step for bytes that cannot be had, as when a packet is encrypted: an unknown protocol. */
void stream_skip_unknown(const struct stream *stream, struct stream_step *step);
