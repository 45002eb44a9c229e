/* Enrolling and forgetting sandboxes, and their counters. */
#include "collector/tracer/dns_stream.h"
#include "collector/tracer/state.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"

_Static_assert((int)BY_SECCOMP == GATE_SECCOMP && (int)BY_CGROUP == GATE_CGROUP &&
		       (int)BY_LSM == GATE_LSM,
	       "the kernel's gates");
_Static_assert((int)ON_EXEC == CLASS_EXEC && (int)ON_CONNECT == CLASS_CONNECT &&
		       (int)ON_WRITE == CLASS_WRITE && (int)ON_DELETE == CLASS_DELETE &&
		       (int)ON_READ == CLASS_READ && (int)ON_COUNT == CLASS_SIGNAL,
	       "the kernel's classes");

static struct enrolment *enrolment_add(struct tracer *tracer, struct slot *slot)
{
	struct enrolment *enrolment = xalloc(sizeof(*enrolment));

	enrolment->cgroup_id = slot->cgroup_id;
	enrolment->slot = slot;
	enrolment->names.lease = &tracer->leases[slot - tracer->slots];
	enrolment->names.cgroup_id = enrolment->names.lease->cgroup_id = slot->cgroup_id;
	table_put(&tracer->enrolments, KEY(enrolment->cgroup_id), enrolment);
	tracer_update_pins(tracer);
	return enrolment;
}

int enrolments_inherit(struct tracer *tracer, struct error *err)
{
	for (struct slot *slot = tracer->slots; slot < tracer->slots + SLOTS_MAX; slot++) {
		if (!slot->cgroup_id || enrolment_find(tracer, slot->cgroup_id))
			continue;
		struct enrolment *enrolment = enrolment_add(tracer, slot);
		AUTO(buf_free) struct buf path = { 0 };
		int code = cgroup_path_by_id(slot->cgroup_id, &path);

		enrolment->inherited = true;
		if (!code)
			enrolment->path = buf_take(&path);
		else if (code != -ENOENT)
			return error_set(err, code,
					 "cannot find the enrolled cgroup with id %llu: %s",
					 slot->cgroup_id, strerror(-code));
	}
	return 0;
}

size_t tracer_list_unclaimed(struct tracer *tracer, struct tracer_unclaimed **list)
{
	size_t count = 0;

	*list = NULL;
	TABLE_EACH(entry, &tracer->enrolments) {
		const struct enrolment *enrolment = entry->value;

		if (!enrolment->inherited || enrolment->active)
			continue;
		struct tracer_unclaimed *item = ARRAY_PUSH(*list, count);

		item->cgroup_id = enrolment->cgroup_id;
		item->path = enrolment->path;
		item->dormant = enrolment->slot->dormant;
		for (int class = 0; class < ON_COUNT; class ++)
			item->by_class[class] = enrolment->slot->gates.by_class[class];
		if (enrolment->slot->gates.any_lsm)
			item->by_class[CLASS_SIGNAL] = GATE_LSM;
	}
	return count;
}

void enrolment_free(void *value)
{
	struct enrolment *enrolment = value;

	attachment_free(enrolment->attachment);
	table_free(&enrolment->processes, proc_free);
	hosts_free(&enrolment->hosts);
	table_free(&enrolment->dns_streams, dns_stream_free);
	known_names_free(&enrolment->names);
	free(enrolment->path);
	free(enrolment);
}

void enrolments_free_forgotten(struct tracer *tracer)
{
	while (tracer->forgotten) {
		struct enrolment *enrolment = tracer->forgotten;

		tracer->forgotten = enrolment->next_forgotten;
		enrolment_free(enrolment);
	}
}

union gates gates_for_kernel(const struct tracer_gates *gates)
{
	union gates out = { 0 };

	for (int class = 0; class < ON_COUNT; class ++) {
		out.by_class[class] = gates->by_class[class];
		out.any_lsm |= gates->by_class[class] == GATE_LSM;
	}
	return out;
}

struct enrolment *enrolment_adopt(struct tracer *tracer, uint64_t cgroup_id)
{
	struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);
	uint32_t index;

	if (enrolment || bpf_map_lookup_elem(tracer->maps.enrolled, &cgroup_id, &index) < 0 ||
	    index >= SLOTS_MAX)
		return enrolment;
	return enrolment_add(tracer, &tracer->slots[index]);
}

