/*
 * For LD_PRELOAD: moves the wall clock of this one process by the nanoseconds in the file that
 * CLOCK_SHIM_FILE names. A test changes that file to step the clock.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SEC 1000000000LL

static const volatile int64_t *shift;

__attribute__((constructor)) static void shim_start(void)
{
	const char *path = getenv("CLOCK_SHIM_FILE");
	int fd = path ? open(path, O_RDONLY) : -1;

	shift = mmap(NULL, sizeof(*shift), PROT_READ, MAP_SHARED, fd, 0);
	if (shift == MAP_FAILED)
		abort();
	close(fd);
	/* Its children keep the true time. */
	unsetenv("LD_PRELOAD");
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	static int (*real)(clockid_t, struct timespec *);
	int ret;

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");
	ret = real(clock_id, tp);
	if (!ret && clock_id == CLOCK_REALTIME && shift) {
		int64_t ns = tp->tv_sec * NS_PER_SEC + tp->tv_nsec + *shift;

		*tp = (struct timespec){ ns / NS_PER_SEC, ns % NS_PER_SEC };
	}
	return ret;
}
