/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The life of a process: fork, exec with its check against what was allowed, and exit. */
#pragma once

#include "bpf-progs/files.h"
#include "bpf-progs/gate.h"

#define ARGV_BUFFERS 4
#define ENDED_SLOTS 1024

/* Arguments gathered from an exec's caller. */
struct argv_buffer {
	__u32 busy;
	__u32 narrow;
	__u64 pointer; /* the address of the next one */
	__u64 text; /* how far the current argument has been read, or zero */
	__u32 len;
	__u32 whole;
	__u8 bytes[ARGV_BYTES + PATH_BYTES];
};

MAP(own_argv, ARRAY, __u32, struct argv_buffer, ARGV_BUFFERS, 0);
MAP(own_ended, ARRAY, __u32, __u64, ENDED_SLOTS, 0);

static long argv_step(__u64 step, struct argv_buffer **context)
{
	struct argv_buffer *buffer = *context;
	__u64 len = buffer->len;

	if (!buffer->text) {
		__u32 width = buffer->narrow ? 4 : 8;

		if (bpf_probe_read_user(&buffer->text, width, (void *)buffer->pointer))
			return 1;
		buffer->pointer += width;
		buffer->whole = !buffer->text;
	}
	if (buffer->whole || len >= ARGV_BYTES)
		return 1;
	long got = user_string_read(&buffer->bytes[AT_MOST(len, ARGV_BYTES)], PATH_BYTES,
				    buffer->text);

	if (got <= 0)
		return 1;
	/* A full read ends in a NUL of the helper's own. */
	buffer->text = got == PATH_BYTES ? buffer->text + got - 1 : 0;
	buffer->len += got == PATH_BYTES ? got - 1 : got;
	return 0;
}

/*
 * Makes the caller's argv the record's. Returns the buffer for argv_release(), or -EBUSY: the
 * record then has none, and says that it is cut.
 */
__noinline int argv_gather(struct scratch *s, __u64 pointers, int narrow)
{
	struct argv_buffer *buffer = NULL;
	int index;

	if (!s)
		return -EINVAL;
	s->record.flags |= RECORD_ARGV_CUT;
	for (index = 0; index < ARGV_BUFFERS; index++) {
		buffer = array_at(&own_argv, index);
		if (buffer && !__sync_val_compare_and_swap(&buffer->busy, 0, 1))
			break;
	}
	if (!buffer || index == ARGV_BUFFERS)
		return -EBUSY;
	buffer->narrow = narrow;
	buffer->pointer = pointers;
	buffer->text = 0;
	buffer->len = 0;
	buffer->whole = !pointers;
	if (pointers)
		bpf_loop(ARGV_BYTES + 1, argv_step, &buffer, 0);
	if (buffer->whole && buffer->len <= ARGV_BYTES)
		s->record.flags &= ~RECORD_ARGV_CUT;
	s->argv.address = (__u64)buffer->bytes;
	s->argv.len = buffer->len < ARGV_BYTES ? buffer->len : ARGV_BYTES;
	s->argv.user = false;
	return index;
}

static __always_inline void argv_release(int index)
{
	struct argv_buffer *buffer = array_at(&own_argv, index);

	if (buffer)
		__sync_lock_test_and_set(&buffer->busy, 0);
}

/* A search of PATH fails many times for each exec: that is no event, unless a gate allowed it. */
__noinline int trace_failed_exec(struct scratch *s)
{
	if (!s || !s->record.error)
		return 0;
	struct gated_thread *thread = thread_find(bpf_get_current_task_btf(), s->record.tid);

	if ((s->record.error == ENOENT || s->record.error == ENOTDIR) &&
	    !(thread && thread->expectation))
		return 0;
	put_target(s);
	int buffer = argv_gather(s, s->record.value, s->args.narrow);

	record_send(s, false);
	argv_release(buffer);
	return 0;
}

static __always_inline void member_set(struct scratch *s, struct task_struct *task)
{
	struct member member = { .cgroup_id = s->record.cgroup_id, .start = task_start(task) };
	__u32 pid = task_pid(task);
	const struct member *known = bpf_map_lookup_elem(&members, &pid);

	/* At an exec it is nearly always there, and an update would allocate. */
	if (!known || known->cgroup_id != member.cgroup_id || known->start != member.start)
		bpf_map_update_elem(&members, &pid, &member, BPF_ANY);
}

