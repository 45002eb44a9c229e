#include "sandbox-hooks/keeper/syscalls.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/sockios.h>
#include <signal.h>
#include <sys/ptrace.h>

#define READS (1U << CLASS_READ)
#define WRITES (1U << CLASS_WRITE)
#define DELETES (1U << CLASS_DELETE)
#define SIGNALS (1U << CLASS_SIGNAL)
#define RING_CLASSES (((1U << CLASS_COUNT) - 1) & ~SIGNALS)

#define EFFECT_EXEC CALL_EXEC, 1U << CLASS_EXEC
#define EFFECT_CONNECT CALL_CONNECT, 1U << CLASS_CONNECT
#define EFFECT_OPEN CALL_OPEN, READS | WRITES
#define EFFECT_OPEN_HOW CALL_OPEN_HOW, READS | WRITES
#define EFFECT_CREAT CALL_CREAT, WRITES
#define EFFECT_UNLINK CALL_UNLINK, DELETES
#define EFFECT_RMDIR CALL_RMDIR, DELETES
#define EFFECT_RENAME CALL_RENAME, WRITES | DELETES
#define EFFECT_TRUNCATE CALL_TRUNCATE, WRITES
#define EFFECT_CHMOD CALL_CHMOD, WRITES
#define EFFECT_LINK CALL_LINK, WRITES
#define EFFECT_SYMLINK CALL_SYMLINK, WRITES
#define EFFECT_MKNOD CALL_MKNOD, WRITES
#define EFFECT_KILL CALL_KILL, SIGNALS
#define EFFECT_TGKILL CALL_TGKILL, SIGNALS
#define EFFECT_KILL_ONE CALL_KILL_ONE, SIGNALS
#define EFFECT_PIDFD_KILL CALL_PIDFD_KILL, SIGNALS
#define EFFECT_FCNTL CALL_FCNTL, SIGNALS
#define EFFECT_IOCTL CALL_IOCTL, SIGNALS
#define EFFECT_PTRACE CALL_PTRACE, SIGNALS
#define EFFECT_OPEN_BY_HANDLE CALL_UNSUPPORTED, READS | WRITES
#define EFFECT_IO_URING CALL_UNSUPPORTED, RING_CLASSES
#define SYSCALL_ROW(name, numbers, effect, dir, path, from_dir, from, flags, value)                  \
	{                                                                                            \
		#name, NUMBER_64 numbers, EFFECT_##effect, { dir, path }, { from_dir, from }, flags, \
		value                                                                                \
	},

#ifdef __aarch64__
const struct syscall_abi syscall_abi = {
	.audit_arch = AUDIT_ARCH_AARCH64,
	.foreign_numbers = UINT32_MAX,
	.oci_names = { "SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM" },
	.oci_name_count = 2,
	.elf_machines = { EM_AARCH64, EM_ARM },
};
#else
const struct syscall_abi syscall_abi = {
	.audit_arch = AUDIT_ARCH_X86_64,
	.foreign_numbers = 0x40000000, /* x32 */
	.oci_names = { "SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32" },
	.oci_name_count = 3,
	.elf_machines = { EM_X86_64, EM_386 },
};
#endif

const struct syscall_row syscall_rows[] = { SYSCALLS_GATED(SYSCALL_ROW){ 0 } };

const struct syscall_row *syscall_find(int number)
{
	for (const struct syscall_row *row = syscall_rows; row->name; row++)
		if (row->number == number && number != NO_CALL)
			return row;
	return NULL;
}

struct argument_test syscall_test(const struct syscall_row *row)
{
	switch (row->type) {
	case CALL_FCNTL:
		return (struct argument_test){ row->flags, { F_SETOWN, F_SETOWN_EX }, true };
	case CALL_IOCTL:
		return (struct argument_test){ row->flags, { FIOSETOWN, SIOCSPGRP }, true };
	case CALL_PTRACE:
		return (struct argument_test){ row->flags, { PTRACE_ATTACH, PTRACE_SEIZE }, true };
	/* Go preempts its threads with SIGURG, which a process ignores unless it asks for it. */
	case CALL_TGKILL:
		return (struct argument_test){ row->value, { SIGURG, 0 }, false };
	default:
		return (struct argument_test){ row->value, { 0, 0 }, false };
	}
}
