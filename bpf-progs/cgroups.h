/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Cgroups that are made and removed, and tasks that move between them. These tracepoints run with
 * interrupts off, so a CPU's own map value is safe to work in.
 */
#pragma once

#include "bpf-progs/process.h"

#define CGROUP_PATH_BYTES 1024 /* of the kernel's buffer for these tracepoints */

static __always_inline bool in_unified_hierarchy(struct cgroup *cgroup)
{
	return cgroup->root->hierarchy_id == 0;
}

/* The search counts the levels above the collector's root cgroup, and skips as many path
 * components. */
struct top_search {
	__u64 cgroup, path;
	__u32 level, slashes;
};

MAP(own_top, PERCPU_ARRAY, __u32, struct top_search, 1, 0);

static long top_level_step(__u64 level, struct top_search **context)
{
	struct top_search *search = *context;
	__u64 id = ancestor_id(search->cgroup, level);

	if (id == settings.top_cgroup)
		search->level = level;
	return !id || search->level;
}

static long top_path_step(__u64 step, struct top_search **context)
{
	struct top_search *search = *context;
	char byte = 0;

	bpf_probe_read_kernel(&byte, 1, (void *)search->path);
	if (!byte || (byte == '/' && search->slashes++ == search->level))
		return 1;
	search->path++;
	return 0;
}

/* The end of a cgroup's path that a collector in a cgroup namespace sees; zero if it sees none. */
__noinline __u64 path_below_top(__u64 cgroup, __u64 path)
{
	struct top_search *search = array_at(&own_top, 0);

	if (!settings.top_cgroup || !search)
		return path;
	*search = (struct top_search){ .cgroup = cgroup, .path = path };
	bpf_loop(LEVELS_MAX, top_level_step, &search, 0);
	bpf_loop(CGROUP_PATH_BYTES, top_path_step, &search, 0);
	return search->level ? search->path : 0;
}

struct glob_run {
	const struct pattern *pattern;
	__u64 *state;
	__u64 path;
};

static long glob_step(__u64 at, struct glob_run *run)
{
	__u64 carry = 0, alive = 0;
	__u8 byte = 0;

	bpf_probe_read_kernel(&byte, 1, (void *)(run->path + at));
	if (!byte)
		return 1;
	const __u64 *stay = byte == '/' ? run->pattern->stay[1] : run->pattern->stay[0];

	for (int i = 0; i < GLOB_WORDS; i++) {
		__u64 was = run->state[i];

		run->state[i] =
			((was << 1 | carry) & run->pattern->advance[byte][i]) | (was & stay[i]);
		carry = was >> 63;
		alive |= run->state[i];
	}
	return alive ? 0 : 1;
}

MAP(own_glob, PERCPU_ARRAY, __u32, __u64[GLOB_WORDS], 1, 0);

__noinline int pattern_matches(int index, __u64 path)
{
	struct glob_run run = { array_at(&patterns, index), array_at(&own_glob, 0), path };
	__u64 accepted = 0;

	if (!run.pattern || !run.state)
		return false;
	for (int i = 0; i < GLOB_WORDS; i++)
		run.state[i] = i == 0;
	bpf_loop(CGROUP_PATH_BYTES, glob_step, &run, 0);
	for (int i = 0; i < GLOB_WORDS; i++)
		accepted |= run.state[i] & run.pattern->accept[i];
	return accepted != 0;
}

struct slot_search {
	__u64 cgroup_id;
	int found;
};

static long slot_search_step(__u64 step, struct slot_search *search)
{
	struct shared_state *shared = shared_state_get();
	__u32 index = shared ? shared->next_slot++ % SLOTS_MAX : 0;
	struct slot *slot = array_at(&slots, index);

	if (!slot || __sync_val_compare_and_swap(&slot->cgroup_id, 0, search->cgroup_id))
		return 0;
	search->found = index;
	return 1;
}

/* Reports that a cgroup appeared or was removed. If the ring is full, the slot is marked instead.
 */
__noinline int announce(int index, int type, __u64 path)
{
	struct scratch *s = record_claim(index, type, false);
	struct slot *slot = slot_at(index);
	struct shared_state *shared = shared_state_get();

	if (s && path)
		put_string(s, PART_PATH, path, false);
	if ((s && !record_finish(s, true)) || !slot || !shared)
		return 0;
	__sync_fetch_and_or(&slot->unreported,
			    type == RECORD_APPEARED ? UNREPORTED_APPEARED : UNREPORTED_REMOVED);
	shared->unreported_any = true;
	return 0;
}

__noinline int enrol_by_pattern(__u64 cgroup_id, __u32 level, int matched, __u64 path)
{
	struct slot_search search = { cgroup_id, NO_SLOT };
	struct pattern *pattern = array_at(&patterns, matched);
	struct shared_state *shared = shared_state_get();

	if (!pattern || !shared)
		return 0;
	bpf_loop(SLOTS_MAX, slot_search_step, &search, 0);
	struct slot *slot = slot_at(search.found);

	if (!slot) {
		__sync_fetch_and_add(&shared->unenrolled, 1);
		return 0;
	}
	slot->gates.whole = pattern->gates.whole;
	slot->dormant = true;
	slot->pattern = matched;
	__sync_fetch_and_or(&shared->levels, 1ULL << level);
	if (bpf_map_update_elem(&enrolled, &cgroup_id, &search.found, BPF_NOEXIST)) {
		slot->cgroup_id = 0;
		return 0;
	}
	return announce(search.found, RECORD_APPEARED, path);
}

/* No task can enter the new cgroup before this returns, so none runs there unwatched. */
SEC("tp_btf/cgroup_mkdir")
int on_mkdir(__u64 *context)
{
	struct cgroup *cgroup = (void *)context[0];
	struct shared_state *shared = shared_state_get();

	if (!shared || !shared->pattern_count || !in_unified_hierarchy(cgroup) ||
	    !generation_acts(shared) || cgroup->level >= LEVELS_MAX ||
	    slot_of_cgroup(address_of(cgroup)) != NO_SLOT)
		return 0;
	__u64 path = path_below_top(address_of(cgroup), address_of((void *)context[1]));

	for (__u32 i = 0; path && i < PATTERNS_MAX && i < ONCE(shared->pattern_count); i++)
		if (pattern_matches(i, path)) {
			enrol_by_pattern(cgroup->kn->id, cgroup->level, i, path);
			break;
		}
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int on_rmdir(__u64 *context)
{
	struct cgroup *cgroup = (void *)context[0];
	struct shared_state *shared = shared_state_get();
	int index = in_unified_hierarchy(cgroup) ? slot_by_id(cgroup->kn->id) : NO_SLOT;

	if (index != NO_SLOT && shared && generation_acts(shared))
		announce(index, RECORD_REMOVED, 0);
	return 0;
}

/* Runs when the task has moved. */
SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *context)
{
	struct cgroup *cgroup = (void *)context[0];
	struct task_struct *task = (void *)context[2];
	struct shared_state *shared = shared_state_get();

	if (!shared || !in_unified_hierarchy(cgroup) || !generation_acts(shared))
		return 0;
	__u32 pid = task_pid(task);
	struct member *member = bpf_map_lookup_elem(&members, &pid);
	int to = slot_of_cgroup(address_of(cgroup)), from = NO_SLOT;

	if (member && member->start == task_start(task))
		from = slot_by_id(member->cgroup_id);
	if (from != to && from != NO_SLOT)
		trace_leave(from, task, (const char *)context[1]);
	if (from != to && to != NO_SLOT)
		trace_join(to, task, task->tgid == bpf_get_current_task_btf()->tgid);
	return 0;
}
