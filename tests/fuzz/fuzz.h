/* What libFuzzer targets share. mk/fuzz.mk builds and runs each .c file in this folder. */
#pragma once

#include <sys/mman.h>

#include "common/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* The path of a file that holds the data until the next call. */
static inline const char *fuzz_file(const void *data, size_t size)
{
	static char *path;
	static int fd;

	if (!path) {
		fd = memfd_create("input", MFD_CLOEXEC);
		path = xprintf("/proc/self/fd/%d", fd);
	}
	REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
	return path;
}
