/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* All that is particular to x86-64 (see arch.h): the registers of its three system-call ABIs. */
#pragma once

#include "bpf-progs/maps.h"
#include "bpf-progs/syscalls.h"

#define TS_COMPAT 0x2
#define X32_BIT 0x40000000
#define X32_OWN 512 /* from here on, x32's calls with 32-bit structures */

struct pt_regs {
	unsigned long r10, r9, r8, bp, bx, ax, cx, dx, si, di, orig_ax;
} __attribute__((preserve_access_index));

static __always_inline __u32 syscall_number(struct pt_regs *regs)
{
	return (__u32)regs->orig_ax & ~X32_BIT;
}

static __always_inline bool in_32bit_call(struct pt_regs *regs)
{
	return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

/* The kernel presets the result to ENOSYS as a call begins. */
static __always_inline bool syscall_is_running(struct pt_regs *regs)
{
	return (long)regs->orig_ax >= 0 && (long)regs->ax == -ENOSYS;
}

static __always_inline int syscall_interrupted(struct pt_regs *regs)
{
	return (int)regs->ax == -ERESTARTSYS ? (int)syscall_number(regs) : -1;
}

static __always_inline void syscall_load(struct syscall_args *args, struct pt_regs *regs)
{
	volatile __u64 *at = args->at;

	if (in_32bit_call(regs)) {
		at[0] = (__u32)regs->bx;
		at[1] = (__u32)regs->cx;
		at[2] = (__u32)regs->dx;
		at[3] = (__u32)regs->si;
		at[4] = (__u32)regs->di;
		at[5] = (__u32)regs->bp;
		args->narrow = true;
		return;
	}
	args->narrow = syscall_number(regs) >= X32_OWN;
	at[0] = regs->di;
	at[1] = regs->si;
	at[2] = regs->dx;
	at[3] = regs->r10;
	at[4] = regs->r8;
	at[5] = regs->r9;
}
