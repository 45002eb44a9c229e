#include "collector/egress/egress.h"

#include <stdio.h>

#include "collector/egress/flows.h"
#include "collector/egress/lists.h"
#include "collector/gate/gate.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/outcome.h"

#define BUFFERED_MAX (16 << 20) /* of one sandbox; beyond it, a message counts as unreadable */
#define TARGETS_MAX 4096 /* of one sandbox; the oldest is decided again if it is used again */
#define RESENT_BYTES_MAX (16 << 10) /* for one target; further packets are lost */

void egress_init(struct egress *egress, struct sandboxes *all)
{
	*egress = (struct egress){ .all = all, .workers = socket_workers_new() };
}

void egress_free(struct egress *egress)
{
	TABLE_EACH(entry, &egress->all->by_id)
		flows_free(entry->value);
	table_free(&egress->waiting, NULL);
	socket_workers_free(egress->workers);
}

static bool flow_holds(const struct flow *flow)
{
	return flow->connection.flags & CONNECTION_HOLDS;
}

static void flow_act(struct egress *egress, const struct sandbox *sandbox, const struct flow *flow,
		     enum socket_action action)
{
	if (flow_holds(flow))
		socket_act(egress->workers, action, sandbox->cgroup, &flow->connection, NULL, NULL);
}

/* The destination that a step names. is_claim: it only says which site of the peer is wanted. */
static struct destination destination_of(struct sandbox *sandbox, const struct flow *flow,
					 const struct stream_step *step, bool is_claim)
{
	struct destination to = { 0 };

	if (!step->behind_proxy)
		to = flow_peer(flow);
	else if (is_claim)
		to = flow->notes.to;
	to.behind_proxy = step->behind_proxy;
	to.named_by = step->named_by;
	memcpy(to.host, step->host, sizeof(to.host));
	if (is_claim || !to.host[0])
		return to;
	to.port = step->port;
	to.has_port = true;
	to.has_ip = ip_parse(to.host, to.ip);
	/* A SOCKS client often looks the name up itself, and gives the proxy the address. */
	if (to.has_ip)
		snprintf(to.host, sizeof(to.host), "%s",
			 tracer_name_of(sandbox->all->tracer, &flow->connection, to.ip) ?: "");
	return to;
}

static bool peer_is_hop(struct sandbox *sandbox, const struct flow *flow)
{
	const struct destination peer = flow_peer(flow);
	struct event connect = { .kind = KIND_CONNECT };
	struct flow_text text;

	flow_describe(sandbox, flow, &peer, &text, &connect);
	return lists_have_hop(sandbox, &connect);
}

static bool peer_passes_by_address(const struct sandbox *sandbox, const struct flow *flow)
{
	const struct address *peer = &flow->connection.address;
	char ip[INET6_ADDRSTRLEN];

	return lists_permit(sandbox, &(struct event){ .kind = KIND_CONNECT,
						      .net = { .ip = ip_format(peer->ip, ip),
							       .port = OPT(peer->port) } });
}

/* Whether a claim says anything that the record does not have yet, or that a list could mind. */
static bool claim_is_news(const struct sandbox *sandbox, const struct flow *flow,
			  const struct stream_step *step)
{
	const struct destination *known = &flow->notes.to;
	bool is_local = !step->behind_proxy && ip_is_loopback(flow->connection.address.ip) &&
			peer_passes_by_address(sandbox, flow);
	uint8_t ip[IP_BYTES];

	if (!step->host[0])
		return !is_local && flow_holds(flow) && lists_have_egress(sandbox);
	if (ip_parse(step->host, ip) || (is_local && streq(step->host, "localhost")))
		return false;
	return !streq(step->host, flow->claim) &&
	       !(known->named_by > NAMED_BY_DNS && streq(step->host, known->host));
}

