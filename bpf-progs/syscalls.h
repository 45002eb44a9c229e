/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The system calls that are traced, and where each has its arguments, on any architecture. */
#pragma once

#include "bpf-progs/maps.h"
#include "common/linux/syscall_table.h"

#define SYSCALLS(ROW) SYSCALLS_GATED(ROW) SYSCALLS_ONLY_TRACED(ROW)
#define SYSCALL_ID(name, ...) SYS_##name,

enum syscall {
	SYS_NONE,
	SYS_socketcall, /* the 32-bit ABI's way to make any call on a socket */
	SYSCALLS(SYSCALL_ID) SYS_COUNT,
};

struct syscall_args {
	__u64 at[6];
	__u32 call; /* enum syscall */
	__u32 narrow; /* pointers in memory have 32 bits */
};

/* The record that a call makes, and the positions of its arguments as in the table. */
struct call_layout {
	__u8 type, detail;
	__u8 dir, path, from_dir, from, flags, value;
};

#define EFFECT_OPEN RECORD_OPEN, DETAIL_NONE
#define EFFECT_CREAT RECORD_OPEN, DETAIL_NONE
#define EFFECT_OPEN_HOW RECORD_OPEN, DETAIL_NONE
#define EFFECT_OPEN_BY_HANDLE RECORD_OPEN, DETAIL_NONE
#define EFFECT_UNLINK RECORD_DELETE, DETAIL_NONE
#define EFFECT_RMDIR RECORD_DELETE, DETAIL_NONE
#define EFFECT_RENAME RECORD_RENAME, DETAIL_NONE
#define EFFECT_EXEC RECORD_EXEC, DETAIL_NONE
#define EFFECT_CONNECT RECORD_CONNECT, DETAIL_NONE
#define EFFECT_LISTEN RECORD_LISTEN, DETAIL_NONE
#define EFFECT_STATE RECORD_STATE, DETAIL_NONE
#define EFFECT_KILL RECORD_SIGNAL, DETAIL_KILL
#define EFFECT_TGKILL RECORD_SIGNAL, DETAIL_KILL
#define EFFECT_KILL_ONE RECORD_SIGNAL, DETAIL_KILL
#define EFFECT_PIDFD_KILL RECORD_SIGNAL, DETAIL_KILL
#define EFFECT_FCNTL RECORD_SIGNAL, DETAIL_SET_OWNER
#define EFFECT_IOCTL RECORD_SIGNAL, DETAIL_SET_OWNER
#define EFFECT_CHMOD RECORD_CHANGE, DETAIL_CHMOD
#define EFFECT_TRUNCATE RECORD_CHANGE, DETAIL_TRUNCATE
#define EFFECT_LINK RECORD_CHANGE, DETAIL_LINK
#define EFFECT_SYMLINK RECORD_CHANGE, DETAIL_SYMLINK
#define EFFECT_MKNOD RECORD_CHANGE, DETAIL_MKNOD
#define EFFECT_MOUNT RECORD_PRIVILEGE, DETAIL_MOUNT
#define EFFECT_UMOUNT RECORD_PRIVILEGE, DETAIL_UMOUNT
#define EFFECT_PIVOT_ROOT RECORD_PRIVILEGE, DETAIL_PIVOT_ROOT
#define EFFECT_CHROOT RECORD_PRIVILEGE, DETAIL_CHROOT
#define EFFECT_PTRACE RECORD_PRIVILEGE, DETAIL_PTRACE
#define EFFECT_PROCESS_VM_WRITEV RECORD_PRIVILEGE, DETAIL_PROCESS_VM_WRITEV
#define EFFECT_SETNS RECORD_PRIVILEGE, DETAIL_SETNS
#define EFFECT_UNSHARE RECORD_PRIVILEGE, DETAIL_UNSHARE
#define EFFECT_BPF RECORD_PRIVILEGE, DETAIL_BPF
#define EFFECT_MODULE_LOAD RECORD_PRIVILEGE, DETAIL_MODULE_LOAD
#define EFFECT_MODULE_UNLOAD RECORD_PRIVILEGE, DETAIL_MODULE_UNLOAD
#define EFFECT_KEXEC RECORD_PRIVILEGE, DETAIL_KEXEC
#define EFFECT_IO_URING RECORD_PRIVILEGE, DETAIL_IO_URING
#define SYSCALL_LAYOUT(name, numbers, effect, ...) [SYS_##name] = { EFFECT_##effect, __VA_ARGS__ },

static const struct call_layout layouts[SYS_COUNT] = {
	[SYS_socketcall] = { .type = RECORD_CONNECT }, SYSCALLS(SYSCALL_LAYOUT)
};

static __always_inline const struct call_layout *layout_of(__u64 call)
{
	return &layouts[AT_MOST(call, SYS_COUNT - 1)];
}

/* The argument at a position of a layout, or zero. */
static __always_inline __u64 syscall_arg(const struct syscall_args *args, __u64 position)
{
	return position ? args->at[AT_MOST(position - 1, 5)] : 0;
}

/* A pointer or a size in the caller's memory; zero if it cannot be read. */
static __always_inline __u64 user_word(__u64 address, bool narrow)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, narrow ? 4 : 8, (void *)address);
	return word;
}