/* Adds EXE, which must be the record's first part. */
__noinline int put_exe(struct scratch *s, __u64 file)
{
	if (!s || !file)
		return 0;
	struct dentry *dentry = PEEK(file, file, f_path.dentry);

	put_file(s, PART_EXE, (void *)file);
	if (!PEEK_ADDRESS(dentry, dentry, d_hash.pprev))
		((struct part *)s->bytes)->flags |= PART_UNLINKED;
	return 0;
}

static __always_inline __u64 pipe_of(int fd)
{
	struct file *file = (void *)file_of(fd);
	struct inode *inode = PEEK(file, file, f_inode);
	struct super_block *file_system = PEEK(inode, inode, i_sb);

	if (PEEK(super_block, file_system, s_magic) != PIPEFS_MAGIC)
		return 0;
	return PEEK(inode, inode, i_ino);
}

__noinline int put_pipes(struct scratch *s)
{
	struct pipes pipes = { pipe_of(0), pipe_of(1) };

	if (s && pipes.in | pipes.out)
		PUT_STRUCT(s, PART_PIPES, pipes);
	return 0;
}

/* Makes the current task's arguments the record's. Returns their whole length. */
static __always_inline __u32 argv_of_current(struct scratch *s)
{
	struct mm_struct *mm = bpf_get_current_task_btf()->mm;
	__u64 len = mm->arg_end - mm->arg_start;

	if (len > ARGV_BYTES)
		s->record.flags |= RECORD_ARGV_CUT;
	s->argv = (struct span){ mm->arg_start, len < ARGV_BYTES ? len : ARGV_BYTES, true };
	return len;
}

/* The arguments are in the task's memory, which only the task and its forking parent can read. */
static __always_inline void trace_join(int index, struct task_struct *task, bool same_memory)
{
	struct scratch *s = record_claim(index, RECORD_JOIN, false);

	if (!s) {
		count_loss(index, RECORD_JOIN);
		return;
	}
	record_set_task(s, task);
	member_set(s, task);
	put_exe(s, address_of(task->mm->exe_file));
	put_cwd(s, PART_CWD, task);
	put_task(s, task->real_parent);
	if (same_memory)
		argv_of_current(s);
	record_finish(s, !same_memory);
}

static __always_inline bool argv_is_listed(struct scratch *s, const struct gated_thread *thread,
					   __u64 digest, bool is_cut)
{
	struct call_key key = { thread->serial, thread->argv_digest, s->record.tid, 0 };

	key = argv_key(key, digest, is_cut);
	return bpf_map_lookup_elem(&calls, &key);
}

/* Whether the exec is not the one that a gate allowed. What cannot be read counts as a match. */
__noinline int exec_differs(struct scratch *s, __u64 file, __u32 argv_len, int interpreted)
{
	struct gated_thread *thread =
		s ? thread_find(bpf_get_current_task_btf(), s->record.tid) : NULL;

	if (!s || !thread || thread->expectation == EXPECT_NOTHING)
		return false;
	if (thread->expectation == EXPECT_INTERPRETED)
		return !interpreted;
	struct span argv = s->argv;

	if (argv.len > ARGV_DIGESTED)
		argv.len = ARGV_DIGESTED;
	if (thread->expectation == EXPECT_LISTED)
		return !digest_span(s, argv) && !argv_is_listed(s, thread, 0, false) &&
		       !argv_is_listed(s, thread, s->digest, argv_len > ARGV_BYTES);
	if (argv_len != thread->identity.argv_len ||
	    (!digest_span(s, argv) && s->digest != thread->argv_digest))
		return true;

	struct inode *inode = PEEK(file, file, f_inode);
	struct super_block *file_system = PEEK(inode, inode, i_sb);
	struct part *exe = (struct part *)s->bytes;

	/* On overlayfs and btrfs stat() tells other numbers than the kernel keeps. */
	if (PEEK(inode, inode, i_ino) == thread->identity.inode &&
	    PEEK(super_block, file_system, s_dev) == thread->identity.device)
		return false;
	return !(exe->flags & PART_CUT) &&
	       !digest_span(s, (struct span){ .address = (__u64)(exe + 1), .len = exe->len }) &&
	       s->digest != thread->exe_digest;
}

/* A thread that execs takes over the leader's id. The kernel tells its old id only as the host sees
 * it. */