static enum verdict step_decide(struct sandbox *sandbox, struct flow *flow,
				const struct stream_step *step)
{
	bool is_claim = !step->behind_proxy || (step->port < 0 && step->host[0]);
	const struct destination to = destination_of(sandbox, flow, step, is_claim);
	struct traced call = { .tid = flow->connection.tid, .event.kind = KIND_CONNECT };
	struct flow_notes *notes = &flow->notes;
	enum verdict verdict = VERDICT_ALLOW;
	struct flow_text text;

	if (is_claim ? !claim_is_news(sandbox, flow, step) : !memcmp(&to, &notes->to, sizeof(to)))
		return VERDICT_ALLOW;
	flow_describe(sandbox, flow, &to, &text, &call.event);
	if (flow_holds(flow)) {
		call.event.gate = GATE_CGROUP;
		call.event.thread = call.tid;
		verdict = gate_decide_bytes(sandbox, &call, NULL);
	} else {
		call.event.result = errno_name(0);
		outcome_record(sandbox, &call.event, call.id);
	}
	if (verdict != VERDICT_ALLOW)
		return verdict;
	/* Bytes count for a claimed name only if that name really leads to this address. */
	if (is_claim && (to.behind_proxy ||
			 !tracer_name_vouches(sandbox->all->tracer, &flow->connection, to.host))) {
		free(flow->claim);
		flow->claim = xstrdup(to.host);
		return VERDICT_ALLOW;
	}
	/* What came before the first name, such as a proxy's greeting, counts for that name. */
	if (notes->to.named_by > NAMED_BY_DNS)
		flow_record(sandbox, flow, notes->read);
	notes->to = to;
	memcpy(notes->ref, call.id, sizeof(notes->ref));
	free(MOVE(flow->claim));
	return VERDICT_ALLOW;
}

static void step_read(struct sandbox *sandbox, const struct flow *flow, struct stream_step *step)
{
	const struct address *peer = &flow->connection.address;
	struct stream stream = flow->notes.stream;
	struct stream_input input = { .data = (const uint8_t *)flow->bytes.data,
				      .len = flow->bytes.len,
				      .received = flow->connection.received };

	if (!flow->notes.read)
		stream.to_proxy = peer_is_hop(sandbox, flow);
	/* An address that passes only under its name may have other sites. Loopback may be a proxy.
	 */
	input.follows_host = lists_have_egress(sandbox) &&
			     (ip_is_loopback(peer->ip) || !peer_passes_by_address(sandbox, flow));
	if (flow->packet_flags & PACKET_OPAQUE)
		stream_skip_unknown(&stream, step);
	else
		stream_read(&stream, &input, step);
}

static void bytes_drop(struct flows *flows, struct flow *flow, uint64_t len)
{
	len = MIN(len, flow->bytes.len);
	flows->buffered -= len;
	if (len == flow->bytes.len)
		buf_free(&flow->bytes);
	else
		buf_drop(&flow->bytes, len);
}

/*
 * The start of a message may go ahead if nothing else would bring the rest: when the bytes may be
 * another protocol's, or TCP will not show the next packet before this one has left. The packet
 * that completes it is still held, so the peer cannot act on it.
 */
static bool start_may_leave(const struct sandbox *sandbox, const struct flow *flow,
			    const struct stream_step *step)
{
	if (!flow_holds(flow) || !step->certain || flow->packet_flags & PACKET_MORE)
		return true;
	/* To some servers the end of the stream completes a request. */
	return flow->connection.flags & CONNECTION_CLOSING && !lists_have_egress(sandbox);
}

/* Reads and decides the flow's messages, as far as there are bytes. */
static void flow_advance(struct egress *egress, struct sandbox *sandbox, struct flow *flow)
{
	struct flows *flows = sandbox->flows;
	struct flow_notes *notes = &flow->notes;
	enum verdict verdict = VERDICT_ALLOW;
	uint64_t before = flow->released;
	struct stream_step step;

	do {
		step_read(sandbox, flow, &step);
		if (step.named_by)
			verdict = step_decide(sandbox, flow, &step);
		if (verdict != VERDICT_ALLOW)
			break;
		if (!step.length) {
			if (start_may_leave(sandbox, flow, &step))
				flow->released = MAX(flow->released, notes->read + flow->bytes.len);
			break;
		}
		notes->stream = step.next;
		notes->read = step.length == STREAM_REST ? RELEASE_ALL : notes->read + step.length;
		flow->released = MAX(flow->released, notes->read);
		bytes_drop(flows, flow, step.length);
	} while (flow->bytes.len);

	if (verdict == VERDICT_HOLD) {
		table_put(&flows->waiting, KEY(flow->connection.id), flow);
		table_put(&egress->waiting, KEY(sandbox->cgroup_id), egress);
	} else {
		table_remove(&flows->waiting, KEY(flow->connection.id));
	}
	flow->refused = verdict == VERDICT_DENY;
	if (flow->refused)
		bytes_drop(flows, flow, STREAM_REST);
	if (flow->refused || flow->released != before) {
		flow_store(sandbox, flow);
		flow_act(egress, sandbox, flow, flow->refused ? SOCKET_ABORT : SOCKET_PUSH);
	}
}

