#include "sandbox-hooks/keeper/syscalls.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#ifndef __x86_64__
#error "the seccomp gate has a table of system calls for x86-64 only"
#endif

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

#define EXEC (1U << CLASS_EXEC)
#define CONNECT (1U << CLASS_CONNECT)
#define WRITE (1U << CLASS_WRITE)
#define DELETE (1U << CLASS_DELETE)
#define READ (1U << CLASS_READ)
#define CALL(call, its_type, its_classes) \
	.name = #call, .number = SYS_##call, .type = (its_type), .classes = (its_classes)

const struct syscall_abi syscall_abi = {
	.audit_arch = AUDIT_ARCH_X86_64,
	.foreign_numbers = 0x40000000, /* x32 */
	.oci_names = { "SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32" },
	.elf_machines = { EM_X86_64, EM_386 },
};

const struct syscall_row syscall_rows[] = {
	{ CALL(openat, CALL_OPEN, READ | WRITE), .path = { 1, 2 }, .flags = 3 },
	{ CALL(open, CALL_OPEN, READ | WRITE), .path = { 0, 1 }, .flags = 2 },
	{ CALL(openat2, CALL_OPEN_HOW, READ | WRITE), .path = { 1, 2 }, .value = 3 },
	{ CALL(creat, CALL_CREAT, WRITE), .path = { 0, 1 } },
	{ CALL(execve, CALL_EXEC, EXEC), .path = { 0, 1 }, .value = 2 },
	{ CALL(execveat, CALL_EXEC, EXEC), .path = { 1, 2 }, .value = 3, .flags = 5 },
	{ CALL(connect, CALL_CONNECT, CONNECT) },
	{ CALL(unlinkat, CALL_UNLINK, DELETE), .path = { 1, 2 }, .flags = 3 },
	{ CALL(unlink, CALL_UNLINK, DELETE), .path = { 0, 1 } },
	{ CALL(rmdir, CALL_RMDIR, DELETE), .path = { 0, 1 } },
	{ CALL(rename, CALL_RENAME, WRITE | DELETE), .from = { 0, 1 }, .path = { 0, 2 } },
	{ CALL(renameat, CALL_RENAME, WRITE | DELETE), .from = { 1, 2 }, .path = { 3, 4 } },
	{ CALL(renameat2, CALL_RENAME, WRITE | DELETE), .from = { 1, 2 }, .path = { 3, 4 },
	  .flags = 5 },
	{ CALL(truncate, CALL_TRUNCATE, WRITE), .path = { 0, 1 } },
	{ CALL(ftruncate, CALL_TRUNCATE, WRITE), .path = { 1, 0 } },
	{ CALL(chmod, CALL_CHMOD, WRITE), .path = { 0, 1 }, .value = 2 },
	{ CALL(fchmod, CALL_CHMOD, WRITE), .path = { 1, 0 }, .value = 2 },
	{ CALL(fchmodat, CALL_CHMOD, WRITE), .path = { 1, 2 }, .value = 3 },
	{ CALL(fchmodat2, CALL_CHMOD, WRITE), .path = { 1, 2 }, .value = 3, .flags = 4 },
	{ CALL(link, CALL_LINK, WRITE), .from = { 0, 1 }, .path = { 0, 2 } },
	{ CALL(linkat, CALL_LINK, WRITE), .from = { 1, 2 }, .path = { 3, 4 }, .flags = 5 },
	{ CALL(symlink, CALL_SYMLINK, WRITE), .from = { 0, 1 }, .path = { 0, 2 } },
	{ CALL(symlinkat, CALL_SYMLINK, WRITE), .from = { 0, 1 }, .path = { 2, 3 } },
	{ CALL(mknod, CALL_MKNOD, WRITE), .path = { 0, 1 }, .value = 2 },
	{ CALL(mknodat, CALL_MKNOD, WRITE), .path = { 1, 2 }, .value = 3 },
	{ CALL(open_by_handle_at, CALL_UNSUPPORTED, READ | WRITE) },
	{ CALL(io_uring_setup, CALL_UNSUPPORTED, EXEC | CONNECT | WRITE | DELETE | READ) },
	{ 0 },
};

const struct syscall_row *syscall_find(int number)
{
	for (const struct syscall_row *row = syscall_rows; row->name; row++)
		if (row->number == number)
			return row;
	return NULL;
}
