/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The lsm gate on files. Only a path that the sandbox's filter picks out is asked about. */
#pragma once

#include "bpf-progs/filter.h"
#include "bpf-progs/lsm.h"

#define O_WRONLY 01
#define O_EXEC_OPEN 040 /* the kernel's own flag on the files that an exec opens */
#define RENAME_EXCHANGE 2
#define SPECIAL_MODE_BITS 07000 /* setuid, setgid and sticky */
#define MNT_NS_INTERNAL ((__u64)-EINVAL)

struct file_call {
	__u64 mount, dentry;
	__u64 from; /* a dentry in the same mount; for a symlink, its text */
	__u32 type, detail, flags, mode;
	__u16 classes, operations; /* masks: of the gate classes, and for the filter */
	__u8 unsure; /* a creation whose name has not been looked up yet */
	__u8 opening; /* an open that has passed the kernel's own checks */
	__u8 brings_files; /* it may put a whole folder in place, which only the collector can list
			    */
	__u8 as_given; /* the system call's path argument names the dentry */
};

/* Fills the record with the call and the file's names. */
__noinline int put_file_call(struct scratch *s, const struct file_call *call)
{
	if (!s || !call)
		return 0;
	s->record.detail = call->detail;
	s->record.flags = call->flags;
	s->record.value = call->mode;
	if (call->detail == DETAIL_SYMLINK)
		put_string(s, PART_FROM, call->from, false);
	else if (call->from)
		put_path(s, PART_FROM, (void *)call->from, (void *)call->mount);
	given_name_prepare(s);
	put_path(s, PART_PATH, (void *)call->dentry, (void *)call->mount);
	if (call->as_given)
		put_given_name(s);
	return put_other_names(s, call->mount, call->dentry);
}

/*
 * An open with O_CREAT calls the creation's hook before it looks up a name that is not cached, and
 * ignores an error from it if the file is there. So the first answer is a restart, with no
 * question: if the call comes back here without having opened the file, it really is a creation.
 */
__noinline int creation_is_sure(struct scratch *s)
{
	struct gated_thread *thread = thread_get();

	if (!s || !thread)
		return false;
	struct part *path = (struct part *)s->bytes;

	digest_span(s, (struct span){ .address = (__u64)(path + 1), .len = path->len });
	__u32 before = thread->absent;

	thread->absent = s->digest | 1;
	return before == thread->absent;
}

static __always_inline void creation_is_off(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct gated_thread *thread = thread_find(task, task_tid(task));

	if (thread)
		thread->absent = 0;
}

/* Most calls end at the filter, so they take a buffer of this CPU's first. */
static __always_inline struct scratch *file_begin(int index, enum record_type type)
{
	struct scratch *s = record_claim(index, type, false);

	if (!s)
		s = record_claim(index, type, true);
	if (!s)
		return NULL;
	record_set_task(s, bpf_get_current_task_btf());
	s->args.call = restartable_call();
	syscall_load(&s->args, current_regs());
	return s;
}

/* Asks about the record, and releases the buffer. */
static __always_inline int file_ask(struct scratch *s, int caller)
{
	if (caller == FOR_RING)
		return lsm_refuse_ring(s);
	s->record.gate = BY_LSM;
	return ask_finish(s);
}

/* For parts_resume(). is_quiet must be right only if the call goes on from here. */
static __always_inline void parts_leave(struct scratch *s, const struct file_call *call,
					bool is_quiet)
{
	if (call->type != RECORD_OPEN && call->type != RECORD_DELETE)
		return;
	s->left.left_by = task_stay();
	s->left.dentry = call->dentry;
	s->left.mount = call->mount;
	s->left.parts = s->record.parts;
	s->left.type = call->type;
	s->left.is_quiet = is_quiet;
}

/* Whether the delete is by a process whose snapshot still has all that is in the workspace. */
static __always_inline bool delete_is_saved(struct scratch *s)
{
	struct kernel_lease *lease = lease_at(s->slot);

	return s->record.type == RECORD_DELETE && lease && lease_holds(lease, s->record.time) &&
	       ONCE(lease->deleter) == s->record.pid;
}

