#include "collector/tracer/restart.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "collector/tracer/processes.h"
#include "common/linux/timed.h"

#define ERESTARTSYS 512
#define ERESTARTNOINTR 513

/* The tracer is this thread alone, so whatever goes wrong, the process is let go when it ends. */
static void restart_work(void *job)
{
	pid_t pid = *(const pid_t *)job;
	struct user_regs_struct registers;
	long signal = 0;
	int status;

	if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) < 0 ||
	    ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) < 0 || waitpid(pid, &status, __WALL) < 0 ||
	    !WIFSTOPPED(status)) {
		log_debug("cannot restart the interrupted exec of process %d: %s", pid,
			  strerror(errno));
		kill(pid, SIGCONT);
		return;
	}
	/* It may have stopped to take a signal, which it must still get unless that is our SIGSTOP.
	 */
	if (status >> 16 != PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGSTOP)
		signal = WSTOPSIG(status);
	if (ptrace(PTRACE_GETREGS, pid, NULL, &registers) == 0 && (long)registers.orig_rax >= 0 &&
	    (long)registers.rax == -ERESTARTSYS) {
		registers.rax = -ERESTARTNOINTR;
		ptrace(PTRACE_SETREGS, pid, NULL, &registers);
	}
	/* If it has not taken the SIGSTOP yet, this discards it, and its parent hears of no stop.
	 */
	kill(pid, SIGCONT);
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
