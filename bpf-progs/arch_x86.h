/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* All that is particular to x86-64: its three system-call ABIs, their numbers and registers. */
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

/* ROW(call, its number in the 64-bit ABI, in the 32-bit ABI), or only one of them. */
#define SYSCALL_NUMBERS(ROW, ONLY64, ONLY32) \
	ROW(OPEN, 2, 5)                      \
	ROW(CREAT, 85, 8)                    \
	ROW(OPENAT, 257, 295)                \
	ROW(OPENAT2, 437, 437)               \
	ROW(OPEN_BY_HANDLE, 304, 342)        \
	ROW(UNLINK, 87, 10)                  \
	ROW(RMDIR, 84, 40)                   \
	ROW(UNLINKAT, 263, 301)              \
	ROW(RENAME, 82, 38)                  \
	ROW(RENAMEAT, 264, 302)              \
	ROW(RENAMEAT, 316, 353)              \
	ROW(CHMOD, 90, 15)                   \
	ROW(FCHMOD, 91, 94)                  \
	ROW(FCHMODAT, 268, 306)              \
	ROW(FCHMODAT, 452, 452)              \
	ROW(TRUNCATE, 76, 92)                \
	ONLY32(TRUNCATE, 193)                \
	ROW(FTRUNCATE, 77, 93)               \
	ONLY32(FTRUNCATE, 194)               \
	ROW(LINK, 86, 9)                     \
	ROW(LINKAT, 265, 303)                \
	ROW(SYMLINK, 88, 83)                 \
	ROW(SYMLINKAT, 266, 304)             \
	ROW(MKNOD, 133, 14)                  \
	ROW(MKNODAT, 259, 297)               \
	ROW(EXECVE, 59, 11)                  \
	ONLY64(EXECVE, 520)                  \
	ROW(EXECVEAT, 322, 358)              \
	ONLY64(EXECVEAT, 545)                \
	ROW(CONNECT, 42, 362)                \
	ROW(LISTEN, 50, 363)                 \
	ROW(SENDTO, 44, 369)                 \
	ROW(SENDMSG, 46, 370)                \
	ONLY64(SENDMSG, 518)                 \
	ROW(SENDMMSG, 307, 345)              \
	ONLY64(SENDMMSG, 538)                \
	ONLY32(SOCKETCALL, 102)              \
	ROW(STATE, 80, 12) /* chdir */       \
	ROW(STATE, 81, 133) /* fchdir */     \
	ROW(STATE, 105, 23) /* setuid */     \
	ROW(STATE, 113, 70) /* setreuid */   \
	ROW(STATE, 117, 164) /* setresuid */ \
	ONLY32(STATE, 213)                   \
	ONLY32(STATE, 203)                   \
	ONLY32(STATE, 208)                   \
	ROW(MOUNT, 165, 21)                  \
	ROW(MOVE_MOUNT, 429, 429)            \
	ROW(MOUNT_SETATTR, 442, 442)         \
	ROW(UMOUNT, 166, 52)                 \
	ONLY32(UMOUNT, 22)                   \
	ROW(PIVOT_ROOT, 155, 217)            \
	ROW(CHROOT, 161, 61)                 \
	ROW(PTRACE, 101, 26)                 \
	ONLY64(PTRACE, 521)                  \
	ROW(PROCESS_VM_WRITEV, 311, 348)     \
	ONLY64(PROCESS_VM_WRITEV, 540)       \
	ROW(SETNS, 308, 346)                 \
	ROW(UNSHARE, 272, 310)               \
	ROW(BPF, 321, 357)                   \
	ROW(MODULE_LOAD, 175, 128)           \
	ROW(MODULE_LOAD, 313, 350)           \
	ROW(MODULE_UNLOAD, 176, 129)         \
	ROW(KEXEC, 246, 283)                 \
	ONLY64(KEXEC, 320)                   \
	ONLY64(KEXEC, 528)                   \
	ROW(IO_URING_SETUP, 425, 425)

#define ONLY64(call, number) [number][0] = SYS_##call,
#define ONLY32(call, number) [number][1] = SYS_##call,
#define BOTH(call, number64, number32) ONLY64(call, number64) ONLY32(call, number32)
static const __u8 syscall_by_number[NUMBERS][2] = { SYSCALL_NUMBERS(BOTH, ONLY64, ONLY32) };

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