static __always_inline void exec_set_thread(struct scratch *s, struct task_struct *task,
					    int old_tid)
{
	if (!settings.pid_namespace)
		s->record.tid = old_tid;
	else if (old_tid != task->pid)
		s->record.flags |= RECORD_THREAD_LOST;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct linux_binprm *binprm = (void *)context[2];
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot)
		return 0;
	slot->dormant = false;
	struct scratch *s = record_begin(index, RECORD_EXEC);

	if (!s)
		return 0;
	__u64 file = PEEK_ADDRESS(linux_binprm, binprm, file);
	__u64 name = PEEK_ADDRESS(linux_binprm, binprm, filename);
	__u64 interpreter = PEEK_ADDRESS(linux_binprm, binprm, interp);

	exec_set_thread(s, task, context[1]);
	member_set(s, task);
	put_exe(s, file);
	if (exec_differs(s, file, argv_of_current(s), interpreter != name) &&
	    !bpf_send_signal(SIGKILL))
		s->record.flags |= RECORD_KILLED;

	struct gated_thread *thread = thread_find(task, s->record.tid);
	struct kernel_lease *lease = lease_at(index);
	__u32 expectation = thread ? thread->expectation : EXPECT_NOTHING;

	/* A gate has had this exec scored, or has passed it as one that no rule matches. */
	if (expectation && !(s->record.flags & RECORD_KILLED))
		s->news = NEWS_NONE;
	thread_forget(s->record.tid);

	put_string(s, PART_PATH, name, false);
	if (interpreter != name)
		put_string(s, PART_INTERPRETER, interpreter, false);
	if (PEEK_ADDRESS(linux_binprm, binprm, fdpath))
		s->record.flags |= RECORD_BY_FD;
	put_cwd(s, PART_CWD, task);
	put_task(s, task->real_parent);
	put_pipes(s);
	record_finish(s,
		      slot->gates.by_class[ON_EXEC] == BY_NONE || s->record.flags & RECORD_KILLED);
	if (lease && expectation == EXPECT_LEASED)
		__sync_fetch_and_add(&lease->execs_traced, 1);
	return 0;
}

static __always_inline void trace_leave(int index, struct task_struct *task, const char *to)
{
	struct slot *slot = slot_at(index);
	enum record_type type = slot && slot->dormant ? RECORD_GONE : RECORD_PRIVILEGE;
	struct scratch *s = record_claim(index, type, false);
	__u32 pid = task_pid(task);

	bpf_map_delete_elem(&members, &pid);
	if (!s) {
		count_loss(index, type);
		return;
	}
	record_set_task(s, task);
	s->record.detail = DETAIL_LEAVE_CGROUP;
	if (to)
		put_string(s, PART_PATH, address_of(to), false);
	record_finish(s, true);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context)
{
	struct task_struct *parent = (void *)context[0], *child = (void *)context[1];

	if (child->pid != child->tgid)
		return 0;
	int from = slot_of_current(), to = from;

	/* clone3() can put the child in any cgroup. */
	if (child->cgroups != parent->cgroups)
		to = slot_of_cgroup((__u64)BPF_CORE_READ(child, cgroups, dfl_cgrp));
	if (from != NO_SLOT) {
		struct scratch *s = record_begin(from, RECORD_FORK);

		if (s) {
			member_set(s, child);
			put_task(s, child);
			s->news = NEWS_NONE;
			record_finish(s, false);
		}
	}
	if (from != to && from != NO_SLOT)
		trace_leave(from, child, NULL);
	if (from != to && to != NO_SLOT)
		trace_join(to, child, true);
	return 0;
}

/* Two threads that end together can both find that none is left. */
static __always_inline bool first_to_tell_end(struct task_struct *task)
{
	__u64 *ended = array_at(&own_ended, (__u32)task->tgid % ENDED_SLOTS);
	__u64 id = task->group_leader->start_boottime ^ task->tgid;

	return !ended || __sync_lock_test_and_set(ended, id) != id;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct signal_struct *signal = task->signal;
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot)
		return 0;
	thread_forget(task_tid(task));
	if (signal->live.counter || !first_to_tell_end(task))
		return 0;
	__u32 pid = task_pid(task);
	struct scratch *s = record_begin(index, slot->dormant ? RECORD_GONE : RECORD_EXIT);

	bpf_map_delete_elem(&members, &pid);
	if (!s)
		return 0;
	s->record.value =
		signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;

	struct kernel_lease *lease = lease_at(index);

	if (lease && lease->quiet_exits && !s->record.value)
		s->news = NEWS_NONE;
	record_finish(s, false);
	return 0;
}