__noinline int gate_file(int index, struct file_call *call)
{
	/* Pipes and memfds are on internal mounts, and so are an overlay's layers. */
	if (!call || !lsm_holds(index, call->classes) ||
	    namespace_of(mount_of(call->mount)) == MNT_NS_INTERNAL)
		return GATE_PASS;
	int caller = lsm_caller(call->type);

	if (caller == FOR_KERNEL)
		return GATE_PASS;
	struct scratch *s = file_begin(index, call->type);

	if (!s)
		return caller == FOR_RING ? GATE_REFUSE : GATE_WAIT;
	if (caller == FOR_RING)
		call->as_given = call->brings_files = false;
	put_file_call(s, call);

	__u32 bits = filter_record(s);
	bool noticed = bits & NOTICED(call->operations);
	/* What must wait although no rule notices it waits only for a snapshot. */
	bool wanted = bits & call->operations && (noticed || !delete_is_saved(s));

	if (alias_find(s, call->mount, call->dentry, call->operations) || call->brings_files)
		wanted = true;
	/* A call that is asked about has been scored by the time that it goes on. */
	if (caller == FOR_SYSCALL)
		parts_leave(s, call, wanted || !noticed);
	if (!wanted) {
		/* No system call will report a ring's open. */
		if (caller == FOR_RING && call->opening)
			record_send(s, false);
		scratch_release(s);
		return GATE_PASS;
	}
	if (call->unsure && caller == FOR_SYSCALL && !creation_is_sure(s)) {
		scratch_release(s);
		return GATE_WAIT;
	}
	return file_ask(s, caller);
}

/*
 * A record has other names only for the target of a rename. If a rule names the source in another
 * mount, this moves the call there and returns true.
 */
__noinline int rename_source_alias(int index, struct file_call *call)
{
	struct scratch *s = NULL;

	/* Without a buffer the call itself is about to wait too. */
	if (call && lsm_holds(index, call->classes))
		s = file_begin(index, call->type);
	if (!call || !s)
		return false;
	__u64 mount = alias_find(s, call->mount, call->from, call->operations);

	scratch_release(s);
	if (mount)
		call->mount = mount;
	return mount != 0;
}

static __always_inline bool is_directory(struct inode *inode)
{
	return (PEEK(inode, inode, i_mode) & S_IFMT) == S_IFDIR;
}

static __always_inline struct file_call file_call_at(const struct path *folder, const void *dentry,
						     int type, int detail)
{
	static const __u8 operations[] = { [RECORD_OPEN] = ASK_WRITE,
					   [RECORD_DELETE] = ASK_DELETE,
					   [RECORD_RENAME] = ASK_RENAME,
					   [RECORD_CHANGE] = ASK_PLAIN_CHANGE };

	return (struct file_call){
		.mount = (__u64)folder->mnt,
		.dentry = (__u64)dentry,
		.type = type,
		.detail = detail,
		.classes = type == RECORD_DELETE ? 1 << ON_DELETE : 1 << ON_WRITE,
		.operations = operations[type],
		.as_given = true,
	};
}

static __always_inline struct file_call file_call_on(const struct path *path, int type, int detail)
{
	return file_call_at(path, path->dentry, type, detail);
}

#define ARGUMENT(number) ((void *)context[number])

LSM_HOOK(file_open, security_file_open)
{
	struct file *file = ARGUMENT(0);
	struct file_call call = file_call_on(&file->f_path, RECORD_OPEN, DETAIL_NONE);
	struct inode *inode = file->f_inode;
	__u32 flags = file->f_flags;

	/*
	 * A file without a name is decided when it gets one. Older overlays open a layer's file
	 * a second time, under their own name.
	 */
	if (flags & (O_EXEC_OPEN | O_NAMELESS) || inode != file->f_path.dentry->d_inode)
		return GATE_PASS;
	call.opening = true;
	if (file->f_mode & FMODE_CREATED) {
		/* That was decided as a creation, and a restart would find the file there. */
		call.flags = RECORD_WRITE | RECORD_CREATED;
		return lsm_caller(RECORD_OPEN) == FOR_RING ? gate_file(index, &call) : GATE_PASS;
	}
	if (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) {
		call.flags = RECORD_WRITE;
		if ((flags & O_ACCMODE) != O_WRONLY) {
			call.classes |= 1 << ON_READ;
			call.operations |= ASK_READ;
		}
		creation_is_off();
	} else {
		call.flags = is_directory(inode) ? RECORD_DIRECTORY : 0;
		call.classes = 1 << ON_READ;
		call.operations = ASK_READ;
	}
	return gate_file(index, &call);
}

