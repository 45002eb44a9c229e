#include "collector/egress/flows.h"

#include <stdio.h>

#include "collector/sandboxes/outcome.h"

#define KEPT_ARGV_MAX 2048 /* a process with more has its arguments left out once it has ended */
#define SENT_TO_MAX 1024

_Static_assert(sizeof(struct flow_notes) <= RELEASE_NOTES_BYTES, "a release holds the notes");

struct flows *flows_of(struct sandbox *sandbox)
{
	if (!sandbox->flows)
		sandbox->flows = xalloc(sizeof(*sandbox->flows));
	return sandbox->flows;
}

static void process_keep(struct sandbox *sandbox, struct flow *flow)
{
	const struct process *live =
		tracer_connection_process(sandbox->all->tracer, &flow->connection);

	if (!live)
		return;
	struct process kept = *live;

	if (kept.argv.len + kept.parent.argv.len > KEPT_ARGV_MAX) {
		kept.stamp = 0;
		kept.argv = kept.parent.argv = (struct strlist){ 0 };
		kept.command = NULL;
	}
	flow->process = event_copy(&flow->arena, &(struct event){ .process = &kept })->process;
}

struct destination flow_peer(const struct flow *flow)
{
	const struct connection *connection = &flow->connection;
	struct destination peer = { .port = connection->address.port,
				    .has_ip = true,
				    .has_port = true };

	memcpy(peer.ip, connection->address.ip, IP_BYTES);
	memcpy(peer.host, connection->admission.name, sizeof(peer.host) - 1);
	if (peer.host[0])
		peer.named_by = NAMED_BY_DNS;
	return peer;
}

/* Without a gate nothing was admitted, and the name is the one that the connect's record has. */
static void admission_complete(struct sandbox *sandbox, struct connection *connection)
{
	struct admission *admission = &connection->admission;

	if (connection->flags & CONNECTION_HOLDS)
		return;

	const char *name = tracer_name_of(sandbox->all->tracer, connection, connection->address.ip);

	if (!admission->known && name)
		snprintf(admission->name, sizeof(admission->name), "%s", name);
	admission->known = true;
}

struct flow *flow_get(struct sandbox *sandbox, const struct connection *connection)
{
	struct flows *flows = flows_of(sandbox);
	struct flow *flow = table_get(&flows->by_id, KEY(connection->id));
	struct release release;

	if (flow) {
		struct admission admission = flow->connection.admission;

		/* The kernel fills the inode in only as it copies a packet. */
		uint64_t inode = connection->inode ?: flow->connection.inode;

		flow->connection = *connection;
		flow->connection.admission = admission;
		flow->connection.inode = inode;
		flow->released = MAX(flow->released, connection->released);
		return flow;
	}
	flow = xalloc(sizeof(*flow));
	table_put(&flows->by_id, KEY(connection->id), flow);
	flow->connection = *connection;
	admission_complete(sandbox, &flow->connection);
	process_keep(sandbox, flow);
	if (sandbox->inherited &&
	    tracer_release_read(sandbox->all->tracer, connection->id, &release)) {
		memcpy(&flow->notes, release.notes, sizeof(flow->notes));
		flow->released = release.until;
		flow->refused = release.refused;
		flow->stored = flow->recovered = true;
	} else {
		flow->released = connection->released;
		flow->notes.to = flow_peer(flow);
		memcpy(flow->notes.ref, connection->admission.ref, sizeof(flow->notes.ref) - 1);
	}
	return flow;
}

void flow_store(struct sandbox *sandbox, struct flow *flow)
{
	struct release release = { .until = flow->released, .refused = flow->refused };

	memcpy(release.notes, &flow->notes, sizeof(flow->notes));

	int code = tracer_release_store(sandbox->all->tracer, flow->connection.id, &release);

	if (code)
		log_line("cannot release a connection of %s, which stays held: %s",
			 sandbox->info->name, strerror(-code));
	flow->stored |= !code;
}

