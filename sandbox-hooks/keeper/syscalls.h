/* The rows of common/linux/syscall_table.h that the seccomp gate covers, with their classes. */
#pragma once

#include "common/linux/syscall_table.h"
#include "common/record/event.h"

enum call_type {
	CALL_EXEC,
	CALL_CONNECT,
	CALL_OPEN,
	CALL_CREAT,
	CALL_OPEN_HOW, /* its flags are in memory, out of the filter's sight */
	CALL_UNLINK,
	CALL_RMDIR,
	CALL_RENAME,
	CALL_TRUNCATE,
	CALL_CHMOD,
	CALL_LINK,
	CALL_SYMLINK,
	CALL_MKNOD,
	CALL_KILL, /* of a process, a group or all */
	CALL_TGKILL,
	CALL_KILL_ONE,
	CALL_PIDFD_KILL,
	CALL_FCNTL,
	CALL_IOCTL,
	CALL_PTRACE,
	CALL_UNSUPPORTED, /* would get round the gate: ENOSYS */
};

/* Arguments are numbered from 1; 0 means that the call has no such argument. */
struct path_arguments {
	uint8_t dir, name; /* with dir alone, the call acts on that descriptor */
};

struct syscall_row {
	const char *name;
	int number; /* NO_CALL if only the 32-bit ABI has it */
	enum call_type type;
	unsigned int classes; /* all that it can fall under */
	struct path_arguments path, from;
	uint8_t flags;
	uint8_t value; /* a mode, or argv */
};

struct syscall_abi {
	uint32_t audit_arch;
	uint32_t foreign_numbers; /* calls from this number up belong to another ABI */
	const char
		*oci_names[3]; /* ours and the foreign ones, as an OCI configuration calls them */
	int oci_name_count;
	uint16_t elf_machines[2]; /* what the kernel runs without a binfmt_misc handler */
};

extern const struct syscall_abi syscall_abi;
extern const struct syscall_row syscall_rows[]; /* ends with a NULL name */

const struct syscall_row *syscall_find(int number);

/* Which uses of a call in the class signal are gated, by the low 32 bits of one argument. */
struct argument_test {
	uint8_t argument;
	uint32_t values[2];
	bool gates; /* only with these values; otherwise, with all but these */
};

struct argument_test syscall_test(const struct syscall_row *row);
