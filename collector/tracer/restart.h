/*
 * Keeps an exec or a kill at the seccomp gate from failing with EINTR. The kernel program has
 * stopped the process before the handler of the signal could run (exec_interrupted() in
 * bpf-progs/completion.h).
 */
#pragma once

#include "bpf-progs/shared.h"

/* Changes the call's result into the code that always restarts it, and lets the process go on. */
void exec_restart(struct task_id process);
