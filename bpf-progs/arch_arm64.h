/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * All that is particular to arm64 (see arch.h). Its registers say less than those of x86-64. The
 * first argument and the result share one, so a call that returns its own first argument looks as
 * if it still ran. And a call that may restart is forgotten before its signal is delivered. In
 * these two cases the end of a call leaves a note on the thread, which its next call takes away.
 */
#pragma once

#include "bpf-progs/scope.h"
#include "bpf-progs/syscalls.h"

#define PSR_MODE32_BIT 0x10
#define INSTRUCTION_BYTES 4 /* at most */

struct pt_regs {
	__u64 regs[31], pc, pstate, orig_x0;
	__s32 syscallno;
} __attribute__((preserve_access_index));

struct ended_call {
	__u64 pc; /* after the instruction that made the call; 0 if this is no note */
	__s32 number, result;
};

MAP(ended_calls, TASK_STORAGE, int, struct ended_call, 0, BPF_F_NO_PREALLOC);

static __always_inline struct ended_call *ended_call_get(__u64 flags)
{
	return bpf_task_storage_get(&ended_calls, bpf_get_current_task_btf(), NULL, flags);
}

SEC("tp_btf/sys_exit")
int on_call_end(__u64 *context)
{
	struct pt_regs *regs = (void *)context[0];
	struct task_struct *task = bpf_get_current_task_btf();
	long result = context[1];
	/* Only io_uring does gated work on the way out of a call. */
	bool looks_running = regs->regs[0] == regs->orig_x0 &&
			     bpf_core_field_exists(task->io_uring) && task->io_uring;

	if ((result != -ERESTARTSYS && !looks_running) || slot_of_current() < 0)
		return 0;
	struct ended_call *note = ended_call_get(BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (note)
		*note = (struct ended_call){ regs->pc, regs->syscallno, (__s32)result };
	return 0;
}

/* Only a task in a sandbox ever has a note. */
SEC("tp_btf/sys_enter")
int on_call_start(__u64 *context)
{
	struct ended_call *note = ended_call_get(0);

	if (note)
		note->pc = 0;
	return 0;
}

static __always_inline __u32 syscall_number(struct pt_regs *regs)
{
	return regs->syscallno;
}

static __always_inline bool in_32bit_call(struct pt_regs *regs)
{
	return regs->pstate & PSR_MODE32_BIT;
}

static __always_inline bool syscall_is_running(struct pt_regs *regs)
{
	if (regs->syscallno < 0 || regs->regs[0] != regs->orig_x0)
		return false;
	struct ended_call *note = ended_call_get(0);

	return !note || !note->pc;
}

/* The kernel has already stepped back to the call's instruction. In a handler it is elsewhere. */
static __always_inline int syscall_interrupted(struct pt_regs *regs)
{
	struct ended_call *note = ended_call_get(0);

	if (!note || note->result != -ERESTARTSYS || note->pc - regs->pc - 1 >= INSTRUCTION_BYTES)
		return -1;
	return note->number;
}

static __always_inline void syscall_load(struct syscall_args *args, struct pt_regs *regs)
{
	volatile __u64 *at = args->at;
	__u64 width = in_32bit_call(regs) ? 0xffffffff : ~0ULL;

	args->narrow = in_32bit_call(regs);
	at[0] = regs->orig_x0 & width;
	at[1] = regs->regs[1] & width;
	at[2] = regs->regs[2] & width;
	at[3] = regs->regs[3] & width;
	at[4] = regs->regs[4] & width;
	at[5] = regs->regs[5] & width;
}