/* The last collector released these bytes, but died before their record was in the journal. */
static void destination_record_again(struct sandbox *sandbox, struct flow *flow)
{
	struct event record = { .kind = KIND_CONNECT, .result = errno_name(0) };
	struct flow_text text;

	flow->recovered = false;
	if (flow->notes.to.named_by <= NAMED_BY_DNS)
		return;
	flow_describe(sandbox, flow, &flow->notes.to, &text, &record);
	outcome_record(sandbox, &record, flow->notes.ref);
}

static void bytes_take(struct egress *egress, struct sandbox *sandbox, struct flow *flow,
		       const struct traced_connection *traced)
{
	struct flows *flows = sandbox->flows;
	uint64_t have = flow->notes.read + flow->bytes.len, end = traced->offset + traced->len;
	uint32_t flags = traced->connection.flags & PACKET_FLAGS;

	if (flow->refused) {
		flow_act(egress, sandbox, flow, SOCKET_ABORT);
		return;
	}
	/* The copy was made before the last release, or that could not be stored. */
	if (flow->released == RELEASE_ALL || (end <= flow->released && !(flags & PACKET_OPAQUE))) {
		if (flow->recovered)
			destination_record_again(sandbox, flow);
		flow_store(sandbox, flow);
		return;
	}
	flow->packet_flags = flags;
	if (traced->offset > have || flags & PACKET_URGENT || flows->buffered > BUFFERED_MAX) {
		flow->notes.stream.phase = STREAM_LOST;
		/* Bytes that are only copied can outrun the collector, which is no fault of theirs.
		 */
		if (!flow_holds(flow)) {
			flow->released = flow->notes.read = RELEASE_ALL;
			bytes_drop(flows, flow, STREAM_REST);
			flow_store(sandbox, flow);
			return;
		}
	} else if (end > have) {
		buf_add(&flow->bytes, traced->data + (have - traced->offset), end - have);
		flows->buffered += end - have;
	}
	flow_advance(egress, sandbox, flow);
}

/* Whether a gate has just allowed this, at the connect of a socket whose packets are held too. */
static bool target_was_allowed(struct flows *flows, const struct packet_target *target)
{
	bool was_allowed = flows->allowed.pid == target->connection.pid &&
			   target->to.protocol != IPPROTO_UDP &&
			   !memcmp(flows->allowed.ip, target->to.ip, IP_BYTES);

	if (was_allowed)
		flows->allowed.pid = 0;
	return was_allowed;
}

static void target_decide(struct egress *egress, struct sandbox *sandbox,
			  struct packet_target *target)
{
	struct tracer *tracer = sandbox->all->tracer;
	struct flows *flows = sandbox->flows;
	uint64_t id = tracer_packet_id(tracer, &target->connection, &target->to);
	struct flow *flow = table_get(&flows->by_id, KEY(target->connection.id));
	struct flow ended = { .connection = target->connection };
	struct traced call = { .tid = target->connection.tid,
			       .event = { .kind = KIND_CONNECT,
					  .gate = GATE_CGROUP,
					  .thread = target->connection.tid } };
	const char *name = tracer_name_of(tracer, &target->connection, target->to.ip);
	struct destination to = { .port = target->to.port, .has_ip = true, .has_port = true };
	enum verdict verdict = VERDICT_ALLOW;
	struct connection now;
	struct flow_text text;

	memcpy(to.ip, target->to.ip, IP_BYTES);
	snprintf(to.host, sizeof(to.host), "%s", name ?: "");
	to.named_by = name ? NAMED_BY_DNS : NAMED_BY_NONE;
	flow_describe(sandbox, flow ?: &ended, &to, &text, &call.event);
	call.event.net.protocol = ip_protocol_name(target->to.protocol);
	/* Its port could not be read, and to the rules UDP's port 0 is harmless. */
	if (!to.port && streq(call.event.net.protocol, "udp"))
		call.event.net.protocol = ip_protocol_name(IPPROTO_RAW);

	bool is_open = tracer_connection_read(tracer, target->connection.cookie,
					      target->connection.id, &now);

	if (!target_was_allowed(flows, target))
		verdict = gate_decide_bytes(sandbox, &call,
					    is_open ? NULL : errno_name(ECONNABORTED));
	if (verdict == VERDICT_HOLD) {
		table_put(&flows->waiting_targets, KEY(id), target);
		table_put(&egress->waiting, KEY(sandbox->cgroup_id), egress);
		return;
	}
	table_remove(&flows->waiting_targets, KEY(id));
	target->decided = true;
	tracer_release_store(tracer, id, &(struct release){ .refused = verdict == VERDICT_DENY });
	flows->buffered -= target->packets.len;
	if (verdict == VERDICT_ALLOW && flow) {
		flow->notes.to = to;
		memcpy(flow->notes.ref, call.id, sizeof(call.id));
		socket_act(egress->workers, SOCKET_RESEND, sandbox->cgroup, &target->connection,
			   &target->to, &target->packets);
	}
	buf_free(&target->packets);
}

