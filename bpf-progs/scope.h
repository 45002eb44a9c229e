/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Who is watched: the slot of a task's sandbox, and the ids under which a task is reported. */
#pragma once

#include "bpf-progs/maps.h"

#define NO_SLOT (-1)
#define SLOT_HINTS 1024
#define PID_LEVELS 33

/*
 * During a takeover two generations of programs are attached, the older first, and exactly one
 * must act on each event. So a CPU changes over when an older program there finds itself replaced.
 */
static __always_inline bool generation_acts(const struct shared_state *shared)
{
	__u32 generation = ONCE(shared->generation);

	if (generation == settings.generation && ONCE(shared->settled) == generation)
		return true;
	__u32 *to = array_at(&yielded, 0);

	if (!to)
		return false;
	if (generation > settings.generation)
		*to = generation;
	return generation == settings.generation && *to == generation;
}

/* By the low bits of a cgroup's id: one more than the slot that such a cgroup was last found in. */
MAP(own_slot_hints, ARRAY, __u32, __u32, SLOT_HINTS, 0);

static __always_inline struct slot *slot_at(int index)
{
	return index < 0 ? NULL : array_at(&slots, index);
}

/* Every hook looks its slot up, and a hash map takes ten times as long as a hint that is right. */
static __always_inline int slot_hinted(__u64 cgroup_id)
{
	__u32 *hint = array_at(&own_slot_hints, cgroup_id % SLOT_HINTS);
	int index = hint ? (int)ONCE(*hint) - 1 : NO_SLOT;
	struct slot *slot = slot_at(index);

	return slot && slot->cgroup_id == cgroup_id ? index : NO_SLOT;
}

static __always_inline int slot_by_id(__u64 cgroup_id)
{
	__u32 *index = bpf_map_lookup_elem(&enrolled, &cgroup_id);
	__u32 *hint = index ? array_at(&own_slot_hints, cgroup_id % SLOT_HINTS) : NULL;

	if (hint && *hint != *index + 1)
		*hint = *index + 1;
	return index ? (int)*index : NO_SLOT;
}

/* A search among a cgroup's ancestors, only at the depths where something is enrolled. */
struct slot_walk {
	__u64 levels;
	__u64 cgroup;
	struct __sk_buff *packet;
	int found;
};

/* The body of a bpf_loop() callback. id_at is evaluated if need be, and is zero below the cgroup.
 */
#define SLOT_WALK_STEP(walk, level, id_at)                                     \
	({                                                                     \
		__u64 rest_ = (walk)->levels >> (level);                       \
		__u64 id_ = rest_ & 1 ? (id_at) : 0;                           \
                                                                               \
		if (id_)                                                       \
			(walk)->found = slot_by_id(id_);                       \
		(walk)->found != NO_SLOT || rest_ <= 1 || (rest_ & 1 && !id_); \
	})

static __always_inline int slot_walk_as(struct slot_walk *walk, void *step, bool any_generation)
{
	struct shared_state *shared = shared_state_get();

	if (!shared || !(any_generation || generation_acts(shared)))
		return NO_SLOT;
	walk->levels = shared->levels >> 1;
	walk->found = NO_SLOT;
	bpf_loop(LEVELS_MAX - 1, step, walk, 0);
	return walk->found;
}

static __always_inline int slot_walk(struct slot_walk *walk, void *step)
{
	return slot_walk_as(walk, step, false);
}

static long current_step(__u64 step, struct slot_walk *walk)
{
	return SLOT_WALK_STEP(walk, (__u32)step, bpf_get_current_ancestor_cgroup_id(step + 1));
}

/* Most tasks of a sandbox are in its own cgroup, and then a hint spares the walk. */
static __always_inline int slot_of_current_as(bool any_generation)
{
	struct shared_state *shared = shared_state_get();
	int index = slot_hinted(bpf_get_current_cgroup_id());

	if (index == NO_SLOT)
		return slot_walk_as(&(struct slot_walk){ 0 }, current_step, any_generation);
	return any_generation || (shared && generation_acts(shared)) ? index : NO_SLOT;
}

__noinline int slot_of_current(void)
{
	return slot_of_current_as(false);
}

static __always_inline __u64 ancestor_id(__u64 cgroup, int level)
{
	__u64 ancestors = cgroup + bpf_core_field_offset(struct cgroup, ancestors);
	struct cgroup *ancestor = NULL;

	if (level > BPF_CORE_READ((struct cgroup *)cgroup, level))
		return 0;
	bpf_probe_read_kernel(&ancestor, sizeof(void *), (void *)(ancestors + level * 8L));
	return BPF_CORE_READ(ancestor, kn, id);
}

static long cgroup_step(__u64 step, struct slot_walk *walk)
{
	return SLOT_WALK_STEP(walk, (__u32)step, ancestor_id(walk->cgroup, step + 1));
}

__noinline int slot_of_cgroup(__u64 cgroup)
{
	return slot_walk(&(struct slot_walk){ .cgroup = cgroup }, cgroup_step);
}

/* A global function takes kernel objects only as plain numbers. */
static __always_inline __u64 address_of(const void *object)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &object);
	return address;
}

struct pid_search {
	__u64 numbers;
	__u32 found;
};

static long pid_search_step(__u64 level, struct pid_search *search)
{
	struct upid *upid = (void *)(search->numbers + level * bpf_core_type_size(struct upid));

	if (BPF_CORE_READ(upid, ns, ns.inum) != settings.pid_namespace)
		return 0;
	search->found = BPF_CORE_READ(upid, nr);
	return 1;
}

__noinline int tid_in_namespace(__u64 task)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)task, thread_pid);
	struct pid_search search = {
		.numbers = (__u64)pid + bpf_core_field_offset(struct pid, numbers),
		.found = BPF_CORE_READ((struct task_struct *)task, pid) | PID_FOREIGN,
	};

	bpf_loop(BPF_CORE_READ(pid, level) + 1, pid_search_step, &search, 0);
	return search.found;
}

/* These take a pointer that the verifier knows to be a task. */
static __always_inline __u32 task_tid(struct task_struct *task)
{
	return settings.pid_namespace ? tid_in_namespace(address_of(task)) : task->pid;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return settings.pid_namespace ? task_tid(task->group_leader) : (__u32)task->tgid;
}

static __always_inline __u64 task_start(struct task_struct *task)
{
	return task->group_leader->start_boottime / TICK_NS;
}
