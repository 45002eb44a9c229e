/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which paths the lsm gate asks about: a sandbox's filter, run over each name that a file has. */
#pragma once

#include "bpf-progs/path.h"

#define MOUNTS_SEARCHED 512 /* of one file system, in all namespaces, the newest first */

struct filter_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct filter));
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, FILTERS_MAX);
	__type(key, __u32);
	__array(values, struct filter_map);
} lsm_filters SEC(".maps");

struct filter_run {
	struct scratch *s;
	const struct filter *filter;
};

static __always_inline void filter_visit(struct scratch *s, const struct filter *filter,
					 __u64 state)
{
	barrier_var(state);
	state &= FILTER_STATES - 1;
	s->scan.state = state;
	s->scan.ask |= filter->ask[state];
	s->scan.pass |= filter->pass[state];
}

static __always_inline void filter_feed(struct scratch *s, const struct filter *filter, __u8 byte)
{
	__u32 symbol = filter->symbol[byte] & (FILTER_SYMBOLS - 1);

	filter_visit(s, filter, filter->next[s->scan.state & (FILTER_STATES - 1)][symbol]);
}

static long filter_step(__u64 step, struct filter_run *run)
{
	struct scratch *s = run->s;

	filter_feed(s, run->filter, s->bytes[AT_MOST(s->scan.at++, PARTS_BYTES)]);
	return 0;
}

/*
 * Adds the path of s->walk, and returns the classes for which it needs a verdict. s->scan.ask is
 * left with those for which it does because a rule names it.
 */
__noinline int put_filtered(struct scratch *s, int tag)
{
	struct slot *slot = s ? slot_at(s->slot) : NULL;

	if (!s || !slot)
		return ~0;
	__u32 start = s->record.parts + sizeof(struct part);
	int flags = put_walked(s, tag);
	void *inner = array_at(&lsm_filters, slot->gates.filter);
	struct filter_run run = { s, inner ? array_at(inner, 0) : NULL };

	s->scan = (struct scan){ .at = start };
	if (!run.filter || flags & PART_CUT) {
		s->scan.ask = ~0;
		return ~0;
	}
	filter_visit(s, run.filter, 0);
	filter_feed(s, run.filter, '\0');
	bpf_loop(s->record.parts - start, filter_step, &run, 0);
	return s->scan.ask | (run.filter->unless & ~s->scan.pass);
}

static __always_inline __u64 mount_of(__u64 vfsmount)
{
	return vfsmount - bpf_core_field_offset(struct mount, mnt);
}

static __always_inline __u64 namespace_of(__u64 mount)
{
	return (__u64)PEEK(mount, mount, mnt_ns);
}

/* The mounts of a file system, from the newest: the first after zero, and zero after the last. */
static __always_inline __u64 mount_after(__u64 file_system, __u64 mount)
{
	if (!bpf_core_field_exists(struct mount, mnt_instance))
		return (__u64)(mount ? BPF_CORE_READ((struct mount___chained *)mount,
						     mnt_next_for_sb) :
				       BPF_CORE_READ((struct super_block___chained *)file_system,
						     s_mounts));
	__u64 head = file_system + bpf_core_field_offset(struct super_block, s_mounts);
	__u64 offset = bpf_core_field_offset(struct mount, mnt_instance);
	__u64 link =
		(__u64)BPF_CORE_READ((struct list_head *)(mount ? mount + offset : head), prev);

	return link && link != head ? link - offset : 0;
}

static long alias_step(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;
	__u64 mount = mount_after(s->alias.file_system, s->alias.at);

	s->alias.at = mount;
	if (!mount)
		return 1;
	if (mount == s->alias.own || namespace_of(mount) != s->alias.namespace)
		return 0;
	s->record.parts = 0;
	s->walk.dentry = s->alias.dentry;
	s->walk.mount = mount + bpf_core_field_offset(struct mount, mnt);
	put_filtered(s, PART_PATH);
	if (s->walk.flags || !(s->scan.ask & s->alias.classes))
		return 0;
	s->alias.found = s->alias.at + bpf_core_field_offset(struct mount, mnt);
	return 1;
}

/*
 * A bind mount gives a file a second name. Returns another mount under the task's root in which a
 * rule names the file, or zero. A name in the root's own mount is taken to be the first one.
 * The record's parts are lost.
 */
__noinline __u64 alias_find(struct scratch *s, __u64 vfsmount, __u64 dentry, __u32 classes)
{
	if (!s || !classes || vfsmount == s->walk.root_mount)
		return 0;
	s->alias = (struct alias){
		.file_system = (__u64)BPF_CORE_READ((struct vfsmount *)vfsmount, mnt_sb),
		.own = mount_of(vfsmount),
		.namespace = namespace_of(mount_of(s->walk.root_mount)),
		.dentry = dentry,
		.classes = classes,
	};
	bpf_loop(MOUNTS_SEARCHED, alias_step, &s, 0);
	return s->alias.found;
}