/* Slots are taken in turn, so one that a running program still points to is not reused at once. */
static struct slot *slot_claim(struct tracer *tracer, uint64_t cgroup_id)
{
	for (size_t tries = 0; tries < SLOTS_MAX; tries++) {
		struct slot *slot = &tracer->slots[tracer->shared->next_slot++ % SLOTS_MAX];

		if (__sync_bool_compare_and_swap(&slot->cgroup_id, 0, cgroup_id))
			return slot;
	}
	return NULL;
}

static void slot_free(struct slot *slot)
{
	*slot = (struct slot){ .cgroup_id = slot->cgroup_id };
	__atomic_store_n(&slot->cgroup_id, 0, __ATOMIC_SEQ_CST);
}

struct process_list {
	struct process_stat *processes;
	size_t count;
};

static void process_list_add(pid_t pid, void *context)
{
	struct process_list *list = context;
	struct process_stat status;

	if (pid > 0 && process_stat(pid, &status) == 0)
		*ARRAY_PUSH(list->processes, list->count) = status;
}

static int by_age(const void *left, const void *right)
{
	const struct process_stat *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->pid > b->pid) - (a->pid < b->pid);
}

/* Adds the processes that are in the cgroup already, the oldest first, so that each finds its
 * parent. */
static void existing_processes_add(struct tracer *tracer, struct enrolment *enrolment,
				   int cgroup_fd)
{
	struct process_list list = { 0 };

	cgroup_each_task(cgroup_fd, false, process_list_add, &list);
	if (list.count)
		qsort(list.processes, list.count, sizeof(*list.processes), by_age);
	for (size_t i = 0; i < list.count; i++) {
		struct task_id id = task_id_of(&list.processes[i]);
		struct member member = { enrolment->cgroup_id, id.start };

		bpf_map_update_elem(tracer->maps.members, &id.pid, &member, BPF_ANY);

		struct proc *proc = proc_find(&enrolment->processes, id);

		if (!proc)
			proc = proc_discover(&tracer->source, &enrolment->processes, id);
		proc->found_at_enrolment = true;
		tracer->sweep_due = true;
	}
	free(list.processes);
}

static unsigned int path_depth(const char *path)
{
	unsigned int depth = 0;

	for (; *path; path++)
		depth += path[0] == '/' && path[1];
	return depth;
}

static int enrolment_activate(struct tracer *tracer, struct enrolment *enrolment, int cgroup_fd,
			      struct error *err)
{
	/* From inside a cgroup namespace the real depth cannot be told. */
	uint64_t levels = (tracer->settings.top_cgroup ? UINT64_MAX : 1)
			  << path_depth(enrolment->path);
	uint32_t index = enrolment->slot - tracer->slots;
	int code = attachments_cover(tracer, enrolment, cgroup_fd, err);

	if (code)
		return code;
	__atomic_or_fetch(&tracer->shared->levels, levels, __ATOMIC_SEQ_CST);
	code = bpf_map_update_elem(tracer->maps.enrolled, &enrolment->cgroup_id, &index,
				   BPF_NOEXIST);
	if (code && code != -EEXIST)
		return error_set(err, code, "cannot enrol %s: %s", enrolment->path,
				 strerror(-code));
	if (cgroup_fd >= 0)
		existing_processes_add(tracer, enrolment, cgroup_fd);
	enrolment->active = true;
	return 0;
}

int tracer_enrol(struct tracer *tracer, uint64_t cgroup_id, int cgroup_fd, const char *path,
		 const struct tracer_gates *gates, bool dormant, struct error *err)
{
	struct enrolment *enrolment = enrolment_adopt(tracer, cgroup_id);
	bool fresh = !enrolment;
	int code = call_program_wake(tracer, err);

	if (code)
		return code;
	if (path_depth(path) >= LEVELS_MAX)
		return error_set(err, -EINVAL,
				 "%s is more than %d levels deep: enrol a cgroup above it", path,
				 LEVELS_MAX - 1);
	if (fresh) {
		struct slot *slot = slot_claim(tracer, cgroup_id);

		if (!slot)
			return error_set(err, -ENOSPC, "%d sandboxes are enrolled already: end one",
					 SLOTS_MAX);
		slot->dormant = dormant;
		enrolment = enrolment_add(tracer, slot);
	}
	filters_assign(&tracer->filters, enrolment->names.lease, gates->filter);
	__atomic_store_n(&enrolment->slot->gates.whole, gates_for_kernel(gates).whole,
			 __ATOMIC_SEQ_CST);
	if (enrolment->active)
		return 0;
	if (!enrolment->path)
		enrolment->path = xstrdup(path);
	enrolment->announced = true;

	/* Without pins its gates would open when this collector ends. */
	code = tracer_update_pins(tracer);
	if (code)
		error_set(
			err, code,
			"cannot pin the BPF programs: %s; mount a bpf file system on " SYSTEM_BPFFS,
			strerror(-code));
	else
		code = enrolment_activate(tracer, enrolment, cgroup_fd, err);
	if (code && fresh)
		tracer_forget(tracer, cgroup_id);
	return code;
}

