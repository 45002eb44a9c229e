/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The other names of a file, as parts that follow its PATH: the caller's string if that led through
 * a link, its hard links, and its place in its file system if a bind mount has moved it. A name
 * can only add findings, so one that does not fit, or cannot be had, is left out.
 */
#pragma once

#include "bpf-progs/path.h"

#define NAMES_END (PARTS_BYTES - 64) /* what is left holds DEVICE and ASK */
#define HARD_LINKS_SEEN (OTHER_NAMES_MAX - 1) /* the file's own dentry may be one of them */

/* Takes back the parts from start on, unless they are wanted and fit. Returns whether they stay. */
static __always_inline bool name_keep(struct scratch *s, __u16 start, bool wanted)
{
	if (wanted && s->record.parts <= NAMES_END)
		return true;
	s->record.parts = start;
	return false;
}

/* Before the PATH is walked: has that walk note where it passes the call's starting folder. */
__noinline int given_name_prepare(struct scratch *s)
{
	if (!s)
		return 0;
	int fd = dir_arg(s, layout_of(s->args.call)->dir);
	__u64 file = file_of(fd);

	if (fd == AT_FDCWD)
		s->walk.base = (__u64)bpf_get_current_task_btf()->fs->pwd.dentry;
	else
		s->walk.base = (__u64)PEEK(file, file, f_path.dentry);
	return 0;
}

static __always_inline __u64 *word_at(struct scratch *s, __u64 position)
{
	return (__u64 *)&s->bytes[AT_MOST(position, WALK_AT + PATH_BYTES)];
}

static long compare_step(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;

	s->text.differs = *word_at(s, s->text.at) != *word_at(s, s->text.other_at);
	s->text.at += sizeof(__u64);
	s->text.other_at += sizeof(__u64);
	return ONCE(s->text.differs) ? 1 : 0;
}

/* Whether the last part, whose text starts at position, spells the path that was walked last. */
__noinline int given_is_walked(struct scratch *s, __u32 position, int absolute)
{
	if (!s)
		return false;
	__u32 len = s->record.parts - position;
	__u32 start = absolute ? s->walk.at : s->walk.base_at + 1;

	if (start + len != PATH_BYTES)
		return false;
	/* Both are padded with zeros, so that they can be compared a word at a time. */
	*word_at(s, s->record.parts) = 0;
	*word_at(s, WALK_AT + PATH_BYTES) = 0;
	s->text.at = position;
	s->text.other_at = WALK_AT + start;
	bpf_loop((len + sizeof(__u64) - 1) / sizeof(__u64), compare_step, &s, 0);
	return !s->text.differs;
}

/* Right after the PATH. Nearly every caller spells it as it is, and then nothing is added. */
__noinline int put_given_name(struct scratch *s)
{
	if (!s)
		return 0;
	const struct call_layout *layout = layout_of(s->args.call);
	__u64 address = syscall_arg(&s->args, layout->path);
	__u16 start = s->record.parts;
	int first = address ? put_string(s, PART_GIVEN_NAME, address, true) : -1;
	bool differs = first > 0 && !given_is_walked(s, start + sizeof(struct part), first == '/');

	/* The filter needs the base first. */
	if (differs && first != '/') {
		s->record.parts = start;
		put_fd(s, PART_GIVEN_BASE, dir_arg(s, layout->dir));
		put_string(s, PART_GIVEN_NAME, address, true);
	}
	return name_keep(s, start, differs);
}

/* Whether put_given_name() has added a part, in a record that starts with its PATH. */
static __always_inline bool has_given_name(struct scratch *s)
{
	__u32 at = sizeof(struct part) + ((struct part *)s->bytes)->len;
	const struct part *second = (struct part *)&s->bytes[AT_MOST(at, PARTS_BYTES)];

	return at < s->record.parts &&
	       (second->tag == PART_GIVEN_NAME || second->tag == PART_GIVEN_BASE);
}

/* The kernel knows only those names of an inode that have been used lately. */
__noinline int put_hard_links(struct scratch *s, __u64 vfsmount, __u64 dentry, __u64 inode)
{
	__u64 offset = bpf_core_field_exists(((struct dentry *)0)->d_alias) ?
			       bpf_core_field_offset(struct dentry, d_alias) :
			       bpf_core_field_offset(struct dentry___in_union, d_u.d_alias);
	struct hlist_node *node = BPF_CORE_READ((struct inode *)inode, i_dentry.first);

	for (int i = 0; s && node && i < HARD_LINKS_SEEN; i++, node = BPF_CORE_READ(node, next)) {
		struct dentry *other = (void *)node - offset;
		__u16 start = s->record.parts;

		if ((__u64)other != dentry && BPF_CORE_READ(other, d_hash.pprev))
			name_keep(s, start,
				  !(put_path(s, PART_OTHER_NAME, other, (void *)vfsmount) &
				    PART_CUT));
	}
	return 0;
}

/* Whether the task sees a folder of this mount in another place than its file system has it. */
__noinline int mount_is_moved(struct scratch *s, __u64 vfsmount)
{
	struct super_block *file_system = PEEK(vfsmount, vfsmount, mnt_sb);
	__u64 top = (__u64)PEEK(super_block, file_system, s_root);

	if (!s || top != (__u64)PEEK(vfsmount, vfsmount, mnt_root))
		return true;
	__u64 root_mount = s->walk.root_mount;

	if (vfsmount == root_mount)
		return top != s->walk.root_dentry;
	return file_system == PEEK(vfsmount, root_mount, mnt_sb);
}

__noinline int put_other_names(struct scratch *s, __u64 vfsmount, __u64 dentry)
{
	__u64 inode = PEEK_ADDRESS(dentry, dentry, d_inode);

	if (!s)
		return 0;
	if (inode && PEEK(inode, inode, i_nlink) > 1 &&
	    (PEEK(inode, inode, i_mode) & S_IFMT) == S_IFREG)
		put_hard_links(s, vfsmount, dentry, inode);
	if (!mount_is_moved(s, vfsmount))
		return 0;
	__u32 device = BPF_CORE_READ((struct vfsmount *)vfsmount, mnt_sb, s_dev);
	__u16 start = s->record.parts;

	/* A walk that is in no mount goes on to the top of the file system. */
	if (name_keep(s, start, put_path(s, PART_FS_PATH, (void *)dentry, NULL) == PART_OUTSIDE))
		PUT_STRUCT(s, PART_DEVICE, device);
	return 0;
}
