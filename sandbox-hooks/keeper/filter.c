#include "sandbox-hooks/keeper/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/base/text.h"
#include "sandbox-hooks/keeper/syscalls.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

#define RET_ENOSYS (SECCOMP_RET_ERRNO | ENOSYS)

static void emit(struct buf *program, uint16_t code, uint32_t operand, uint8_t skip_if_true,
		 uint8_t skip_if_false)
{
	struct sock_filter instruction = BPF_JUMP(code, operand, skip_if_true, skip_if_false);

	buf_add(program, &instruction, sizeof(instruction));
}

static void emit_load(struct buf *program, size_t offset)
{
	emit(program, BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

static void emit_load_argument(struct buf *program, uint8_t number)
{
	emit_load(program, offsetof(struct seccomp_data, args) + sizeof(__u64) * (number - 1));
}

static void emit_return(struct buf *program, uint32_t action)
{
	emit(program, BPF_RET | BPF_K, action, 0, 0);
}

static void emit_return_if(struct buf *program, uint16_t test, uint32_t operand, uint32_t action)
{
	emit(program, BPF_JMP | test | BPF_K, operand, 0, 1);
	emit_return(program, action);
}

/* Flags in a register cannot change under us, so the filter itself can let reads go. */
static void emit_open_for_writing(struct buf *program, const struct syscall_row *row)
{
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, row->number, 0, 4);
	emit_load_argument(program, row->flags);
	emit_return_if(program, BPF_JSET, OPEN_WRITE_FLAGS, SECCOMP_RET_USER_NOTIF);
	emit_return(program, SECCOMP_RET_ALLOW);
}

static void emit_signal_call(struct buf *program, const struct syscall_row *row)
{
	const struct argument_test test = syscall_test(row);

	emit(program, BPF_JMP | BPF_JEQ | BPF_K, row->number, 0, 2 + 2 * ARRAY_SIZE(test.values));
	emit_load_argument(program, test.argument);
	for (size_t i = 0; i < ARRAY_SIZE(test.values); i++)
		emit_return_if(program, BPF_JEQ, test.values[i],
			       test.gates ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW);
	emit_return(program, test.gates ? SECCOMP_RET_ALLOW : SECCOMP_RET_USER_NOTIF);
}

static void filter_build(struct buf *program, unsigned int classes)
{
	emit_load(program, offsetof(struct seccomp_data, arch));
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, syscall_abi.audit_arch, 1, 0);
	emit_return(program, RET_ENOSYS);
	emit_load(program, offsetof(struct seccomp_data, nr));
	/* A debugger skips a call by making its number -1, and supplies the result itself. */
	emit_return_if(program, BPF_JEQ, UINT32_MAX, SECCOMP_RET_ALLOW);
	emit_return_if(program, BPF_JGE, syscall_abi.foreign_numbers, RET_ENOSYS);

	for (const struct syscall_row *row = syscall_rows; row->name; row++) {
		if (!(row->classes & classes) || row->number == NO_CALL)
			continue;
		if (row->type == CALL_OPEN && !(classes & 1U << CLASS_READ))
			emit_open_for_writing(program, row);
		else if (row->classes == 1U << CLASS_SIGNAL)
			emit_signal_call(program, row);
		else if (row->type == CALL_UNSUPPORTED)
			emit_return_if(program, BPF_JEQ, row->number, RET_ENOSYS);
		else
			emit_return_if(program, BPF_JEQ, row->number, SECCOMP_RET_USER_NOTIF);
	}
	emit_return(program, SECCOMP_RET_ALLOW);
}

static int filter_load(const struct buf *program)
{
	unsigned int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW |
			     SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	struct sock_fprog fprog = { .len = program->len / sizeof(struct sock_filter),
				    .filter = (struct sock_filter *)program->data };
	long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &fprog);

	return listener < 0 ? -errno : (int)listener;
}

int filter_install(unsigned int classes)
{
	AUTO(buf_free) struct buf program = { 0 };
	int listener;

	filter_build(&program, classes);
	listener = filter_load(&program);
	if (listener == -EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
		listener = filter_load(&program);
	return listener;
}

void filter_hand_over_cpu(int listener)
{
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}
