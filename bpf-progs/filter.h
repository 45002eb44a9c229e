/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which calls the rules care about: a sandbox's filter, run over each name that a file has. */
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
} own_filters SEC(".maps");

MAP(own_linked, HASH, struct linked_key, __u8[LINK_NAME_BYTES], 16384, BPF_F_NO_PREALLOC);

struct filter_run {
	struct scratch *s;
	const struct filter *filter;
};

static __always_inline const struct filter_row *
row_after(const struct filter *filter, const struct filter_row *row, __u8 byte, __u64 *state)
{
	__u64 symbol = filter->symbol[byte], next;

	barrier_var(symbol);
	next = row->next[symbol & 63];
	barrier_var(next);
	*state = next & (FILTER_STATES - 1);
	return &filter->rows[*state];
}

/* One callback costs as much as several bytes do, so it takes FILTER_STRIDE of them. */
static long filter_step(__u64 step, struct filter_run *run)
{
	struct scratch *s = run->s;
	const struct filter *filter = run->filter;
	const __u8 *bytes = &s->bytes[AT_MOST(s->scan.at, WALK_AT + PATH_BYTES)];
	__u64 left = s->scan.end - s->scan.at, state = s->scan.state & (FILTER_STATES - 1);
	const struct filter_row *row = &filter->rows[state];
	__u32 marks = 0;

#pragma unroll
	for (__u32 i = 0; i < FILTER_STRIDE; i++) {
		row = row_after(filter, row, bytes[i], &state);
		marks |= row->marks;
		if (i + 1 >= left)
			break;
	}
	s->scan.at += FILTER_STRIDE;
	s->scan.state = state;
	s->scan.marks |= marks;
	return 0;
}

enum text_kind {
	TEXT_GOES_ON, /* from the text before */
	TEXT_OTHER_NAME, /* only a rule that names it counts */
	TEXT_PATH,
};

/* Feeds the filter len bytes of the buffer, and adds what it says to s->scan.bits. */
__noinline int filter_text(struct scratch *s, __u32 position, __u32 len, int kind)
{
	struct kernel_lease *lease = s ? lease_at(s->slot) : NULL;
	void *inner = lease ? array_at(&own_filters, lease->filter) : NULL;
	struct filter_run run = { s, inner ? array_at(inner, 0) : NULL };

	if (!s)
		return 0;
	if (!run.filter) {
		s->scan.bits = ~0;
		return 0;
	}
	if (kind != TEXT_GOES_ON) {
		__u64 state;

		s->scan.marks = row_after(run.filter, run.filter->rows, '\0', &state)->marks;
		s->scan.state = state;
		s->scan.length = 0;
	}
	s->scan.length += len;
	if (s->scan.length >= run.filter->long_bytes)
		s->scan.bits |= run.filter->if_long;
	s->scan.at = position;
	s->scan.end = position + len;
	/* After the loop, the verifier of Linux 6.1 would take this test of kind for dead code. */
	s->scan.unless = kind == TEXT_PATH ? run.filter->unless : 0;
	bpf_loop((len + FILTER_STRIDE - 1) / FILTER_STRIDE, filter_step, &run, 0);
	s->scan.bits |= (__u16)s->scan.marks | (s->scan.unless & ~(s->scan.marks >> 16));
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

	if (!s || !shared)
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
		s->scan.bits = ~0;
		return 0;
	}
	filter_text(s, WALK_AT, len - 1, TEXT_OTHER_NAME);
	return filter_text(s, s->scan.below_link, end - s->scan.below_link, TEXT_GOES_ON);
}

/* Feeds it a folder that a name is to follow, with a slash in place of its NUL. */
static __always_inline void filter_folder(struct scratch *s, __u32 start, __u32 len, int kind)
{
	__u8 *last = &s->bytes[AT_MOST(start + len - 1, PARTS_BYTES)];

	*last = '/';
	filter_text(s, start, len, kind);
	*last = '\0';
}

static long part_step(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;
	struct kernel_lease *lease = lease_at(s->slot);
	struct part *part = (struct part *)&s->bytes[AT_MOST(s->scan.part, PARTS_BYTES)];
	__u32 start = s->scan.part + sizeof(*part), len = part->len;
	int kind = s->scan.joined ? TEXT_GOES_ON : TEXT_OTHER_NAME;

	s->scan.part = start + len;
	s->scan.joined = part->tag == PART_GIVEN_BASE;
	if (part->tag == PART_GIVEN_BASE) {
		filter_folder(s, start, len, kind);
	} else if (part->tag != PART_PATH && part->tag != PART_FROM) {
		filter_text(s, start, len, kind);
	} else if (part->flags & PART_CUT) {
		s->scan.bits = ~0;
	} else if (part->tag == PART_PATH || s->record.detail != DETAIL_SYMLINK) {
		filter_text(s, start, len, TEXT_PATH);
		if (lease && lease->has_links)
			filter_linked(s, start, start + len);
	}
	return s->scan.part >= s->record.parts;
}

/* What the filter says of all the paths and names in the record. */
__noinline int filter_record(struct scratch *s)
{
	if (!s)
		return ~0;
	s->scan.part = 0;
	s->scan.joined = false;
	s->scan.bits = 0;
	bpf_loop(PART_TAGS, part_step, &s, 0);
	return s->scan.bits;
}

/* The same for a record that has only a relative PATH as it was given, and its base. */
__noinline int filter_relative(struct scratch *s)
{
	if (!s)
		return ~0;
	__u32 len = ((struct part *)s->bytes)->len, at = sizeof(struct part) + len;
	const struct part *base = (struct part *)&s->bytes[AT_MOST(at, PARTS_BYTES)];

	if (at >= s->record.parts || base->tag != PART_PATH_BASE || base->flags)
		return ~0;
	s->scan.bits = 0;
	filter_folder(s, at + sizeof(*base), base->len, TEXT_PATH);
	filter_text(s, sizeof(struct part), len, TEXT_GOES_ON);
	return s->scan.bits;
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
	put_walked(s, PART_OTHER_NAME);

	__u32 start = s->alias.parts + sizeof(struct part);

	s->scan.bits = 0;
	if (!s->walk.flags)
		filter_text(s, start, s->record.parts - start, TEXT_OTHER_NAME);
	if (!name_keep(s, s->alias.parts, s->scan.bits & s->alias.mask))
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
