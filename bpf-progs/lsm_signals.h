/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The lsm gate on signals. Only a call that reaches a process outside the sandbox is asked about.
 *
 * For a group the kernel calls the hook once for each member, and the call succeeds if any got the
 * signal. So the first of these calls looks for a member outside, and the rest get the same answer.
 */
#pragma once

#include "bpf-progs/lsm.h"
#include "bpf-progs/signals.h"

#define TASKS_MAX (1 << 22) /* the kernel's own limit */

/* The id of a struct pid in the current task's pid namespace; zero if it has none there. */
__noinline int pid_as_seen(__u64 address)
{
	struct pid *own = BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid);
	__u32 level = BPF_CORE_READ(own, level);
	__u64 offset = bpf_core_field_offset(struct pid, numbers) +
		       (__u64)level * bpf_core_type_size(struct upid);
	struct upid *its = (void *)(address + offset), *ours = (void *)((__u64)own + offset);

	if (BPF_CORE_READ((struct pid *)address, level) < level ||
	    BPF_CORE_READ(its, ns) != BPF_CORE_READ(ours, ns))
		return 0;
	return BPF_CORE_READ(its, nr);
}

static __always_inline __u64 group_of(__u64 task)
{
	return (__u64)BPF_CORE_READ((struct task_struct *)task, signal, pids[PIDTYPE_PGID]);
}

/* By user ids alone. Where the kernel allows more, its hook shows that process itself. */
static __always_inline bool may_signal(struct task_struct *task)
{
	const struct cred *own = bpf_get_current_task_btf()->real_cred;
	__u32 uid = BPF_CORE_READ(task, real_cred, uid.val);
	__u32 saved = BPF_CORE_READ(task, real_cred, suid.val);

	return !own->euid.val || own->euid.val == uid || own->euid.val == saved ||
	       own->uid.val == uid || own->uid.val == saved;
}

/* A walk once round one of the kernel's lists of tasks. */
struct task_search {
	__u64 head, at, link_offset;
	__u64 group; /* a struct pid; if zero, the call's owner says which tasks are meant */
	struct signal_call call;
	int index;
	__u32 any; /* a task that the call means has been met */
	__u64 outside; /* of those outside the sandbox, the one with the lowest id */
};

__noinline int search_visit(struct task_search *search, __u64 address)
{
	struct task_struct *task = (void *)address;
	__u64 pid = (__u64)BPF_CORE_READ(task, thread_pid);
	bool meant;

	if (!search)
		return 0;
	if (search->call.flags & RECORD_TO_ALL)
		meant = pid_as_seen(pid) > 1;
	else if (search->group)
		meant = group_of(address) == search->group;
	else if (search->call.flags & RECORD_TO_GROUP)
		meant = pid_as_seen(group_of(address)) == search->call.owner;
	else
		meant = pid_as_seen(pid) == search->call.owner;
	if (!meant)
		return 0;
	search->any = true;
	/* Without memory it is a zombie or a thread of the kernel, which no signal disturbs. */
	if (search->call.flags && (!BPF_CORE_READ(task, mm) || !may_signal(task)))
		return 0;
	/* Inside BPF_CORE_READ(), our own struct would be looked for among the kernel's types. */
	struct task_struct *lowest = (void *)search->outside;

	if (lowest && BPF_CORE_READ(lowest, pid) < BPF_CORE_READ(task, pid))
		return 0;
	if (task_is_outside(address, search->index))
		search->outside = address;
	return 0;
}

static long search_step(__u64 step, struct task_search *search)
{
	struct list_head *link = (void *)search->at;

	search->at = (__u64)BPF_CORE_READ(link, next);
	if (search->at)
		search_visit(search, search->at - search->link_offset);
	return !search->at || search->at == search->head;
}

/* The walk ends with the task that it starts from. */
static __always_inline void search_list(struct task_search *search, __u64 task, __u64 link_offset)
{
	search->link_offset = link_offset;
	search->at = search->head = task + link_offset;
	bpf_loop(TASKS_MAX, search_step, search, 0);
}

