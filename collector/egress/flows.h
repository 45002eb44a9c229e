/*
 * A flow is a sandbox's connection as the collector knows it: where it leads, how far its bytes
 * have been read, and how many of them have been recorded. What the next collector would need of
 * that is kept in the kernel, with the connection's release.
 */
#pragma once

#include "collector/egress/stream.h"
#include "collector/sandboxes/sandbox.h"
#include "collector/tracer/connections.h"
#include "common/linux/ip.h"

#define LOOKUP_UNKNOWN "?" /* as net.lookup: it matches no claim, and excuses none */

struct destination {
	char host[STREAM_NAME_SIZE]; /* empty if it has no name */
	uint8_t ip[IP_BYTES];
	uint16_t port;
	bool has_ip, has_port;
	bool behind_proxy;
	uint8_t named_by;
	uint8_t reserved[2];
};

/* Stored in the kernel's maps, so it can only grow at the end. */
struct flow_notes {
	struct stream stream;
	uint64_t read; /* the offset of the next message */
	uint64_t sent, received; /* as far as flow records have them */
	struct destination to; /* what its bytes count for */
	char ref[EVENT_ID_SIZE]; /* the connect record of that */
};

struct flow {
	struct connection connection; /* as last seen */
	struct flow_notes notes;
	uint64_t released;
	bool refused, stored;
	bool recovered; /* its notes are an earlier collector's, and the ring is being read again */
	bool sampled; /* and not stored since */
	bool missing; /* the last sample found that it had ended */
	struct buf bytes; /* from notes.read on, while their message is incomplete or undecided */
	uint32_t packet_flags; /* of the last of them */
	char *claim; /* the last name that was allowed and did not become notes.to */
	struct arena arena;
	const struct process *process; /* a copy, for when it has ended; may be NULL */
};

/* Where a socket that is decided by packet has tried to send. */
struct packet_target {
	struct connection connection;
	struct address to;
	struct buf packets; /* as blobs, until they are decided */
	bool decided;
};

struct flows {
	struct table by_id, waiting; /* of flows; the second owns nothing */
	struct table targets, waiting_targets; /* the same, of packet targets */
	size_t buffered; /* the bytes in all of those */
	struct table sent_to; /* by destination, the bytes since the last usage record */
	/* The last connect that a gate allowed on a socket whose packets are decided too. */
	struct {
		int64_t pid;
		uint8_t ip[IP_BYTES];
	} allowed;
};

struct flows *flows_of(struct sandbox *sandbox);
/* Finds or makes the flow of a connection, and brings it up to date. */
struct flow *flow_get(struct sandbox *sandbox, const struct connection *connection);
/* Writes its release and its notes to the kernel. */
void flow_store(struct sandbox *sandbox, struct flow *flow);
/* Records its last bytes, and frees it. */
void flow_end(struct sandbox *sandbox, struct flow *flow);
/* Records the bytes up to that offset for its present destination. */
void flow_record(struct sandbox *sandbox, struct flow *flow, uint64_t sent);
void packet_target_free(struct sandbox *sandbox, uint64_t id);

/* The text that an event from flow_describe() points into. */
struct flow_text {
	char ip[INET6_ADDRSTRLEN], via[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* The destination that the socket itself is connected to. */
struct destination flow_peer(const struct flow *flow);
/* Fills in process and net. */
void flow_describe(struct sandbox *sandbox, const struct flow *flow, const struct destination *to,
		   struct flow_text *text, struct event *event);

/* For each connect that a gate allows. */
void flows_note_allowed(struct sandbox *sandbox, const struct traced *call);
/* Records what each flow has carried since its last record. */
void flows_sample(struct sandbox *sandbox);
/* The bytes that those records count for closed sockets, and that the kernel has yet to send. */
int64_t flows_unsent(const struct sandbox *sandbox);
/* The destination that was sent the most since the last call, or NULL. The caller frees it. */
char *flows_take_busiest(struct sandbox *sandbox);
/* After tracer_forget(), which reads the releases that this drops. */
void flows_forget(struct sandbox *sandbox);
/* As the collector ends: the kernel keeps all that it has. */
void flows_free(struct sandbox *sandbox);
