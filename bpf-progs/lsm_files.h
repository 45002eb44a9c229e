/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The lsm gate on files. Only a path that the sandbox's filter picks out is asked about. */
#pragma once

#include "bpf-progs/lsm.h"
#include "bpf-progs/lsm_filter.h"

#define O_WRONLY 01
#define O_EXEC_OPEN 040 /* the kernel's own flag on the files that an exec opens */
#define O_NAMELESS 020000000 /* O_TMPFILE */
#define S_IFREG 0100000
#define RENAME_EXCHANGE 2
#define MNT_NS_INTERNAL ((__u64)-EINVAL)

struct file_call {
	__u64 mount, dentry;
	__u64 from; /* a dentry in the same mount; for a symlink, its text */
	__u32 type, detail, flags, mode;
	__u32 classes;
	__u16 unsure; /* a creation whose name has not been looked up yet */
	__u16 opening; /* an open that has passed the kernel's own checks */
};

/*
 * Fills the record, and returns whether it needs a verdict. s->scan.ask is left with the classes
 * for which a rule names its path.
 */
__noinline int put_file_call(struct scratch *s, const struct file_call *call)
{
	__u32 wanted = 0;

	if (!s || !call)
		return true;
	s->record.parts = 0;
	s->record.detail = call->detail;
	s->record.flags = call->flags;
	s->record.value = call->mode;
	if (call->detail == DETAIL_SYMLINK) {
		put_string(s, PART_FROM, call->from, false);
	} else if (call->from) {
		s->walk.mount = call->mount;
		s->walk.dentry = call->from;
		wanted = put_filtered(s, PART_FROM);
	}
	s->walk.mount = call->mount;
	s->walk.dentry = call->dentry;
	return ((wanted | put_filtered(s, PART_PATH)) & call->classes) != 0;
}

/*
 * An open with O_CREAT calls the creation's hook before it looks up a name that is not cached, and
 * ignores an error from it if the file is there. So the first answer is a restart, with no
 * question: if the call comes back here without having opened the file, it really is a creation.
 */
__noinline int creation_is_sure(struct scratch *s, const struct file_call *call)
{
	struct gated_thread *thread = thread_get();

	if (!s || !thread)
		return false;
	put_file_call(s, call);
	digest_span(s, (struct span){ .address = (__u64)s->bytes, .len = s->record.parts });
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
	if (s)
		record_set_task(s, bpf_get_current_task_btf());
	return s;
}

/* Asks about the call under its name in call->mount. Releases the buffer. */
static __always_inline int file_ask(struct scratch *s, const struct file_call *call, int caller)
{
	put_file_call(s, call);
	if (caller == FOR_RING)
		return lsm_refuse_ring(s);
	s->record.gate = BY_LSM;
	return ask_finish(s);
}

/* Another name of the file that a rule objects to, unless one objects to the caller's own. */
static __always_inline __u64 file_alias(struct scratch *s, const struct file_call *call)
{
	__u32 classes = s->scan.ask & call->classes ? 0 : call->classes;
	__u64 alias = alias_find(s, call->mount, call->dentry, classes);

	if (alias || call->type != RECORD_RENAME)
		return alias;
	return alias_find(s, call->mount, call->from, classes);
}