void flow_describe(struct sandbox *sandbox, const struct flow *flow, const struct destination *to,
		   struct flow_text *text, struct event *event)
{
	const struct connection *connection = &flow->connection;
	const struct admission *admission = &connection->admission;

	event->process =
		tracer_connection_process(sandbox->all->tracer, connection) ?: flow->process;
	event->net.protocol = connection->address.protocol == IPPROTO_TCP ? "tcp" : "udp";
	event->net.host = to->host[0] ? to->host : NULL;
	event->net.port = (struct opt){ to->has_port, to->port };
	event->net.named_by = to->named_by;
	if (to->behind_proxy) {
		const char *hop = ip_format(connection->address.ip, text->ip);

		snprintf(text->via, sizeof(text->via), strchr(hop, ':') ? "[%s]:%u" : "%s:%u", hop,
			 connection->address.port);
		event->net.via = text->via;
	}
	if (to->has_ip)
		event->net.ip = ip_format(to->ip, text->ip);
	if (to->named_by <= NAMED_BY_DNS)
		return;
	if (!admission->known)
		event->net.lookup = LOOKUP_UNKNOWN;
	else if (admission->name[0])
		event->net.lookup = admission->name;
}

static void sent_to_add(struct flows *flows, const struct event *record)
{
	AUTO(buf_free) struct buf name = { 0 };

	event_subject(&name, record);

	int64_t *bytes = table_get(&flows->sent_to, name.data, name.len);

	/* Many small ones must not hide a large one that comes after them. */
	if (!bytes && flows->sent_to.count >= SENT_TO_MAX &&
	    record->usage.sent_bytes.value < 1 << 20)
		return;
	if (!bytes) {
		bytes = xalloc(sizeof(*bytes));
		table_put(&flows->sent_to, name.data, name.len, bytes);
	}
	*bytes += record->usage.sent_bytes.value;
}

char *flows_take_busiest(struct sandbox *sandbox)
{
	const char *busiest = NULL;
	int64_t most = 0;

	if (!sandbox->flows)
		return NULL;
	TABLE_EACH(entry, &sandbox->flows->sent_to) {
		if (*(int64_t *)entry->value > most) {
			most = *(int64_t *)entry->value;
			busiest = entry->key;
		}
	}
	char *name = xstrdup(busiest);

	table_free(&sandbox->flows->sent_to, free);
	sandbox->flows->sent_to = (struct table){ 0 };
	return name;
}

void flow_record(struct sandbox *sandbox, struct flow *flow, uint64_t sent)
{
	unsigned int protocol = flow->connection.address.protocol;
	struct flow_notes *notes = &flow->notes;
	uint64_t received = MAX(flow->connection.received, notes->received);
	struct event record = { .kind = KIND_FLOW, .ref = notes->ref[0] ? notes->ref : NULL };
	struct flow_text text;

	/* A record from the ring can be older than the last sample. */
	sent = MAX(sent, notes->sent);
	if ((sent == notes->sent && received == notes->received) ||
	    (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP))
		return;
	record.usage.sent_bytes = OPT((int64_t)(sent - notes->sent));
	record.usage.received_bytes = OPT((int64_t)(received - notes->received));
	notes->sent = sent;
	notes->received = received;
	flow_describe(sandbox, flow, &notes->to, &text, &record);
	sent_to_add(sandbox->flows, &record);
	outcome_record(sandbox, &record, NULL);
}

static void flow_free(void *value)
{
	struct flow *flow = value;

	buf_free(&flow->bytes);
	arena_free(&flow->arena);
	free(flow->claim);
	free(flow);
}

void flow_end(struct sandbox *sandbox, struct flow *flow)
{
	struct flows *flows = sandbox->flows;

	flow_record(sandbox, flow, flow->connection.sent);
	if (flow->stored)
		tracer_release_drop(sandbox->all->tracer, flow->connection.id);
	flows->buffered -= flow->bytes.len;
	table_remove(&flows->waiting, KEY(flow->connection.id));
	flow_free(table_remove(&flows->by_id, KEY(flow->connection.id)));
}

