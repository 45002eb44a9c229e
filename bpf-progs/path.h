/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Paths as parts of a record: walked from the kernel's objects up to the task's root, which is the
 * path as the sandbox sees it, or copied from the caller with the folder that they start from.
 */
#pragma once

#include "bpf-progs/record.h"

#define NUMBER_DIGITS 9
#define WALK_STEPS PATH_BYTES /* names take two bytes or more; the other steps are mounts */

static __always_inline bool walk_prepend(struct scratch *s, __u64 dentry)
{
	__u64 len = PEEK(dentry, dentry, d_name.len), at = s->walk.at;

	at -= len + 1;
	if (len >= NAME_BYTES || at >= PATH_BYTES)
		return false;
	__u64 name = PEEK_ADDRESS(dentry, dentry, d_name.name);
	__u8 *to = &s->bytes[WALK_AT + AT_MOST(at, PATH_BYTES - 1)];

	/*
	 * A helper's copy costs more than the rest of a step. So a short name is read as whole
	 * words that end with it. What comes before the name lands where the path is yet to be
	 * written.
	 */
	if (settings.direct_reads && len <= 2 * sizeof(__u64)) {
		__u64 *end = (__u64 *)(to + 1 + AT_MOST(len, 2 * sizeof(__u64)));

		end[-2] = word_peek(name + len - 2 * sizeof(__u64));
		end[-1] = word_peek(name + len - sizeof(__u64));
	} else {
		bpf_probe_read_kernel(to + 1, AT_MOST(len, NAME_BYTES - 1), (void *)name);
	}
	*to = '/';
	s->walk.at = at;
	return true;
}

static __always_inline long walk_end(struct scratch *s, __u32 flags)
{
	s->walk.flags = flags;
	return 1;
}

/* The state is kept in the buffer, where the verifier does not follow it from step to step. */
static __always_inline long walk_step(struct scratch *s)
{
	__u64 dentry = s->walk.dentry, vfsmount = s->walk.mount;

	if (dentry == s->walk.base)
		s->walk.base_at = s->walk.at;
	if (dentry == s->walk.root_dentry && vfsmount == s->walk.root_mount)
		return walk_end(s, 0);
	if (dentry == (__u64)PEEK(vfsmount, vfsmount, mnt_root)) {
		__u64 offset = bpf_core_field_offset(struct mount, mnt), mount = vfsmount - offset;

		ONCE(s->walk.mount) = (__u64)PEEK(mount, mount, mnt_parent);
		if (ONCE(s->walk.mount) == mount)
			return walk_end(s, PART_OUTSIDE);
		s->walk.mount = ONCE(s->walk.mount) + offset;
		s->walk.dentry = (__u64)PEEK(mount, mount, mnt_mountpoint);
		return 0;
	}
	ONCE(s->walk.dentry) = (__u64)PEEK(dentry, dentry, d_parent);
	bool top = ONCE(s->walk.dentry) == dentry;

	if (top && s->walk.at != PATH_BYTES - 1)
		return walk_end(s, PART_OUTSIDE);
	if (!walk_prepend(s, dentry))
		return 1;
	return top ? walk_end(s, PART_PSEUDO) : 0;
}

/* A callback costs a third as much as a step does. */
static long walk_steps(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;

	/* NOLINTNEXTLINE(misc-redundant-expression): each call takes a step */
	return walk_step(s) || walk_step(s) || walk_step(s);
}

/* Adds the path of s->walk.dentry in s->walk.mount. Returns the part's flags. */
__noinline int put_walked(struct scratch *s, int tag)
{
	struct part *part = s ? part_next(s) : NULL;

	if (!s || !part)
		return PART_CUT;
	s->walk.at = PATH_BYTES - 1;
	s->walk.flags = PART_CUT;
	s->walk.base_at = PATH_BYTES;
	s->bytes[WALK_AT + PATH_BYTES - 2] = '/';
	s->bytes[WALK_AT + PATH_BYTES - 1] = '\0';
	bpf_loop(WALK_STEPS / 3 + 1, walk_steps, &s, 0);

	/* The root's path is the slash put there beforehand. */
	__u64 at = AT_MOST(s->walk.at, PATH_BYTES - 2), len = AT_MOST(PATH_BYTES - at, PATH_BYTES);

	bpf_probe_read_kernel(part + 1, len, &s->bytes[WALK_AT + at]);
	part_end(s, part, tag, s->walk.flags, len);
	return s->walk.flags;
}

static __always_inline int put_path(struct scratch *s, enum part_tag tag, const void *dentry,
				    const void *vfsmount)
{
	s->walk.dentry = (__u64)dentry;
	s->walk.mount = (__u64)vfsmount;
	return put_walked(s, tag);
}

static __always_inline int put_file(struct scratch *s, enum part_tag tag, const void *file)
{
	return put_path(s, tag, PEEK(file, file, f_path.dentry), PEEK(file, file, f_path.mnt));
}

static __always_inline void put_cwd(struct scratch *s, enum part_tag tag, struct task_struct *task)
{
	struct fs_struct *fs = task->fs;

	put_path(s, tag, fs->pwd.dentry, fs->pwd.mnt);
}

