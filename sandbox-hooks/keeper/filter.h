/* The seccomp filter: it sends the calls of the gated classes to a listener. */
#pragma once

#include <fcntl.h>

#include "common/record/classes.h"

/* An open with one of these flags can change the file. */
#define OPEN_WRITE_FLAGS (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)

/*
 * Filters the calling thread and all that it starts, and returns the listener. A caller without
 * CAP_SYS_ADMIN gets no_new_privs, since the kernel gives it no filter otherwise.
 */
int filter_install(unsigned int classes);
/* Where the kernel has it, caller and supervisor then hand the CPU straight to each other. */
void filter_hand_over_cpu(int listener);
