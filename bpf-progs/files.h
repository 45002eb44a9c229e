/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Traces of the system calls that name files, and of those that need privilege. */
#pragma once

#include "bpf-progs/filter.h"

#define PTRACE_TRACEME 0
#define PTRACE_ATTACH 16
#define PTRACE_SEIZE 0x4206
#define CLONE_NAMESPACES 0x7e020080
#define NULL_DEVICE (1 << DEVICE_MINOR_BITS | 3)

/* Adds the call's path, as given. Returns as put_fd() does if that is only a descriptor. */
__noinline int put_target(struct scratch *s)
{
	if (!s)
		return -EINVAL;
	const struct call_layout *layout = layout_of(s->args.call);

	return put_given(s, PART_PATH, dir_arg(s, layout->dir),
			 syscall_arg(&s->args, layout->path));
}

static __always_inline bool flags_write(__u64 flags)
{
	return !(flags & O_PATH) && flags & (O_ACCMODE | O_CREAT | O_TRUNC);
}

static __always_inline bool open_writes(struct scratch *s)
{
	__u64 flags = s->record.value;

	if (s->args.call == SYS_creat)
		return true;
	return flags_write(s->args.call == SYS_openat2 ? user_word(flags, false) : flags);
}

/* Takes over the parts that this call's lsm hook has left in the buffer, if they are there. */
static __always_inline bool parts_resume(struct scratch *s)
{
	if (!s->left.found_from || s->left.found_from != task_stay() ||
	    s->left.type != s->record.type || s->record.error)
		return false;
	s->record.parts = s->left.parts;
	return true;
}

/* Whether the keeper has dealt with calls of this class before they began. */
static __always_inline bool is_seen_by_keeper(struct scratch *s, int class)
{
	struct slot *slot = slot_at(s->slot);

	return slot && slot->gates.by_class[class] == BY_SECCOMP && !s->record.error;
}

/* Whether no rule notices the open. That is not known of a sandbox without a filter. */
__noinline int open_is_quiet(struct scratch *s)
{
	struct kernel_lease *lease = s ? lease_at(s->slot) : NULL;

	if (!s || !lease || !lease->filter)
		return false;
	bool writes = s->record.flags & RECORD_WRITE;
	const struct part *path = (const struct part *)s->bytes;

	if (writes ? is_seen_by_keeper(s, ON_WRITE) : is_seen_by_keeper(s, ON_READ))
		return true;
	if (!s->record.parts)
		return false;
	if (!path->flags)
		return !(filter_record(s) & NOTICED(writes ? ASK_WRITE : ASK_READ));
	/* Programs try to read many files that are not there, and only the caller names those. */
	if (writes || path->flags != PART_GIVEN)
		return false;
	if (s->bytes[sizeof(*path)] == '/')
		return !(filter_record(s) & NOTICED(ASK_READ));
	return !lease->has_links && !(filter_relative(s) & NOTICED(ASK_READ));
}

/* Sets the record's flags from an open file, and returns the file's type. */
__noinline int opened_describe(struct scratch *s, __u64 file)
{
	__u32 mode = PEEK(file, file, f_mode);
	struct inode *inode = PEEK(file, file, f_inode);
	int type = PEEK(inode, inode, i_mode) & S_IFMT;

	if (!s)
		return 0;
	if (mode & FMODE_WRITE)
		s->record.flags |= RECORD_WRITE;
	if (mode & FMODE_CREATED)
		s->record.flags |= RECORD_WRITE | RECORD_CREATED;
	if (type == S_IFDIR)
		s->record.flags |= RECORD_DIRECTORY;
	return type;
}

/* False if the file has no path, as a pipe behind /dev/stdout has none. */
__noinline int put_opened(struct scratch *s, __u64 file, int by_syscall)
{
	if (!s)
		return false;
	if (put_file(s, PART_PATH, (void *)file) & PART_PSEUDO) {
		s->record.parts = 0;
		return false;
	}
	/* With O_TMPFILE the caller names only the folder. */
	if (by_syscall && !(PEEK(file, file, f_flags) & O_NAMELESS))
		put_given_name(s);
	put_other_names(s, PEEK_ADDRESS(file, file, f_path.mnt),
			PEEK_ADDRESS(file, file, f_path.dentry));
	return true;
}