/* Adds a string. Returns its first byte, or -1 if it cannot be read: then it is empty and cut. */
__noinline int put_string(struct scratch *s, int tag, __u64 address, int user)
{
	struct part *part = s ? part_next(s) : NULL;

	if (!s || !part)
		return -1;
	__u8 *text = (__u8 *)(part + 1);
	long len = user ? user_string_read(text, PATH_BYTES + 1, address) :
			  bpf_probe_read_kernel_str(text, PATH_BYTES + 1, (void *)address);

	if (len <= 0) {
		text[0] = '\0';
		part_end(s, part, tag, PART_GIVEN | PART_CUT, 1);
		return -1;
	}
	part_end(s, part, tag, len > PATH_BYTES ? PART_GIVEN | PART_CUT : PART_GIVEN, len);
	return text[0];
}

/* The current task's open file, as a number; zero if there is none. */
__noinline __u64 file_of(int fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	__u64 entries = PEEK_ADDRESS(fdtable, table, fd);

	return (__u32)fd < table->max_fds ? word_peek(entries + fd * 8L) : 0;
}

/* Adds the path of a descriptor or of AT_FDCWD. Returns the part's flags, or -EBADF. */
__noinline int put_fd(struct scratch *s, int tag, int fd)
{
	if (!s)
		return -EINVAL;
	if (fd == AT_FDCWD) {
		put_cwd(s, tag, bpf_get_current_task_btf());
		return 0;
	}
	__u64 file = file_of(fd);

	return file ? put_file(s, tag, (void *)file) : -EBADF;
}

/* Moves s->text.at past a string constant, if that comes next. */
#define TEXT_SKIP(s, literal)                                                                    \
	({                                                                                       \
		const __u8 *next_ = &(s)->bytes[AT_MOST((s)->text.at, WALK_AT)];                 \
		__u8 differs_ = 0;                                                               \
                                                                                                 \
		_Pragma("unroll") for (__u32 i_ = 0; i_ < sizeof(literal) - 1; i_++) differs_ |= \
			next_[i_] ^ (literal)[i_];                                               \
		if (!differs_)                                                                   \
			(s)->text.at += sizeof(literal) - 1;                                     \
		!differs_;                                                                       \
	})

/* Moves s->text.at past a number and returns it; -1 if none comes next. */
__noinline int text_number(struct scratch *s)
{
	int number = -1;

	for (int i = 0; s && i < NUMBER_DIGITS; i++) {
		__u8 digit = s->bytes[AT_MOST(s->text.at, WALK_AT)] - '0';

		if (digit > 9)
			break;
		number = (i ? number * 10 : 0) + digit;
		s->text.at++;
	}
	return number;
}

/* What getpid() returns to the current task. */
static __always_inline int own_pid(void)
{
	struct pid *pid = (void *)address_of(bpf_get_current_task_btf()->group_leader->thread_pid);
	__u64 numbers = (__u64)pid + bpf_core_field_offset(struct pid, numbers);
	__u64 level = BPF_CORE_READ(pid, level);

	return BPF_CORE_READ((struct upid *)(numbers + level * bpf_core_type_size(struct upid)),
			     nr);
}

/* The descriptor, or AT_FDCWD, that the path at s->text.at starts with in /proc; else -EBADF. */
__noinline int text_descriptor(struct scratch *s)
{
	int fd = AT_FDCWD;

	if (!s)
		return -EBADF;
	if (TEXT_SKIP(s, "/proc/")) {
		if (!TEXT_SKIP(s, "self") && !TEXT_SKIP(s, "thread-self") &&
		    text_number(s) != own_pid())
			return -EBADF;
	} else if (!TEXT_SKIP(s, "/dev")) {
		return -EBADF;
	}
	if (TEXT_SKIP(s, "/fd/"))
		fd = text_number(s);
	else if (!TEXT_SKIP(s, "/cwd"))
		return -EBADF;
	__u8 next = s->bytes[AT_MOST(s->text.at, WALK_AT)];

	return fd == -1 || (next && next != '/') ? -EBADF : fd;
}

/* Adds what a *at() call was given. tag + 1 is the tag of the base. */
__noinline int put_given(struct scratch *s, int tag, int dir_fd, __u64 address)
{
	if (!s)
		return -EINVAL;
	__u16 before = s->record.parts;
	int first = address ? put_string(s, tag, address, true) : '\0';

	if (first < 0)
		return 0;
	if (first == '/') {
		__u16 after = s->record.parts;

		/* What /proc/self/fd/N stands for can be told only now, while it is open. */
		s->text.at = before + sizeof(struct part);
		int fd = text_descriptor(s), flags = fd == -EBADF ? fd : put_fd(s, tag + 1, fd);

		if (flags < 0 || flags & PART_PSEUDO)
			s->record.parts = after;
		else
			((struct part *)&s->bytes[AT_MOST(before, PARTS_BYTES)])->flags |=
				PART_THROUGH_FD;
		return 0;
	}
	if (!first && (dir_fd != AT_FDCWD || !address)) {
		s->record.parts = before;
		return put_fd(s, tag, dir_fd);
	}
	put_fd(s, tag + 1, dir_fd);
	return 0;
}

static __always_inline int dir_arg(struct scratch *s, __u8 position)
{
	return position ? (int)syscall_arg(&s->args, position) : AT_FDCWD;
}