__noinline int gate_file(int index, const struct file_call *call)
{
	/* Pipes and memfds are on internal mounts, and so are an overlay's layers. */
	if (!call || !lsm_holds(index, call->classes) ||
	    namespace_of(mount_of(call->mount)) == MNT_NS_INTERNAL)
		return GATE_PASS;
	int caller = lsm_caller(call->type), busy = caller == FOR_RING ? GATE_REFUSE : GATE_WAIT;

	if (caller == FOR_KERNEL)
		return GATE_PASS;
	struct scratch *s = file_begin(index, call->type);

	if (!s)
		return busy;
	bool wanted = put_file_call(s, call);
	struct file_call aliased = *call;

	aliased.mount = file_alias(s, call);
	if (!wanted && !aliased.mount) {
		/* No system call will report a ring's open. */
		if (caller == FOR_RING && call->opening && !put_file_call(s, call))
			record_send(s, false);
		scratch_release(s);
		return GATE_PASS;
	}
	if (call->unsure && caller == FOR_SYSCALL && !creation_is_sure(s, call)) {
		scratch_release(s);
		return GATE_WAIT;
	}
	int state = file_ask(s, aliased.mount ? &aliased : call, caller);

	if (state != GATE_PASS || !wanted || !aliased.mount)
		return state;
	s = file_begin(index, call->type);
	return s ? file_ask(s, call, caller) : busy;
}

static __always_inline bool is_directory(struct inode *inode)
{
	return (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFDIR;
}

static __always_inline struct file_call file_call_at(const struct path *folder, const void *dentry,
						     int type, int detail)
{
	return (struct file_call){
		.mount = (__u64)folder->mnt,
		.dentry = (__u64)dentry,
		.type = type,
		.detail = detail,
		.classes = type == RECORD_DELETE ? 1 << ON_DELETE : 1 << ON_WRITE,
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
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u32 flags = file->f_flags;

	/*
	 * A file without a name is decided when it gets one. Older overlays open a layer's file
	 * a second time, under their own name.
	 */
	if (flags & (O_EXEC_OPEN | O_NAMELESS) ||
	    inode != BPF_CORE_READ(file, f_path.dentry, d_inode))
		return GATE_PASS;
	call.opening = true;
	if (file->f_mode & FMODE_CREATED) {
		/* That was decided as a creation, and a restart would find the file there. */
		call.flags = RECORD_WRITE | RECORD_CREATED;
		return lsm_caller(RECORD_OPEN) == FOR_RING ? gate_file(index, &call) : GATE_PASS;
	}
	if (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) {
		call.flags = RECORD_WRITE;
		call.classes |= (flags & O_ACCMODE) == O_WRONLY ? 0 : 1 << ON_READ;
		creation_is_off();
	} else {
		call.flags = is_directory(inode) ? RECORD_DIRECTORY : 0;
		call.classes = 1 << ON_READ;
	}
	return gate_file(index, &call);
}

LSM_HOOK(path_mknod, security_path_mknod)
{
	struct dentry *dentry = ARGUMENT(1);
	struct file_call call = file_call_at(ARGUMENT(0), dentry, RECORD_CHANGE, DETAIL_MKNOD);

	call.mode = (__u16)context[2];
	if ((call.mode & S_IFMT) == S_IFREG && lsm_caller(RECORD_CHANGE) != FOR_SYSCALL) {
		call.type = RECORD_OPEN;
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

	/* That fails by itself, and remove() tries it before rmdir(). */
	return is_directory(BPF_CORE_READ(dentry, d_inode)) ? GATE_PASS : gate_file(index, &call);
}

LSM_HOOK(path_rmdir, security_path_rmdir)
{
	struct file_call call = file_call_at(ARGUMENT(0), ARGUMENT(1), RECORD_DELETE, DETAIL_NONE);

	call.flags = RECORD_DIRECTORY;
	return gate_file(index, &call);
}

/* An exchange is a rename each way. */
LSM_HOOK(path_rename, security_path_rename)
{
	struct file_call call = file_call_at(ARGUMENT(2), ARGUMENT(3), RECORD_RENAME, DETAIL_NONE);

	call.from = context[1];
	call.classes = 1 << ON_WRITE | 1 << ON_DELETE;
	if (context[4] & RENAME_EXCHANGE) {
		struct file_call back = call;

		back.dentry = call.from;
		back.from = call.dentry;
		int state = gate_file(index, &back);

		if (state != GATE_PASS)
			return state;
	}
	return gate_file(index, &call);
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
	return gate_file(index, &call);
}