static void packet_take(struct egress *egress, struct sandbox *sandbox,
			const struct traced_connection *traced)
{
	struct tracer *tracer = sandbox->all->tracer;
	struct flows *flows = sandbox->flows;
	uint64_t id = tracer_packet_id(tracer, &traced->connection, &traced->to);
	struct packet_target *target = table_get(&flows->targets, KEY(id));
	struct release release;

	if (!target) {
		if (flows->targets.count == TARGETS_MAX) {
			const struct packet_target *oldest = flows->targets.oldest->value;

			packet_target_free(sandbox, tracer_packet_id(tracer, &oldest->connection,
								     &oldest->to));
		}
		target = xalloc(sizeof(*target));
		target->connection = traced->connection;
		target->to = traced->to;
		table_put(&flows->targets, KEY(id), target);
	}

	size_t before = target->packets.len;

	/* SCTP sends its own packets again. */
	if (traced->len == traced->offset && traced->to.protocol != IPPROTO_SCTP &&
	    before + traced->len <= RESENT_BYTES_MAX && flows->buffered <= BUFFERED_MAX)
		buf_add_blob(&target->packets, traced->data, traced->len);
	if (target->decided && tracer_release_read(tracer, id, &release)) {
		/* It was dropped while an earlier packet was being decided. */
		if (!release.refused)
			socket_act(egress->workers, SOCKET_RESEND, sandbox->cgroup,
				   &target->connection, &target->to, &target->packets);
		buf_free(&target->packets);
		return;
	}
	flows->buffered += target->packets.len - before;
	target_decide(egress, sandbox, target);
}

void egress_take(struct egress *egress, struct sandbox *sandbox,
		 const struct traced_connection *traced)
{
	const struct connection *connection = &traced->connection;
	struct flow *flow = flow_get(sandbox, connection);

	if (traced->connect && !flow->notes.ref[0])
		memcpy(flow->notes.ref, traced->connect->id, sizeof(flow->notes.ref));
	if (connection->flags & CONNECTION_CLOSED) {
		flow_end(sandbox, flow);
	} else if (traced->is_outgoing && connection->flags & CONNECTION_BY_PACKET) {
		packet_take(egress, sandbox, traced);
	} else if (traced->is_outgoing) {
		bytes_take(egress, sandbox, flow, traced);
	} else if (connection->flags & CONNECTION_CLOSING && flow_holds(flow)) {
		if (flow->bytes.len)
			flow_advance(egress, sandbox, flow);
		if (connection->written > flow->released)
			tracer_keep_held(sandbox->all->tracer, sandbox->cgroup_id);
	}
}

void egress_poll(struct egress *egress)
{
	TABLE_EACH(waiting, &egress->waiting) {
		uint64_t cgroup_id;

		memcpy(&cgroup_id, waiting->key, sizeof(cgroup_id));

		struct sandbox *sandbox = sandbox_by_cgroup(egress->all, cgroup_id);
		struct flows *flows = sandbox ? sandbox->flows : NULL;

		if (flows && !sandbox_is_stopped(sandbox)) {
			TABLE_EACH(entry, &flows->waiting)
				flow_advance(egress, sandbox, entry->value);
			TABLE_EACH(entry, &flows->waiting_targets)
				target_decide(egress, sandbox, entry->value);
		}
		if (!flows || (!flows->waiting.count && !flows->waiting_targets.count))
			table_remove(&egress->waiting, KEY(cgroup_id));
	}
}

static void connection_resume(void *context, const struct connection *connection)
{
	struct egress *egress = context;
	struct sandbox *sandbox = sandbox_by_cgroup(egress->all, connection->cgroup_id);

	if (!sandbox)
		return;

	struct flow *flow = flow_get(sandbox, connection);

	flow->recovered = false;
	/* TCP's own tries are up to two minutes apart by now. */
	if (!(connection->flags & CONNECTION_BY_PACKET) && connection->written > connection->sent)
		flow_act(egress, sandbox, flow, flow->refused ? SOCKET_ABORT : SOCKET_PUSH);
}

void egress_resume(struct egress *egress)
{
	tracer_connections_recover(egress->all->tracer, connection_resume, egress);
}
