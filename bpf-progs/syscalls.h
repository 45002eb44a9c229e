/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The system calls that are traced, and where each has its arguments, on any architecture. */
#pragma once

#include "bpf-progs/maps.h"

enum syscall {
	SYS_NONE,
	SYS_OPEN,
	SYS_CREAT,
	SYS_OPENAT,
	SYS_OPENAT2,
	SYS_OPEN_BY_HANDLE,
	SYS_UNLINK,
	SYS_RMDIR,
	SYS_UNLINKAT,
	SYS_RENAME,
	SYS_RENAMEAT,
	SYS_CHMOD,
	SYS_FCHMOD,
	SYS_FCHMODAT,
	SYS_TRUNCATE,
	SYS_FTRUNCATE,
	SYS_LINK,
	SYS_LINKAT,
	SYS_SYMLINK,
	SYS_SYMLINKAT,
	SYS_MKNOD,
	SYS_MKNODAT,
	SYS_EXECVE,
	SYS_EXECVEAT,
	SYS_CONNECT,
	SYS_LISTEN,
	SYS_SENDTO,
	SYS_SENDMSG,
	SYS_SENDMMSG,
	SYS_SOCKETCALL,
	SYS_STATE,
	SYS_MOUNT,
	SYS_MOVE_MOUNT,
	SYS_MOUNT_SETATTR,
	SYS_UMOUNT,
	SYS_PIVOT_ROOT,
	SYS_CHROOT,
	SYS_PTRACE,
	SYS_PROCESS_VM_WRITEV,
	SYS_SETNS,
	SYS_UNSHARE,
	SYS_BPF,
	SYS_MODULE_LOAD,
	SYS_MODULE_UNLOAD,
	SYS_KEXEC,
	SYS_IO_URING_SETUP,
	SYS_COUNT,
};

struct syscall_args {
	__u64 at[6];
	__u32 call; /* enum syscall */
	__u32 narrow; /* pointers in memory have 32 bits */
};

/* Arguments by position, counted from 1. Without a dir a path starts at the working folder. */
struct call_layout {
	__u8 type, detail;
	__u8 dir, path;
	__u8 from_dir, from;
	__u8 value; /* flags, a mode, or argv */
	__u8 reserved;
};

static const struct call_layout layouts[SYS_COUNT] = {
	[SYS_OPEN] = { .type = RECORD_OPEN, .path = 1, .value = 2 },
	[SYS_CREAT] = { .type = RECORD_OPEN, .path = 1 },
	[SYS_OPENAT] = { .type = RECORD_OPEN, .dir = 1, .path = 2, .value = 3 },
	[SYS_OPENAT2] = { .type = RECORD_OPEN, .dir = 1, .path = 2, .value = 3 },
	[SYS_OPEN_BY_HANDLE] = { .type = RECORD_OPEN, .dir = 1, .value = 3 },
	[SYS_UNLINK] = { .type = RECORD_DELETE, .path = 1 },
	[SYS_RMDIR] = { .type = RECORD_DELETE, .path = 1 },
	[SYS_UNLINKAT] = { .type = RECORD_DELETE, .dir = 1, .path = 2, .value = 3 },
	[SYS_RENAME] = { .type = RECORD_RENAME, .from = 1, .path = 2 },
	[SYS_RENAMEAT] = { .type = RECORD_RENAME, .from_dir = 1, .from = 2, .dir = 3, .path = 4 },
	[SYS_CHMOD] = { .type = RECORD_CHANGE, .detail = DETAIL_CHMOD, .path = 1, .value = 2 },
	[SYS_FCHMOD] = { .type = RECORD_CHANGE, .detail = DETAIL_CHMOD, .dir = 1, .value = 2 },
	[SYS_FCHMODAT] = { .type = RECORD_CHANGE,
			   .detail = DETAIL_CHMOD,
			   .dir = 1,
			   .path = 2,
			   .value = 3 },
	[SYS_TRUNCATE] = { .type = RECORD_CHANGE, .detail = DETAIL_TRUNCATE, .path = 1 },
	[SYS_FTRUNCATE] = { .type = RECORD_CHANGE, .detail = DETAIL_TRUNCATE, .dir = 1 },
	[SYS_LINK] = { .type = RECORD_CHANGE, .detail = DETAIL_LINK, .from = 1, .path = 2 },
	[SYS_LINKAT] = { .type = RECORD_CHANGE,
			 .detail = DETAIL_LINK,
			 .from_dir = 1,
			 .from = 2,
			 .dir = 3,
			 .path = 4 },
	[SYS_SYMLINK] = { .type = RECORD_CHANGE, .detail = DETAIL_SYMLINK, .from = 1, .path = 2 },
	[SYS_SYMLINKAT] = { .type = RECORD_CHANGE,
			    .detail = DETAIL_SYMLINK,
			    .from = 1,
			    .dir = 2,
			    .path = 3 },
	[SYS_MKNOD] = { .type = RECORD_CHANGE, .detail = DETAIL_MKNOD, .path = 1, .value = 2 },
	[SYS_MKNODAT] = { .type = RECORD_CHANGE,
			  .detail = DETAIL_MKNOD,
			  .dir = 1,
			  .path = 2,
			  .value = 3 },
	[SYS_EXECVE] = { .type = RECORD_EXEC, .path = 1, .value = 2 },
	[SYS_EXECVEAT] = { .type = RECORD_EXEC, .dir = 1, .path = 2, .value = 3 },
	[SYS_CONNECT] = { .type = RECORD_CONNECT },
	[SYS_LISTEN] = { .type = RECORD_LISTEN },
	[SYS_SENDTO] = { .type = RECORD_CONNECT },
	[SYS_SENDMSG] = { .type = RECORD_CONNECT },
	[SYS_SENDMMSG] = { .type = RECORD_CONNECT },
	[SYS_SOCKETCALL] = { .type = RECORD_CONNECT },
	[SYS_STATE] = { .type = RECORD_STATE },
	[SYS_MOUNT] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_MOUNT, .path = 2 },
	[SYS_MOVE_MOUNT] = { .type = RECORD_PRIVILEGE,
			     .detail = DETAIL_MOUNT,
			     .dir = 3,
			     .path = 4 },
	[SYS_MOUNT_SETATTR] = { .type = RECORD_PRIVILEGE,
				.detail = DETAIL_MOUNT,
				.dir = 1,
				.path = 2 },
	[SYS_UMOUNT] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_UMOUNT, .path = 1 },
	[SYS_PIVOT_ROOT] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_PIVOT_ROOT },
	[SYS_CHROOT] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_CHROOT },
	[SYS_PTRACE] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_PTRACE, .value = 1 },
	[SYS_PROCESS_VM_WRITEV] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_PROCESS_VM_WRITEV },
	[SYS_SETNS] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_SETNS },
	[SYS_UNSHARE] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_UNSHARE, .value = 1 },
	[SYS_BPF] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_BPF },
	[SYS_MODULE_LOAD] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_MODULE_LOAD },
	[SYS_MODULE_UNLOAD] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_MODULE_UNLOAD },
	[SYS_KEXEC] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_KEXEC },
	[SYS_IO_URING_SETUP] = { .type = RECORD_PRIVILEGE, .detail = DETAIL_IO_URING },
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
