/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Who is watched: the slot of a task's sandbox, and the ids under which a task is reported. */
#pragma once

#include "bpf-progs/maps.h"

#define NO_SLOT (-1)
#define PID_LEVELS 33

/*
 * During a takeover two generations of programs are attached, the older first, and exactly one
 * must act on each event. So a CPU changes over when an older program there finds itself replaced.
 */
static __always_inline bool generation_acts(const struct board *b)
{
	__u32 generation = ONCE(b->generation);

	if (generation == settings.generation && ONCE(b->settled) == generation)
		return true;
	__u32 *to = array_at(&yielded, 0);

	if (!to)
		return false;
	if (generation > settings.generation)
		*to = generation;
	return generation == settings.generation && *to == generation;
}

static __always_inline int slot_by_id(__u64 cgroup_id)
{
	__u32 *index = bpf_map_lookup_elem(&enrolled, &cgroup_id);

	return index ? (int)*index : NO_SLOT;
}

static __always_inline __u64 ancestor_id(__u64 cgroup, __u64 level)
{
	struct cgroup *ancestor = NULL;
	__u64 ancestors = cgroup + bpf_core_field_offset(struct cgroup, ancestors);

	bpf_probe_read_kernel(&ancestor, sizeof(ancestor), (void *)(ancestors + level * 8));
	return BPF_CORE_READ(ancestor, kn, id);
}

/* Looks only at the depths where something is enrolled. id_at is zero below the cgroup itself. */
#define RETURN_SLOT_AMONG_ANCESTORS(level, id_at)                     \
	do {                                                          \
		struct board *b = the_board();                        \
                                                                      \
		if (!b || !generation_acts(b))                        \
			return NO_SLOT;                               \
		for (int level = 1; level < LEVELS_MAX; level++) {    \
			__u64 rest = ONCE(b->levels) >> level;        \
                                                                      \
			if (!rest)                                    \
				break;                                \
			if (!(rest & 1))                              \
				continue;                             \
			__u64 id = (id_at);                           \
                                                                      \
			if (!id)                                      \
				break;                                \
			int index = slot_by_id(id);                   \
                                                                      \
			if (index >= 0)                               \
				return index;                         \
		}                                                     \
		return NO_SLOT;                                       \
	} while (0)

__noinline int slot_of_current(void)
{
	RETURN_SLOT_AMONG_ANCESTORS(level, bpf_get_current_ancestor_cgroup_id(level));
}

__noinline __u64 cgroup_ancestor_id(__u64 cgroup, int level)
{
	return level <= BPF_CORE_READ((struct cgroup *)cgroup, level) ? ancestor_id(cgroup, level) :
									0;
}

__noinline int slot_of_cgroup(__u64 cgroup)
{
	RETURN_SLOT_AMONG_ANCESTORS(level, cgroup_ancestor_id(cgroup, level));
}

static __always_inline struct slot *slot_at(int index)
{
	return index < 0 ? NULL : array_at(&slots, index);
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
