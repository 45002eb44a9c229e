/*
 * interrupted timer COUNT MICROSECONDS: makes gated calls under a timer whose handler lacks
 * SA_RESTART. interrupted script COUNT: runs a script whose children end while it execs. Prints how
 * many calls or runs failed with EINTR, and the microseconds that each took.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void on_tick(int number)
{
	(void)number;
}

static int call_fails(void)
{
	execl("/no/such/program", "none", NULL);
	return errno == EINTR;
}

static int script_fails(void)
{
	pid_t child = vfork();
	int status;

	if (!child) {
		execl("/bin/dash", "dash", "-c",
		      "/bin/true & /bin/true & /bin/true & exec /bin/true", NULL);
		_exit(1);
	}
	return waitpid(child, &status, 0) < 0 || status;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 1, failed = 0;
	struct timeval period = { .tv_usec = argc > 3 ? strtol(argv[3], NULL, 10) : 0 };
	struct timespec start, end;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < count; i++)
		failed += strcmp(argv[1], "script") == 0 ? script_fails() : call_fails();
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld %ld\n", failed,
	       ((end.tv_sec - start.tv_sec) * 1000000 + (end.tv_nsec - start.tv_nsec) / 1000) /
		       count);
	return 0;
}