void member_remove(struct tracer *tracer, const struct enrolment *enrolment,
		   const struct proc *proc)
{
	struct member member;

	if (bpf_map_lookup_elem(tracer->maps.members, &proc->pid, &member) == 0 &&
	    member.cgroup_id == enrolment->cgroup_id && member.start == proc->start)
		bpf_map_delete_elem(tracer->maps.members, &proc->pid);
}

void tracer_forget(struct tracer *tracer, uint64_t cgroup_id)
{
	struct enrolment *enrolment = enrolment_adopt(tracer, cgroup_id);

	if (!enrolment)
		return;
	connections_forget(tracer, enrolment);
	table_remove(&tracer->enrolments, KEY(cgroup_id));
	bpf_map_delete_elem(tracer->maps.enrolled, &cgroup_id);
	filters_assign(&tracer->filters, enrolment->names.lease, NULL);
	*enrolment->names.lease = (struct lease){ 0 };
	slot_free(MOVE(enrolment->slot));
	names_forget(&tracer->namer, &enrolment->names);
	TABLE_EACH(entry, &enrolment->processes)
		member_remove(tracer, enrolment, entry->value);
	if (enrolment->processes.count)
		threads_resume_stopped(tracer);
	if (enrolment->attachment)
		attachments_refresh(tracer, NULL);
	attachment_detach(tracer, MOVE(enrolment->attachment));
	enrolment->next_forgotten = tracer->forgotten;
	tracer->forgotten = enrolment;
	tracer_update_pins(tracer);
}

struct lease *tracer_lease(struct tracer *tracer, uint64_t cgroup_id, struct lease_place *place)
{
	const struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);

	if (!enrolment)
		return NULL;
	if (place)
		*place = (struct lease_place){ tracer->lease_map_id,
					       enrolment->names.lease - tracer->leases };
	return enrolment->names.lease;
}

void tracer_set_filter(struct tracer *tracer, struct lease *lease, const struct path_filter *filter)
{
	filters_assign(&tracer->filters, lease, filter);
}

const struct path_filter *tracer_filter(const struct tracer *tracer, const struct lease *lease)
{
	return tracer->filters.loaded[lease->filter].mapped;
}

void tracer_pass_program(struct tracer *tracer, const struct lease *lease, uint64_t program)
{
	const struct program_key key = { program, lease->programs };

	/* If this fails, its execs are only asked about. */
	bpf_map_update_elem(tracer->maps.programs, &key, &(uint8_t){ true }, BPF_ANY);
}

int tracer_counts(struct tracer *tracer, uint64_t cgroup_id, struct tracer_counts *counts)
{
	const struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);

	if (!enrolment)
		return -ENOENT;
	const volatile struct slot *slot = enrolment->slot;

	*counts = (struct tracer_counts){ slot->lost, slot->sent_bytes, slot->received_bytes };
	return 0;
}

void tracer_ack_lost(struct tracer *tracer, uint64_t cgroup_id, uint64_t count)
{
	struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);

	if (enrolment)
		__atomic_sub_fetch(&enrolment->slot->lost, MIN(count, enrolment->slot->lost),
				   __ATOMIC_SEQ_CST);
}

bool tracer_lost_any(struct tracer *tracer)
{
	return __atomic_load_n(&tracer->shared->lost_any, __ATOMIC_RELAXED) &&
	       __atomic_exchange_n(&tracer->shared->lost_any, false, __ATOMIC_SEQ_CST);
}
