/* A name by which the kernel reaches exactly what a descriptor stands for, and nothing else. */
#pragma once

#include <stdio.h>

struct fd_path {
	char text[32];
};

static inline struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}
