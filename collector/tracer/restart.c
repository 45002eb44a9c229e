#include "collector/tracer/restart.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "collector/tracer/processes.h"
#include "common/linux/timed.h"

#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define AT_SYSCALL (SIGTRAP | 0x80)

/* A process may have stopped to take a signal, which it must still get unless that is ours. */
static long signal_to_pass(int status)
{
	int signal = WSTOPSIG(status);

	if (status >> 16 == PTRACE_EVENT_STOP || signal == SIGSTOP || signal == AT_SYSCALL)
		return 0;
	return signal;
}

static bool registers_move(int request, pid_t pid, long set, void *values, size_t size)
{
	return ptrace(request, pid, set, &(struct iovec){ values, size }) == 0;
}

#ifdef __aarch64__
#define CALL_INSTRUCTION 0xd4000001 /* svc #0 */

/* Lets the process go as far as the start of its next system call. */
static bool run_to_call(pid_t pid, long *signal)
{
	int status;

	do {
		if (ptrace(PTRACE_SYSCALL, pid, NULL, *signal) < 0 ||
		    waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
			return false;
		*signal = signal_to_pass(status);
	} while (WSTOPSIG(status) != AT_SYSCALL);
	return true;
}

/*
 * The kernel has stepped back to the call, but keeps the restart code where we cannot change it,
 * and will fail the call if it delivers a signal now. So the call is begun with all signals
 * blocked, and then skipped: the signal finds the process about to make a call, and not within one.
 */
static void call_make_restart(pid_t pid, long *signal)
{
	uint64_t mask, all = UINT64_MAX;
	struct user_regs_struct registers;
	int no_call = -1;

	if (!registers_move(PTRACE_GETREGSET, pid, NT_PRSTATUS, &registers, sizeof(registers)) ||
	    (registers.regs[8] != SYS_execve && registers.regs[8] != SYS_execveat) ||
	    (uint32_t)ptrace(PTRACE_PEEKTEXT, pid, registers.pc, NULL) != CALL_INSTRUCTION ||
	    ptrace(PTRACE_GETSIGMASK, pid, sizeof(mask), &mask) < 0)
		return;
	ptrace(PTRACE_SETSIGMASK, pid, sizeof(all), &all);
	if (run_to_call(pid, signal)) {
		registers_move(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &no_call,
			       sizeof(no_call));
		registers_move(PTRACE_SETREGSET, pid, NT_PRSTATUS, &registers, sizeof(registers));
	}
	ptrace(PTRACE_SETSIGMASK, pid, sizeof(mask), &mask);
}
#else
static void call_make_restart(pid_t pid, UNUSED long *signal)
{
	struct user_regs_struct registers;

	if (!registers_move(PTRACE_GETREGSET, pid, NT_PRSTATUS, &registers, sizeof(registers)) ||
	    (long)registers.orig_rax < 0 || (long)registers.rax != -ERESTARTSYS)
		return;
	registers.rax = -ERESTARTNOINTR;
	registers_move(PTRACE_SETREGSET, pid, NT_PRSTATUS, &registers, sizeof(registers));
}
#endif

/* The tracer is this thread alone, so whatever goes wrong, the process is let go when it ends. */
static void restart_work(void *job)
{
	pid_t pid = *(const pid_t *)job;
	long signal;
	int status;

	if (ptrace(PTRACE_SEIZE, pid, NULL, PTRACE_O_TRACESYSGOOD) < 0 ||
	    ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) < 0 || waitpid(pid, &status, __WALL) < 0 ||
	    !WIFSTOPPED(status)) {
		log_debug("cannot restart the interrupted exec of process %d: %s", pid,
			  strerror(errno));
		kill(pid, SIGCONT);
		return;
	}
	signal = signal_to_pass(status);
	/* If it has not taken the SIGSTOP yet, this discards it, and its parent hears of no stop.
	 */
	kill(pid, SIGCONT);
	call_make_restart(pid, &signal);
	ptrace(PTRACE_DETACH, pid, NULL, signal);
}

void exec_restart(struct task_id process)
{
	struct process_stat stat;

	if (!task_is_running(process, &stat))
		return;
	pid_t *pid = xalloc(sizeof(*pid));

	*pid = stat.pid;
	if (timed_run(stat.pid, restart_work, free, pid))
		free(pid);
	else
		kill(stat.pid, SIGCONT); /* its exec fails, but it must not stay stopped */
}