LSM_HOOK(path_mknod, security_path_mknod)
{
	struct dentry *dentry = ARGUMENT(1);
	struct file_call call = file_call_at(ARGUMENT(0), dentry, RECORD_CHANGE, DETAIL_MKNOD);

	call.mode = (__u16)context[2];
	call.operations = ASK_SPECIAL_CHANGE;
	if ((call.mode & S_IFMT) == S_IFREG && lsm_caller(RECORD_CHANGE) != FOR_SYSCALL) {
		call.type = RECORD_OPEN;
		call.operations = ASK_WRITE;
		call.detail = DETAIL_NONE;
		call.mode = 0;
		call.flags = RECORD_WRITE | RECORD_CREATED;
		call.unsure = !dentry->d_hash.pprev;
	}
	return gate_file(index, &call);
}

LSM_HOOK(path_unlink, security_path_unlink)
{
	struct dentry *dentry = ARGUMENT(1);
	struct file_call call = file_call_at(ARGUMENT(0), dentry, RECORD_DELETE, DETAIL_NONE);

	/* Unlinking a folder fails anyway, and remove() tries that before rmdir(). */
	return is_directory(dentry->d_inode) ? GATE_PASS : gate_file(index, &call);
}

LSM_HOOK(path_rmdir, security_path_rmdir)
{
	struct file_call call = file_call_at(ARGUMENT(0), ARGUMENT(1), RECORD_DELETE, DETAIL_NONE);

	call.flags = RECORD_DIRECTORY;
	return gate_file(index, &call);
}

static __always_inline int gate_rename(int index, struct file_call *call)
{
	struct dentry *from = (void *)call->from;
	__u64 mount = call->mount;
	int state = rename_source_alias(index, call) ? gate_file(index, call) : GATE_PASS;

	call->mount = mount;
	call->brings_files = is_directory(BPF_CORE_READ(from, d_inode));
	return state == GATE_PASS ? gate_file(index, call) : state;
}

/* An exchange is a rename each way. */
LSM_HOOK(path_rename, security_path_rename)
{
	struct file_call call = file_call_at(ARGUMENT(2), ARGUMENT(1), RECORD_RENAME, DETAIL_NONE);

	call.classes = 1 << ON_WRITE | 1 << ON_DELETE;
	if (context[4] & RENAME_EXCHANGE) {
		call.from = context[3];
		call.as_given = false;

		int state = gate_rename(index, &call);

		if (state != GATE_PASS)
			return state;
	}
	call.from = context[1];
	call.dentry = context[3];
	call.as_given = true;
	return gate_rename(index, &call);
}

LSM_HOOK(path_link, security_path_link)
{
	struct file_call call = file_call_at(ARGUMENT(1), ARGUMENT(2), RECORD_CHANGE, DETAIL_LINK);

	call.from = context[0];
	return gate_file(index, &call);
}

LSM_HOOK(path_symlink, security_path_symlink)
{
	struct file_call call =
		file_call_at(ARGUMENT(0), ARGUMENT(1), RECORD_CHANGE, DETAIL_SYMLINK);

	struct dentry *link = (void *)call.dentry;
	const unsigned char *name = BPF_CORE_READ(link, d_name.name);
	char first = 0;

	/* Packages make links by the thousand, so only those with a hidden name are looked into. */
	bpf_probe_read_kernel(&first, 1, name);
	call.brings_files = first == '.';
	call.from = context[2];
	return gate_file(index, &call);
}

LSM_HOOK(path_truncate, security_path_truncate)
{
	struct file_call call = file_call_on(ARGUMENT(0), RECORD_CHANGE, DETAIL_TRUNCATE);

	return gate_file(index, &call);
}

/* Where the kernel has this hook, ftruncate() comes here and not to path_truncate. */
LSM_HOOK(file_truncate, security_file_truncate)
{
	struct file *file = ARGUMENT(0);
	struct file_call call = file_call_on(&file->f_path, RECORD_CHANGE, DETAIL_TRUNCATE);

	return gate_file(index, &call);
}

LSM_HOOK(path_chmod, security_path_chmod)
{
	struct file_call call = file_call_on(ARGUMENT(0), RECORD_CHANGE, DETAIL_CHMOD);

	call.mode = (__u16)context[1];
	if (call.mode & SPECIAL_MODE_BITS)
		call.operations = ASK_SPECIAL_CHANGE;
	return gate_file(index, &call);
}
