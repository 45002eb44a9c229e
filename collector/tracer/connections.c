#include "collector/tracer/connections.h"

#include "collector/tracer/state.h"
#include "common/linux/cgroup.h"

_Static_assert(RECORD_ID_BYTES == EVENT_ID_SIZE, "an admission holds a record's id");

void connection_deliver(struct tracer *tracer, const struct parsed *record,
			const struct traced *connect, const struct tracer_sink *sink)
{
	const struct part_view *parts = record->parts;
	struct traced_connection traced = {
		.time = tracer->boot_time + (int64_t)record->head->time,
		.connect = connect,
		.is_outgoing = record->head->type == RECORD_OUTGOING && parts[PART_ADDRESS].data,
	};

	if (!parts[PART_CONNECTION].data)
		return;
	memcpy(&traced.connection, parts[PART_CONNECTION].data, sizeof(traced.connection));
	if (traced.is_outgoing) {
		memcpy(&traced.to, parts[PART_ADDRESS].data, sizeof(traced.to));
		traced.data = (const uint8_t *)parts[PART_DATA].data;
		traced.len = parts[PART_DATA].len;
		traced.offset = record->head->value;
	}
	if (traced.connection.id)
		sink->connection(sink->context, &traced);
}

int admission_store(struct tracer *tracer, const struct traced *traced)
{
	const struct event *event = &traced->event;
	struct address address = { .port = event->net.port.value };
	struct admission admission = { .known = true,
				       .is_probe = event->net.probe == FLAG_TRUE,
				       .is_lenient = traced->is_lenient };

	if (!event->net.ip || !ip_parse(event->net.ip, address.ip))
		return 0;
	struct admission_key key = { .address = digest_address(tracer->shared->secret, &address),
				     .tid = traced->tid };

	memcpy(admission.ref, traced->id, sizeof(admission.ref));
	if (event->net.host && strlen(event->net.host) < sizeof(admission.name))
		strncpy(admission.name, event->net.host, sizeof(admission.name) - 1);
	else if (event->net.host)
		admission.known = false;
	/* A call without a record repeats one that has it, whose name is the one that was decided.
	 */
	return bpf_map_update_elem(tracer->maps.admissions, &key, &admission,
				   traced->id[0] ? BPF_ANY : BPF_NOEXIST);
}

bool tracer_connection_read(struct tracer *tracer, uint64_t cookie, uint64_t id,
			    struct connection *connection)
{
	struct connection found;

	if (bpf_map_lookup_elem(tracer->maps.connections, &cookie, &found) < 0 || found.id != id)
		return false;
	*connection = found;
	return true;
}

int tracer_release_store(struct tracer *tracer, uint64_t id, const struct release *release)
{
	return bpf_map_update_elem(tracer->maps.releases, &id, release, BPF_ANY);
}

bool tracer_release_read(struct tracer *tracer, uint64_t id, struct release *release)
{
	return bpf_map_lookup_elem(tracer->maps.releases, &id, release) == 0;
}

void tracer_release_drop(struct tracer *tracer, uint64_t id)
{
	bpf_map_delete_elem(tracer->maps.releases, &id);
}

uint64_t tracer_packet_id(const struct tracer *tracer, const struct connection *connection,
			  const struct address *to)
{
	return packet_release_id(tracer->shared->secret, connection->id, to);
}

/* The keys of a map, with repeats: a walk starts again when its key is deleted under it. */
static size_t keys_list(int map, uint64_t **keys)
{
	size_t count = 0;

	for (uint64_t key;
	     count < (size_t)CONNECTIONS_MAX * 4 &&
	     bpf_map_get_next_key(map, count ? &(*keys)[count - 1] : NULL, &key) == 0;)
		*ARRAY_PUSH(*keys, count) = key;
	return count;
}

