/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which paths the lsm gate asks about: a sandbox's filter, run over each name that a file has. */
#pragma once

#include "bpf-progs/names.h"

#define FILTER_STRIDE 16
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

MAP(own_linked, HASH, struct linked_key, __u8[LINK_NAME_BYTES], 65536, BPF_F_NO_PREALLOC);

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

/* One callback costs as much as several bytes do, so it takes FILTER_STRIDE of them. */
static long filter_step(__u64 step, struct filter_run *run)
{
	struct scratch *s = run->s;
	const struct filter *filter = run->filter;
	const __u8 *bytes = &s->bytes[AT_MOST(s->scan.at, WALK_AT + PATH_BYTES)];
	__u64 left = s->scan.end - s->scan.at, state = s->scan.state & (FILTER_STATES - 1);
	__u32 ask = 0, pass = 0;

	for (__u32 i = 0; i < FILTER_STRIDE; i++) {
		if (i >= left)
			break;
		state = filter->next[state][filter->symbol[bytes[i]] & (FILTER_SYMBOLS - 1)];
		barrier_var(state);
		state &= FILTER_STATES - 1;
		ask |= filter->ask[state];
		pass |= filter->pass[state];
	}
	s->scan.at += FILTER_STRIDE;
	s->scan.state = state;
	s->scan.ask |= ask;
	s->scan.pass |= pass;
	return 0;
}

static __always_inline const struct filter *filter_of(struct scratch *s)
{
	struct slot *slot = slot_at(s->slot);
	void *inner = slot ? array_at(&lsm_filters, slot->gates.filter) : NULL;

	return inner ? array_at(inner, 0) : NULL;
}

/* Feeds the filter len bytes of the buffer: the start of a path, or else what follows. */
__noinline int filter_text(struct scratch *s, __u32 position, __u32 len, int is_start)
{
	struct filter_run run = { s, s ? filter_of(s) : NULL };

	if (!s)
		return 0;
	if (!run.filter) {
		s->scan.ask = ~0;
		return 0;
	}
	if (is_start) {
		filter_visit(s, run.filter, 0);
		filter_visit(s, run.filter,
			     run.filter->next[0][run.filter->symbol[0] & (FILTER_SYMBOLS - 1)]);
	}
	s->scan.at = position;
	s->scan.end = position + len;
	bpf_loop((len + FILTER_STRIDE - 1) / FILTER_STRIDE, filter_step, &run, 0);
	return 0;
}

/*
 * Adds the path of s->walk, and returns the operations for which it needs a verdict. s->scan.ask is
 * left with those for which it does because a rule names it.
 */
__noinline int put_filtered(struct scratch *s, int tag)
{
	if (!s)
		return ~0;
	__u32 start = s->record.parts + sizeof(struct part);
	int flags = put_walked(s, tag);
	const struct filter *filter = filter_of(s);

	s->scan.ask = s->scan.pass = 0;
	if (!filter || flags & PART_CUT) {
		s->scan.ask = ~0;
		return ~0;
	}
	filter_text(s, start, s->record.parts - start, true);
	return s->scan.ask | (filter->unless & ~s->scan.pass);
}

static long name_step(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;
	struct part *part = (struct part *)&s->bytes[AT_MOST(s->scan.part, PARTS_BYTES)];
	__u32 start = s->scan.part + sizeof(*part), len = part->len, is_start = !s->scan.joined;

	if (s->scan.part >= s->record.parts)
		return 1;
	s->scan.part = start + len;
	s->scan.joined = part->tag == PART_GIVEN_BASE;

	/* A base and the name that follows it are one path, with a slash for the base's NUL. */
	__u8 *last = &s->bytes[AT_MOST(start + len - 1, PARTS_BYTES)];

	if (s->scan.joined)
		*last = '/';
	filter_text(s, start, len, is_start);
	if (s->scan.joined)
		*last = '\0';
	return 0;
}

/* Adds to s->scan.ask the operations for which a rule names one of the parts from position on. */
__noinline int filter_names(struct scratch *s, __u32 position)
{
	if (!s)
		return 0;
	s->scan.part = position;
	s->scan.joined = false;
	bpf_loop(PART_TAGS, name_step, &s, 0);
	return 0;
}

static long linked_step(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;
	struct shared_state *shared = shared_state_get();
	__u8 byte = s->bytes[AT_MOST(s->scan.at, PARTS_BYTES)];
	struct linked_key key = { s->record.cgroup_id, s->scan.digest };

	if (!shared)
		return 1;
	if ((byte == '/' || !byte) && bpf_map_lookup_elem(&own_linked, &key)) {
		s->scan.links++;
		s->scan.link = key.digest;
		s->scan.below_link = s->scan.at;
	}
	s->scan.digest = digest_word(shared->secret, key.digest, byte);
	s->scan.at++;
	return 0;
}

/* The same for the name that the text from start to end has through a link that leads to it. */
__noinline int filter_linked(struct scratch *s, __u32 start, __u32 end)
{
	struct shared_state *shared = shared_state_get();
	struct linked_key key = { s ? s->record.cgroup_id : 0, 0 };

	if (!s || !shared || !bpf_map_lookup_elem(&own_linked, &key))
		return 0;
	s->scan.at = start;
	s->scan.links = 0;
	s->scan.digest = shared->secret[0];
	bpf_loop(end - start, linked_step, &s, 0);
	if (!s->scan.links)
		return 0;
	key.digest = s->scan.link;

	const __u8 *link = bpf_map_lookup_elem(&own_linked, &key);
	long len = link ? bpf_probe_read_kernel_str(&s->bytes[WALK_AT], LINK_NAME_BYTES, link) : 0;

	if (s->scan.links > 1 || len <= 1) {
		s->scan.ask = ~0;
		return 0;
	}
	filter_text(s, WALK_AT, len - 1, true);
	return filter_text(s, s->scan.below_link, end - s->scan.below_link, false);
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
	s->walk.dentry = s->alias.dentry;
	s->walk.mount = mount + bpf_core_field_offset(struct mount, mnt);
	put_filtered(s, PART_OTHER_NAME);
	if (!name_keep(s, s->alias.parts, !s->walk.flags && s->scan.ask & s->alias.mask))
		return 0;
	s->alias.found = s->alias.at + bpf_core_field_offset(struct mount, mnt);
	return 1;
}

/*
 * A bind mount gives a file a second name. Returns another mount under the task's root in which a
 * rule names the file, and adds that name; else zero. A name in the root's own mount is taken to be
 * the first one.
 */
__noinline __u64 alias_find(struct scratch *s, __u64 vfsmount, __u64 dentry, __u32 mask)
{
	if (!s || !mask || vfsmount == s->walk.root_mount)
		return 0;
	s->alias = (struct alias){
		.file_system = (__u64)BPF_CORE_READ((struct vfsmount *)vfsmount, mnt_sb),
		.own = mount_of(vfsmount),
		.namespace = namespace_of(mount_of(s->walk.root_mount)),
		.dentry = dentry,
		.mask = mask,
		.parts = s->record.parts,
	};
	bpf_loop(MOUNTS_SEARCHED, alias_step, &s, 0);
	return s->alias.found;
}