static void target_free(void *value)
{
	struct packet_target *target = value;

	buf_free(&target->packets);
	free(target);
}

void packet_target_free(struct sandbox *sandbox, uint64_t id)
{
	struct flows *flows = sandbox->flows;
	struct packet_target *target = table_remove(&flows->targets, KEY(id));

	tracer_release_drop(sandbox->all->tracer, id);
	table_remove(&flows->waiting_targets, KEY(id));
	flows->buffered -= target->packets.len;
	target_free(target);
}

void flows_note_allowed(struct sandbox *sandbox, const struct traced *call)
{
	const struct event *event = &call->event;

	if (event->kind != KIND_CONNECT || !event->net.ip || !event->process ||
	    streq(event->net.protocol, "tcp") || streq(event->net.protocol, "udp"))
		return;
	flows_of(sandbox)->allowed.pid = event->process->pid;
	ip_parse(event->net.ip, sandbox->flows->allowed.ip);
}

void flows_sample(struct sandbox *sandbox)
{
	if (!sandbox->flows)
		return;
	TABLE_EACH(entry, &sandbox->flows->by_id) {
		struct flow *flow = entry->value;
		struct connection now = flow->connection;
		bool is_live =
			tracer_connection_read(sandbox->all->tracer, now.cookie, now.id, &now);
		uint64_t before = flow->notes.sent + flow->notes.received, sent = now.sent;

		/* The record of its end is in the ring, unless it has not come by the next sample.
		 */
		if (!is_live && flow->missing) {
			flow_end(sandbox, flow);
			continue;
		}
		flow->missing = !is_live;
		flow_get(sandbox, &now);
		/* The kernel sends what a closed socket has left, also after the sandbox's end. */
		if (now.flags & CONNECTION_CLOSING)
			sent = MAX(sent, MIN(now.written, flow->released));
		flow_record(sandbox, flow, sent);
		flow->sampled = flow->notes.sent + flow->notes.received != before;
	}
	TABLE_EACH(entry, &sandbox->flows->by_id) {
		struct flow *flow = entry->value;

		if (!flow->sampled)
			continue;
		/* The next collector must not take bytes for recorded that never reached the
		 * journal. */
		recorder_flush(sandbox->all->recorder);
		flow_store(sandbox, flow);
	}
}

int64_t flows_unsent(const struct sandbox *sandbox)
{
	int64_t unsent = 0;

	if (!sandbox->flows)
		return 0;
	TABLE_EACH(entry, &sandbox->flows->by_id) {
		const struct flow *flow = entry->value;
		struct connection now = flow->connection;

		if (tracer_connection_read(sandbox->all->tracer, now.cookie, now.id, &now))
			unsent += MAX((int64_t)(flow->notes.sent - now.sent), 0);
	}
	return unsent;
}

void flows_forget(struct sandbox *sandbox)
{
	struct tracer *tracer = sandbox->all->tracer;

	if (!sandbox->flows)
		return;
	TABLE_EACH(entry, &sandbox->flows->by_id)
		tracer_release_drop(tracer, ((struct flow *)entry->value)->connection.id);
	TABLE_EACH(entry, &sandbox->flows->targets) {
		const struct packet_target *target = entry->value;

		tracer_release_drop(tracer,
				    tracer_packet_id(tracer, &target->connection, &target->to));
	}
	flows_free(sandbox);
}

void flows_free(struct sandbox *sandbox)
{
	AUTO(free) struct flows *flows = MOVE(sandbox->flows);

	if (!flows)
		return;
	table_free(&flows->by_id, flow_free);
	table_free(&flows->waiting, NULL);
	table_free(&flows->targets, target_free);
	table_free(&flows->waiting_targets, NULL);
	table_free(&flows->sent_to, free);
}
