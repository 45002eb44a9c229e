/*
 * The benchmark's workloads. Each times itself, inside whatever watches it, and prints
 * nanoseconds, so that no tool is charged for its own start.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FROZEN_GAP_NS 15000000

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void require(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static void open_once(const char *path, int flags)
{
	int fd = open(path, flags, 0600);

	require(fd >= 0, path);
	close(fd);
}

static void shell(long count, const char *script)
{
	long long start = now();
	int status = 1;

	for (; count; count--) {
		pid_t pid = fork();

		if (!pid)
			_exit(execl("/bin/sh", "sh", "-ec", script, NULL));
		require(waitpid(pid, &status, 0) == pid && !status, script);
	}
	printf("%lld\n", now() - start);
}

static void opens(long count, const char *path)
{
	long long start = now();

	for (; count; count--)
		open_once(path, O_RDONLY);
	printf("%lld\n", now() - start);
}

static void calls(long count, const char *unused)
{
	long long start = now();

	(void)unused;
	for (; count; count--)
		syscall(SYS_getppid);
	printf("%lld\n", now() - start);
}

/* The rest print one time for each try. */
static void each_write(long count, const char *path)
{
	for (; count; count--) {
		long long start = now();

		open_once(path, O_WRONLY | O_CREAT);
		printf("%lld\n", now() - start);
	}
}

static void each_connect(long count, const char *port)
{
	struct sockaddr_in to = { .sin_family = AF_INET,
				  .sin_port = htons(strtol(port, NULL, 10)),
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	for (; count; count--) {
		int fd = socket(AF_INET, SOCK_DGRAM, 0);
		long long start = now();

		require(connect(fd, (struct sockaddr *)&to, sizeof(to)) == 0, "connect");
		printf("%lld\n", now() - start);
		close(fd);
	}
}

/* A rule suspends on the open; the last instant that it ran is the one before the clock jumps. */
static void each_freeze(long count, const char *path)
{
	for (; count; count--) {
		long long start, last, next;

		usleep(10000);
		start = now();
		open_once(path, O_RDONLY);
		for (last = start; (next = now()) - last < FROZEN_GAP_NS;)
			last = next;
		printf("%lld\n", last - start);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long count, const char *argument);
	} modes[] = {
		{ "shell", shell },
		{ "opens", opens },
		{ "calls", calls },
		{ "each-write", each_write },
		{ "each-connect", each_connect },
		{ "each-freeze", each_freeze },
	};

	for (size_t i = 0; argc == 4 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run(strtol(argv[2], NULL, 10), argv[3]);
			return 0;
		}
	}
	fputs("usage: work MODE COUNT ARGUMENT\n", stderr);
	return 2;
}
