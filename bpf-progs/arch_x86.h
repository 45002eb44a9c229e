/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* All that is particular to x86-64: the registers of its three system-call ABIs. */
#pragma once

#include "bpf-progs/maps.h"
#include "bpf-progs/syscalls.h"

#define TS_COMPAT 0x2
#define X32_BIT 0x40000000
#define X32_OWN 512 /* from here on, x32's calls with 32-bit structures */
#define NUMBERS 560 /* the last stands for all beyond */

struct pt_regs {
	unsigned long r10, r9, r8, bp, bx, ax, cx, dx, si, di, orig_ax;
} __attribute__((preserve_access_index));

#define IN_64(name, number) [number][0] = SYS_##name,
#define IN_32(name, number) [number][1] = SYS_##name,
#define IN_BOTH(name, number64, number32, ...) IN_64(name, number64) IN_32(name, number32)
static const __u8 syscall_by_number[NUMBERS][2] = { SYSCALLS(IN_BOTH)
							    SYSCALL_ALIASES(IN_64, IN_32) };

static __always_inline bool in_32bit_call(void)
{
	return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

static __always_inline struct pt_regs *current_regs(void)
{
	return (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline long syscall_result(struct pt_regs *regs)
{
	return (int)regs->ax;
}

/* On the way out of a system call, and in an interrupt, the register holds something else. */
static __always_inline bool syscall_is_running(struct pt_regs *regs)
{
	return (long)regs->orig_ax >= 0 && (long)regs->ax == -ENOSYS;
}

/* io_uring_enter() and io_uring_register(), in each ABI. */
static __always_inline bool syscall_drives_ring(struct pt_regs *regs)
{
	__u32 number = (__u32)regs->orig_ax & ~X32_BIT;

	return number == 426 || number == 427;
}

/* Runs for every system call on the host, and mostly ends at the first look at the table. */
static __always_inline enum syscall syscall_of(struct pt_regs *regs)
{
	__u64 number = AT_MOST((__u32)regs->orig_ax & ~X32_BIT, NUMBERS - 1);
	__u8 wide = syscall_by_number[number][0], narrow = syscall_by_number[number][1];

	if (!(wide | narrow))
		return SYS_NONE;
	return in_32bit_call() ? narrow : wide;
}

static __always_inline void syscall_load(struct syscall_args *args, struct pt_regs *regs)
{
	volatile __u64 *at = args->at;

	if (in_32bit_call()) {
		at[0] = (__u32)regs->bx;
		at[1] = (__u32)regs->cx;
		at[2] = (__u32)regs->dx;
		at[3] = (__u32)regs->si;
		at[4] = (__u32)regs->di;
		at[5] = (__u32)regs->bp;
		args->narrow = true;
		return;
	}
	args->narrow = ((__u32)regs->orig_ax & ~X32_BIT) >= X32_OWN;
	at[0] = regs->di;
	at[1] = regs->si;
	at[2] = regs->dx;
	at[3] = regs->r10;
	at[4] = regs->r8;
	at[5] = regs->r9;
}
