/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The end of a system call, where its result and the objects that it made are known. */
#pragma once

#include "bpf-progs/net.h"
#include "bpf-progs/signals.h"

#define SA_RESTART 0x10000000
#define STANDARD_SIGNALS 31
#define SIGNAL_DEFAULT 0
#define SIGNAL_IGNORED 1
/* SIGCHLD to SIGURG, and SIGWINCH: by default they stop a task or do nothing. */
#define HARMLESS_SIGNALS (0x7fULL << 17 | 1ULL << 28)

static __always_inline struct scratch *call_begin(int index, struct pt_regs *regs,
						  enum syscall call, long result)
{
	const struct call_layout *layout = layout_of(call);
	struct scratch *s = record_begin(index, layout->type);

	if (!s)
		return NULL;
	s->args.call = call;
	syscall_load(&s->args, regs);
	s->record.error = result < 0 ? -result : 0;
	s->record.detail = layout->detail;
	s->record.value = syscall_arg(&s->args, layout->value ?: layout->flags);
	return s;
}

static __always_inline int trace_call(struct scratch *s, int result, bool dormant)
{
	switch (s->record.type) {
	case RECORD_STATE:
		return trace_state(s);
	case RECORD_EXEC:
		return trace_failed_exec(s);
	case RECORD_PRIVILEGE:
		return trace_privilege(s, dormant);
	}
	if (dormant)
		return 0;
	switch (s->record.type) {
	case RECORD_OPEN:
		return trace_open(s, result);
	case RECORD_CONNECT:
	case RECORD_LISTEN:
		return trace_socket_call(s, result);
	default:
		return trace_change(s);
	}
}

/* Whether the first signal that waits for the process has a handler without SA_RESTART. */
__noinline int signal_will_interrupt(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 waiting = task->signal->shared_pending.signal.sig[0] & ~task->blocked.sig[0];
	__u64 actions =
		address_of(task->sighand) + bpf_core_field_offset(struct sighand_struct, action);
	__u64 index = 0;

	while (index < STANDARD_SIGNALS && !(waiting >> index & 1))
		index++;
	struct k_sigaction *action =
		(void *)(actions + index * bpf_core_type_size(struct k_sigaction));

	return index < STANDARD_SIGNALS &&
	       (__u64)BPF_CORE_READ(action, sa.sa_handler) > SIGNAL_IGNORED &&
	       !(BPF_CORE_READ(action, sa.sa_flags) & SA_RESTART);
}

/*
 * A signal has come in the microseconds before the keeper took an exec, and would make it fail with
 * EINTR, which no program expects of an exec, nor of a kill. A signal for the thread is delivered
 * before one for the process, so a SIGSTOP holds the thread while the collector makes the call
 * restart instead (collector/tracer/restart.h). That would disturb other threads, and a debugger is
 * in the way.
 */
__noinline int exec_interrupted(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot || slot->gates.by_class[ON_EXEC] != BY_SECCOMP || task->ptrace ||
	    task->signal->live.counter != 1 || task_pid(task) & PID_FOREIGN ||
	    !signal_will_interrupt())
		return 0;
	struct scratch *s = record_claim(index, RECORD_INTERRUPTED, true);

	if (!s)
		return 0;
	record_set_task(s, task);
	if (signal_self(SIGSTOP) && record_send(s, true))
		signal_self(SIGCONT);
	scratch_release(s);
	return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(__u64 *context)
{
	struct pt_regs *regs = (void *)context[0];
	enum syscall call = syscall_of(regs);

	if (call == SYS_NONE || is_routine_control(call))
		return 0;
	long result = (int)context[1];

	/* The restart code must never reach a program, even if its sandbox has just been forgotten.
	 */
	if (result == -ERESTARTNOINTR) {
		gate_force_restart();
		return 0;
	}
	if (result == -ERESTARTSYS &&
	    (layout_of(call)->type == RECORD_EXEC || layout_of(call)->detail == DETAIL_KILL))
		exec_interrupted();
	if (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK)
		return 0;
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot)
		return 0;
	if (layout_of(call)->type == RECORD_SIGNAL || call == SYS_ptrace)
		trace_signal_end(index, result);
	if (layout_of(call)->type == RECORD_SIGNAL)
		return 0;
	__u8 type = layout_of(call)->type;
	/* An exec that has worked has its record already. */
	struct scratch *s =
		type != RECORD_EXEC || result ? call_begin(index, regs, call, result) : NULL;

	if (s) {
		trace_call(s, result, slot->dormant);
		scratch_release(s);
	}
	if (slot->gates.any_lsm || type == RECORD_CONNECT || type == RECORD_EXEC)
		thread_forget(task_tid(bpf_get_current_task_btf()));
	return 0;
}

/*
 * A connect that a signal ends has sent its first packet and may yet succeed, but at sys_exit it
 * looks like one that will restart.
 */
SEC("tp_btf/signal_deliver")
int on_signal(__u64 *context)
{
	struct k_sigaction *action = (void *)context[2];
	struct pt_regs *regs = current_regs();
	__u64 signal = (__u32)context[0];

	if (syscall_numbered(syscall_interrupted(regs), regs) != SYS_connect)
		return 0;
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	if (!slot || slot->dormant)
		return 0;
	__u64 handler = (__u64)BPF_CORE_READ(action, sa.sa_handler);

	if (handler == SIGNAL_IGNORED ||
	    (handler == SIGNAL_DEFAULT ? signal < 64 && HARMLESS_SIGNALS >> signal & 1 :
					 BPF_CORE_READ(action, sa.sa_flags) & SA_RESTART))
		return 0;
	struct scratch *s = call_begin(index, regs, SYS_connect, -EINTR);

	if (s) {
		trace_destination(s, sock_of(s->args.at[0]), s->args.at[1], s->args.at[2]);
		scratch_release(s);
	}
	thread_forget(task_tid(bpf_get_current_task_btf()));
	return 0;
}