static __always_inline void search_processes(struct task_search *search)
{
	search_list(search, (__u64)BPF_CORE_READ(bpf_get_current_task_btf(), group_leader),
		    bpf_core_field_offset(struct task_struct, tasks));
}

static __always_inline int ask_signal(int index, const struct signal_call *call, __u64 target)
{
	struct scratch *s = ask_begin(index, RECORD_SIGNAL, BY_LSM);

	if (!s)
		return GATE_WAIT;
	put_signal(s, call, target);
	return ask_finish(s);
}

/* The slot has no room for this class, and the lsm gate holds all classes or none. */
static __always_inline bool holds_signal_call(int index, struct signal_call *call, __u32 detail)
{
	struct slot *slot = slot_at(index);

	return slot && !slot->dormant && syscall_is_running(current_regs()) &&
	       signal_call_read(call) && call->detail == detail;
}

static __always_inline int gate_member(struct task_search *search, __u64 member, bool outside)
{
	struct gated_thread *thread = thread_get();

	if (!thread || thread->restarting)
		return GATE_WAIT;
	if (thread->signal_state & SIGNAL_REFUSED)
		return GATE_REFUSE;
	if (thread->signal_state & SIGNAL_ALLOWED ||
	    (thread->signal_state & SIGNAL_STAYS_INSIDE && !outside))
		return GATE_PASS;
	search->group = group_of(member);
	search_processes(search);
	if (!search->outside && !outside) {
		thread->signal_state |= SIGNAL_STAYS_INSIDE;
		return GATE_PASS;
	}
	int state = ask_signal(search->index, &search->call, search->outside ?: member);

	if (state == GATE_PASS)
		thread->signal_state |= SIGNAL_ALLOWED;
	if (state == GATE_REFUSE)
		thread->signal_state |= SIGNAL_REFUSED;
	return state;
}

LSM_HOOK(task_kill, security_task_kill)
{
	struct task_search search = { .index = index };
	__u64 target = address_of((void *)context[0]);

	if (!holds_signal_call(index, &search.call, DETAIL_KILL))
		return GATE_PASS;
	bool outside = task_is_outside(target, index);

	if (search.call.flags)
		return gate_member(&search, target, outside);
	return outside ? ask_signal(index, &search.call, target) : GATE_PASS;
}

/* A tracer can stop its tracee, and give it any signal. */
LSM_HOOK(ptrace_access_check, security_ptrace_access_check)
{
	struct signal_call call = { 0 };
	__u64 target = address_of((void *)context[0]);

	if (!holds_signal_call(index, &call, DETAIL_PTRACE) || !task_is_outside(target, index))
		return GATE_PASS;
	return ask_signal(index, &call, target);
}

/* A file's owner gets SIGIO or any other signal later on, when nothing can hold it any more. */
static __always_inline int gate_set_owner(int index)
{
	struct task_search search = { .index = index };

	if (!holds_signal_call(index, &search.call, DETAIL_SET_OWNER))
		return GATE_PASS;
	if (search.call.unreadable)
		return GATE_REFUSE;
	if (!search.call.owner)
		return GATE_PASS;
	/* A profiler names the threads of its own process, which the list of processes lacks. */
	if (!search.call.flags)
		search_list(&search, address_of(bpf_get_current_task_btf()),
			    bpf_core_field_offset(struct task_struct, thread_node));
	if (!search.any)
		search_processes(&search);
	/* What was not found may be a thread of any other process. */
	if (!search.outside && (search.any || search.call.flags))
		return GATE_PASS;
	return ask_signal(index, &search.call, search.outside);
}

LSM_HOOK(file_fcntl, security_file_fcntl)
{
	return gate_set_owner(index);
}

LSM_HOOK(file_ioctl, security_file_ioctl)
{
	return gate_set_owner(index);
}
