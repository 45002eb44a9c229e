/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The trace of signals. A system call that signals processes outside its sandbox makes one record,
 * about the first of them. Any other call that a gate could have held ends in a record without a
 * target, which is no event: it tells the collector that the call is over.
 */
#pragma once

#include "bpf-progs/process.h"

#define SIGURG 23
#define SIGIO 29
#define SI_TIMER (-2)
#define SEND_SIG_NOINFO 0
#define SEND_SIG_PRIV 1
#define F_SETOWN 8
#define F_SETOWN_EX 15
#define F_OWNER_PGRP 2
#define FIOSETOWN 0x8901
#define SIOCSPGRP 0x8902
#define PIDFD_SIGNAL_PROCESS_GROUP 4

struct signal_call {
	__u32 signal, detail;
	__u32 flags; /* RECORD_TO_GROUP or RECORD_TO_ALL */
	int owner; /* for DETAIL_SET_OWNER: a process or a group, as the caller numbers them */
	__u32 unreadable;
};

static __always_inline bool owner_read(struct signal_call *out, enum syscall call, __u32 command,
				       __u64 value)
{
	struct {
		int type, id;
	} owner = { 0, (int)value };

	if (call == SYS_fcntl && command == F_SETOWN_EX)
		out->unreadable = bpf_probe_read_user(&owner, sizeof(owner), (void *)value);
	else if (call == SYS_ioctl && (command == FIOSETOWN || command == SIOCSPGRP))
		out->unreadable = bpf_probe_read_user(&owner.id, sizeof(owner.id), (void *)value);
	else if (call != SYS_fcntl || command != F_SETOWN)
		return false;
	out->signal = SIGIO;
	out->detail = DETAIL_SET_OWNER;
	out->owner = owner.id < 0 ? -owner.id : owner.id;
	if (owner.id < 0 || owner.type == F_OWNER_PGRP)
		out->flags = RECORD_TO_GROUP;
	return true;
}

/* Programs call fcntl and ioctl all the time, and hardly ever to give a file an owner. */
static __always_inline bool is_routine_control(enum syscall call)
{
	struct syscall_args args = { 0 };

	if (call != SYS_fcntl && call != SYS_ioctl)
		return false;
	syscall_load(&args, current_regs());

	__u32 command = args.at[1];

	if (call == SYS_fcntl)
		return command != F_SETOWN && command != F_SETOWN_EX;
	return command != FIOSETOWN && command != SIOCSPGRP;
}

/* Describes the current system call. False unless it is one that the gates look at. */
__noinline int signal_call_read(struct signal_call *out)
{
	enum syscall call = restartable_call();
	const struct call_layout *layout = layout_of(call);
	struct syscall_args args = { 0 };

	if (!out || (layout->type != RECORD_SIGNAL && call != SYS_ptrace))
		return false;
	syscall_load(&args, current_regs());

	int whom = syscall_arg(&args, layout->dir);
	__u32 flags = syscall_arg(&args, layout->flags);
	__u64 value = syscall_arg(&args, layout->value);

	*out = (struct signal_call){ .signal = value, .detail = layout->detail };
	if (layout->detail == DETAIL_SET_OWNER)
		return owner_read(out, call, flags, value);
	if (call == SYS_ptrace) {
		out->signal = SIGSTOP;
		return value == PTRACE_ATTACH || value == PTRACE_SEIZE;
	}
	if (call == SYS_kill && whom <= 0)
		out->flags = whom == -1 ? RECORD_TO_ALL : RECORD_TO_GROUP;
	if (call == SYS_pidfd_send_signal && flags & PIDFD_SIGNAL_PROCESS_GROUP)
		out->flags = RECORD_TO_GROUP;
	/* Go preempts its threads with SIGURG, which a process ignores unless it asks for it. */
	return out->signal && !(call == SYS_tgkill && out->signal == SIGURG);
}

__noinline int task_is_outside(__u64 task, int index)
{
	struct slot_walk walk = {
		.cgroup = (__u64)BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp),
	};

	return slot_walk_as(&walk, cgroup_step, true) != index;
}

/* Fills a record that has no parts yet. task is zero if the target could not be found. */
__noinline int put_signal(struct scratch *s, const struct signal_call *call, __u64 task)
{
	struct task_struct *leader = BPF_CORE_READ((struct task_struct *)task, group_leader);
	struct task_id id = { .start = BPF_CORE_READ(leader, start_boottime) / TICK_NS,
			      .pid = BPF_CORE_READ(leader, pid) };

	if (!s || !call)
		return -EINVAL;
	if (settings.pid_namespace)
		id.pid = tid_in_namespace((__u64)leader);
	s->record.value = call->signal;
	s->record.detail = call->detail;
	s->record.flags = call->flags;
	put_exe(s, (__u64)BPF_CORE_READ((struct task_struct *)task, mm, exe_file));
	PUT_STRUCT(s, PART_TASK, id);
	return 0;
}

/* A timer or a device can interrupt the system call, and send a signal of its own. */
static __always_inline bool is_from_a_process(__u64 info)
{
	/* Newer kernels pass no siginfo for a plain kill(). */
	if (info == SEND_SIG_NOINFO)
		return true;
	int code = BPF_CORE_READ((struct kernel_siginfo *)info, si_code);

	return info != SEND_SIG_PRIV && code <= 0 && code != SI_TIMER;
}

SEC("tp_btf/signal_generate")
int on_signal_sent(__u64 *context)
{
	struct signal_call call = { 0 };

	if (layout_of(restartable_call())->detail != DETAIL_KILL)
		return 0;
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant)
		return 0;
	__u64 target = address_of((void *)context[2]);

	if (!syscall_is_running(current_regs()) || !signal_call_read(&call) ||
	    call.signal != (__u32)context[0] ||
	    !is_from_a_process(address_of((void *)context[1])) || !task_is_outside(target, index))
		return 0;
	struct gated_thread *thread = thread_get();

	if (thread && thread->signal_state & SIGNAL_TRACED)
		return 0;
	if (thread)
		thread->signal_state |= SIGNAL_TRACED;
	struct scratch *s = record_begin(index, RECORD_SIGNAL);

	if (s) {
		put_signal(s, &call, target);
		record_finish(s, true);
	}
	return 0;
}

/* At the end of any system call that signal_call_read() could accept. */
__noinline int trace_signal_end(int index, long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct signal_call call = { 0 };
	struct slot *slot = slot_at(index);

	if (!slot || !signal_call_read(&call))
		return 0;
	struct gated_thread *thread = thread_find(task, task_tid(task));
	bool traced = thread && thread->signal_state & SIGNAL_TRACED;
	struct scratch *s = traced || slot->dormant ? NULL : record_begin(index, RECORD_SIGNAL);

	thread_forget(task_tid(task));
	if (s) {
		s->record.error = result < 0 ? -result : 0;
		record_finish(s, false);
	}
	return 0;
}
