/*
 * The tracer's side of bpf-progs/packets.h: what the kernel tells of a sandbox's connections, and
 * how their bytes are released. It decides nothing.
 */
#pragma once

#include "bpf-progs/shared_connections.h"
#include "collector/tracer/tracer.h"

/* Valid during the callback. */
struct traced_connection {
	struct connection connection;
	int64_t time;
	const struct traced *connect; /* if it has just been made; else NULL */

	bool is_outgoing; /* it has tried to send what is not released, and the rest is set */
	struct address to; /* of the packet */
	const uint8_t *data; /* TCP's payload, or by packet the start of the whole IP packet */
	size_t len;
	uint64_t offset; /* of TCP's payload; by packet, the length of the whole */
};

/* The connection as it stands now. False if it has ended. */
bool tracer_connection_read(struct tracer *tracer, uint64_t cookie, uint64_t id,
			    struct connection *connection);
/* After a takeover: visits the connections that live on, and drops the releases of all others. */
void tracer_connections_recover(struct tracer *tracer,
				void (*visit)(void *context, const struct connection *connection),
				void *context);

/* A release stays until it is dropped. id is a connection's, or from tracer_packet_id(). */
int tracer_release_store(struct tracer *tracer, uint64_t id, const struct release *release);
bool tracer_release_read(struct tracer *tracer, uint64_t id, struct release *release);
void tracer_release_drop(struct tracer *tracer, uint64_t id);
uint64_t tracer_packet_id(const struct tracer *tracer, const struct connection *connection,
			  const struct address *to);

/*
 * Sees to it that bytes which a closed socket of this sandbox still holds never leave, even after
 * tracer_forget(). That does so too, but by then the cgroup may have been removed.
 */
void tracer_keep_held(struct tracer *tracer, uint64_t cgroup_id);

/* The process that made the connection, or NULL if it has ended. It lasts until the next drain. */
const struct process *tracer_connection_process(struct tracer *tracer,
						const struct connection *connection);
/* The name under which that process or its sandbox last looked the address up, or NULL. */
const char *tracer_name_of(struct tracer *tracer, const struct connection *connection,
			   const uint8_t ip[16]);
/* Whether any lookup of this name by the sandbox gave the connection's address. */
bool tracer_name_vouches(struct tracer *tracer, const struct connection *connection,
			 const char *name);