static __always_inline bool is_null(__u64 device_file)
{
	struct inode *inode = PEEK(file, device_file, f_inode);

	return PEEK(inode, inode, i_rdev) == NULL_DEVICE;
}

__noinline int trace_open(struct scratch *s, int fd)
{
	if (!s)
		return 0;
	__u64 file = file_of(fd);
	int type = file ? opened_describe(s, file) : 0;
	bool is_quiet;

	if (open_writes(s))
		s->record.flags |= RECORD_WRITE;
	if (file && s->left.dentry == PEEK_ADDRESS(file, file, f_path.dentry) &&
	    s->left.mount == PEEK_ADDRESS(file, file, f_path.mnt) && parts_resume(s)) {
		is_quiet = s->left.is_quiet;
	} else {
		given_name_prepare(s);
		if (!file || !put_opened(s, file, true))
			put_target(s);
		is_quiet = open_is_quiet(s);
	}
	/* From these the collector learns another name for a folder, which bears on later calls. */
	if (s->record.flags & (RECORD_WRITE | RECORD_DIRECTORY) && has_given_name(s))
		is_quiet = false;
	/* What goes to /dev/null outdates no snapshot, and makes no program. */
	if (is_quiet && (!(s->record.flags & RECORD_WRITE) || (type == S_IFCHR && is_null(file))))
		s->news = NEWS_NONE;
	else if (is_quiet)
		s->news = NEWS_WRITE;
	return record_send(s, false);
}

/* Deletes, renames and changes. */
__noinline int trace_change(struct scratch *s)
{
	if (!s)
		return 0;
	const struct call_layout *layout = layout_of(s->args.call);

	if (s->args.call == SYS_rmdir ||
	    (s->args.call == SYS_unlinkat && s->record.value & AT_REMOVEDIR))
		s->record.flags |= RECORD_DIRECTORY;
	if (parts_resume(s)) {
		s->news = s->left.is_quiet ? NEWS_NONE : NEWS_NOTICED;
		return record_send(s, false);
	}
	int flags = put_target(s);

	/* Sizing a memfd changes no file. */
	if (flags < 0 || flags & PART_PSEUDO)
		return 0;
	if (layout->detail == DETAIL_SYMLINK)
		put_string(s, PART_FROM, syscall_arg(&s->args, layout->from), true);
	else if (layout->from)
		put_given(s, PART_FROM, dir_arg(s, layout->from_dir),
			  syscall_arg(&s->args, layout->from));
	else if (layout->type == RECORD_DELETE && is_seen_by_keeper(s, ON_DELETE))
		s->news = NEWS_NONE;
	else if (layout->type == RECORD_CHANGE && is_seen_by_keeper(s, ON_WRITE))
		s->news = NEWS_WRITE;
	return record_send(s, false);
}

__noinline int trace_state(struct scratch *s)
{
	if (!s || s->record.error)
		return 0;
	record_restart(s, RECORD_STATE);
	put_fd(s, PART_CWD, AT_FDCWD);
	if (s->args.call == SYS_chdir)
		put_string(s, PART_GIVEN_NAME, s->args.at[0], true);
	return record_send(s, false);
}

__noinline int trace_privilege(struct scratch *s, int dormant)
{
	if (!s)
		return 0;
	__u64 value = s->record.value;
	__u16 detail = s->record.detail;

	/* A debugger makes thousands of requests once it is attached. */
	if (detail == DETAIL_PTRACE && value != PTRACE_TRACEME && value != PTRACE_ATTACH &&
	    value != PTRACE_SEIZE)
		return 0;
	if (detail == DETAIL_UNSHARE && !(value & CLONE_NAMESPACES))
		return 0;
	if (layout_of(s->args.call)->path)
		put_target(s);
	if (!dormant)
		record_send(s, false);
	if (detail == DETAIL_PIVOT_ROOT || detail == DETAIL_CHROOT || detail == DETAIL_SETNS)
		trace_state(s);
	return 0;
}
