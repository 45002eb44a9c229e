/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the hooks of the lsm gate share. They run after the kernel has looked a name up, and so ask
 * about the very object that the call will act on; a restart looks it up again, and an object that
 * has changed meanwhile is another question.
 */
#pragma once

#include "bpf-progs/gate.h"

#define LSM_PROGRAM(section, name, body)                                 \
	SEC(section) int name(__u64 *context)                            \
	{                                                                \
		int index = lsm_slot();                                  \
                                                                         \
		return index < 0 ? 0 : lsm_return(body(context, index)); \
	}

/*
 * Each hook is built twice: for the BPF LSM, and to modify the return value of the function that
 * calls the LSMs. The collector loads one set. The body returns an enum gate_state.
 */
#define LSM_HOOK(hook, function)                                           \
	static __always_inline int hook##_body(__u64 *context, int index); \
	LSM_PROGRAM("lsm/" #hook, lsm_##hook, hook##_body)                 \
	LSM_PROGRAM("fmod_ret/" #function, ret_##hook, hook##_body)        \
	static __always_inline int hook##_body(__u64 *context, int index)

/*
 * The kernel runs the newest program on a hook first, so generations cannot hand over there as they
 * do on a tracepoint. During a takeover both act: they ask the same question, which is sent once.
 */
__noinline int slot_in_any_generation(void)
{
	return slot_of_current_as(true);
}

/* The current task's slot, if this gate holds any class for it. */
static __always_inline int lsm_slot(void)
{
	int index = slot_in_any_generation();
	struct slot *slot = slot_at(index);

	return slot && slot->gates.any_lsm ? index : NO_SLOT;
}

/* Whether it holds one of a mask of classes. No branch is taken for each, to spare the verifier. */
static __always_inline bool lsm_holds(int index, __u32 classes)
{
	struct slot *slot = slot_at(index);
	__u32 held = 0;

	/* A dormant sandbox's first exec is its own command. */
	if (!slot || (slot->dormant && classes != 1 << ON_EXEC))
		return false;
	for (int class = 0; class < ON_COUNT; class ++) {
		__u32 other = (slot->gates.by_class[class] ^ BY_LSM) - 1U;

		barrier_var(other);
		held |= other >> 31 << class;
	}
	return held & classes;
}

/* The verifier wants to see that a hook returns zero or an errno. */
static __always_inline long lsm_return(int state)
{
	if (state == GATE_PASS)
		return 0;
	long err = gate_errno(state);

	/* This bounds err from both sides, in assembly so that the compiler cannot drop it. */
	asm volatile("if %0 s<= 0 goto +1; %0 = %1; if %0 s>= %2 goto +1; %0 = %1"
		     : "+r"(err)
		     : "i"(-EPERM), "i"(-ERESTARTNOINTR));
	return err;
}

enum lsm_caller {
	FOR_SYSCALL, /* a system call of the hook's own kind, which can restart */
	FOR_RING, /* an io_uring request, which cannot */
	FOR_KERNEL, /* a step of another call: the truncation in an open, the node of a bind */
};

/* Tells on whose behalf a hook runs. An io_uring request can also run in the task that submitted
 * it, between system calls and during an exec. */
__noinline int lsm_caller(int type)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = current_regs();
	__u8 running = layout_of(restartable_call())->type;

	if (task->flags & PF_IO_WORKER)
		return FOR_RING;
	if (running == type && syscall_is_running(regs))
		return FOR_SYSCALL;
	if (!bpf_core_field_exists(task->io_uring) || !task->io_uring)
		return FOR_KERNEL;
	if (!syscall_is_running(regs) || syscall_drives_ring(regs) || running == RECORD_EXEC)
		return FOR_RING;
	return FOR_KERNEL;
}

/* Fails a ring's request closed. No system call will report it, so its record goes out here. */
static __always_inline int lsm_refuse_ring(struct scratch *s)
{
	s->record.gate = BY_NONE;
	s->record.error = EPERM;
	record_finish(s, true);
	return GATE_REFUSE;
}
