/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Which system call a task is in. Each architecture's header supplies these:
 *
 *	syscall_number(regs)       the call's number
 *	in_32bit_call(regs)        whether that is a number of the 32-bit ABI
 *	syscall_load(args, regs)   the call's arguments
 *	syscall_is_running(regs)   false on the way out of the call, and in an interrupt
 *	syscall_interrupted(regs)  as a signal is delivered: the number of the call that has just
 *	                           returned ERESTARTSYS, or else -1
 */
#pragma once

#ifdef __TARGET_ARCH_arm64
#include "bpf-progs/arch_arm64.h"
#else
#include "bpf-progs/arch_x86.h"
#endif

#define BY_NUMBER(name, numbers, ...) \
	[NUMBER_64 numbers][0] = SYS_##name, [NUMBER_32 numbers][1] = SYS_##name,

/* The calls that an ABI lacks overwrite one another in the last row, which is never read. */
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Winitializer-overrides"
static const __u8 syscall_by_number[NO_CALL + 1][2] = { SYSCALLS(BY_NUMBER)
								SYSCALL_ALIASES(BY_NUMBER) };
#pragma clang diagnostic pop

static __always_inline struct pt_regs *current_regs(void)
{
	return (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* Runs for every system call on the host, and mostly ends at the first look at the table. */
static __always_inline enum syscall syscall_numbered(__u32 number, struct pt_regs *regs)
{
	__u64 row = AT_MOST(number, NUMBERS_MAX - 1);
	__u8 wide = syscall_by_number[row][0], narrow = syscall_by_number[row][1];

	if (!(wide | narrow))
		return SYS_NONE;
	return in_32bit_call(regs) ? narrow : wide;
}

static __always_inline enum syscall syscall_of(struct pt_regs *regs)
{
	return syscall_numbered(syscall_number(regs), regs);
}

/* io_uring_enter() and io_uring_register(), in each ABI. */
static __always_inline bool syscall_drives_ring(struct pt_regs *regs)
{
	__u32 number = syscall_number(regs);

	return number == 426 || number == 427;
}
