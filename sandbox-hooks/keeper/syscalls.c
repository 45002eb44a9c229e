#include "sandbox-hooks/keeper/syscalls.h"

#include <elf.h>
#include <linux/audit.h>

#define READS (1U << CLASS_READ)
#define WRITES (1U << CLASS_WRITE)
#define DELETES (1U << CLASS_DELETE)
#define ALL_CLASSES ((1U << CLASS_COUNT) - 1)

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
#define EFFECT_OPEN_BY_HANDLE CALL_UNSUPPORTED, READS | WRITES
#define EFFECT_IO_URING CALL_UNSUPPORTED, ALL_CLASSES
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