void tracer_connections_recover(struct tracer *tracer,
				void (*visit)(void *context, const struct connection *connection),
				void *context)
{
	AUTO(free) uint64_t *cookies = NULL, *ids = NULL;
	size_t id_count = keys_list(tracer->maps.releases, &ids);
	size_t count = keys_list(tracer->maps.connections, &cookies);
	struct table live = { 0 };
	struct connection connection;

	for (size_t i = 0; i < count; i++)
		if (bpf_map_lookup_elem(tracer->maps.connections, &cookies[i], &connection) == 0 &&
		    connection.id && !table_put(&live, KEY(connection.id), tracer))
			visit(context, &connection);
	/* The releases of packets go too, so their destinations are decided again. */
	for (size_t i = 0; i < id_count; i++)
		if (!table_get(&live, KEY(ids[i])))
			tracer_release_drop(tracer, ids[i]);
	table_free(&live, NULL);
}

void tracer_keep_held(struct tracer *tracer, uint64_t cgroup_id)
{
	struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);

	if (!enrolment || enrolment->keeps_held || !enrolment->path)
		return;
	AUTO(close) int fd = cgroup_open(enrolment->path);
	int program =
		bpf_program__fd(bpf_object__find_program_by_name(tracer->object, "keep_held"));
	/* Unlike a link, this way of attaching needs nobody to keep it. */
	int code = fd < 0 ? fd :
			    bpf_prog_attach(program, fd, BPF_CGROUP_INET_EGRESS, BPF_F_ALLOW_MULTI);

	enrolment->keeps_held = true;
	/* EINVAL: it is there already, from an earlier sandbox in the same cgroup. */
	if (code && code != -EINVAL)
		log_line(
			"a closed socket in %s has bytes that were not allowed, and they may leave once that sandbox has ended: %s",
			enrolment->path, strerror(-code));
}

/* Bytes of a socket that is still open are let go, as calls that wait at a gate are. */
static bool must_stay_held(struct tracer *tracer, const struct connection *connection)
{
	struct release release = { 0 };

	if (!(connection->flags & CONNECTION_HOLDS) || connection->flags & CONNECTION_BY_PACKET)
		return false;
	tracer_release_read(tracer, connection->id, &release);
	return connection->written > MAX(release.until, connection->released) &&
	       (release.refused || connection->flags & CONNECTION_CLOSING);
}

void connections_forget(struct tracer *tracer, struct enrolment *enrolment)
{
	uint32_t index = enrolment->slot - tracer->slots;
	AUTO(free) uint64_t *cookies = NULL;
	struct connection connection;
	int32_t open = 0;

	if (bpf_map_lookup_elem(tracer->maps.socket_counts, &index, &open) < 0 || !open)
		return;

	size_t count = keys_list(tracer->maps.connections, &cookies);

	for (size_t i = 0; i < count; i++) {
		if (bpf_map_lookup_elem(tracer->maps.connections, &cookies[i], &connection) < 0 ||
		    connection.cgroup_id != enrolment->cgroup_id)
			continue;
		if (must_stay_held(tracer, &connection))
			tracer_keep_held(tracer, enrolment->cgroup_id);
		else
			bpf_map_delete_elem(tracer->maps.connections, &cookies[i]);
	}
	bpf_map_update_elem(tracer->maps.socket_counts, &index, &(int32_t){ 0 }, BPF_ANY);
}

const struct process *tracer_connection_process(struct tracer *tracer,
						const struct connection *connection)
{
	const struct enrolment *enrolment = enrolment_find(tracer, connection->cgroup_id);
	struct task_id id = { .pid = connection->pid, .start = connection->start };
	const struct proc *proc = enrolment ? proc_find(&enrolment->processes, id) : NULL;

	return proc ? &proc->view : NULL;
}

const char *tracer_name_of(struct tracer *tracer, const struct connection *connection,
			   const uint8_t ip[16])
{
	const struct enrolment *enrolment = enrolment_find(tracer, connection->cgroup_id);

	return enrolment ? hosts_name(&enrolment->hosts, ip, connection->pid) : NULL;
}

bool tracer_name_vouches(struct tracer *tracer, const struct connection *connection,
			 const char *name)
{
	const struct enrolment *enrolment = enrolment_find(tracer, connection->cgroup_id);

	return enrolment && hosts_has(&enrolment->hosts, connection->address.ip, name);
}
