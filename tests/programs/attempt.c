/*
 * attempt CLASS COUNT TARGET [COUNT TARGET]...: does one thing COUNT times, from up to four
 * threads, and prints "ok" or the errno for each. A COUNT of 0 goes on until standard input ends,
 * and one of the form 32x starts that many threads at once, each on TARGET and its number.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 64

struct worker {
	pthread_t thread;
	char target[4096];
	long count;
};

static int (*act)(const char *target);
static pthread_barrier_t start;

static int finish(int fd, int failed)
{
	int err = failed ? errno : 0;

	close(fd);
	return err;
}

static int do_exec(const char *target)
{
	char *argv[] = { "rm", (char *)target, NULL };
	int status = 0, err;
	pid_t child;

	err = posix_spawn(&child, "/bin/rm", NULL, NULL, argv, environ);
	if (!err)
		waitpid(child, &status, 0);
	return !err && status ? ECHILD : err;
}

static int do_connect(const char *target)
{
	struct sockaddr_in to = { .sin_family = AF_INET,
				  .sin_port = htons(strtol(target, NULL, 10)),
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	return finish(fd, connect(fd, (struct sockaddr *)&to, sizeof(to)));
}

static int do_write(const char *target)
{
	int fd = open(target, O_WRONLY | O_TRUNC);

	return finish(fd, fd < 0 || write(fd, "changed", 7) < 0);
}

static int do_delete(const char *target)
{
	return unlink(target) ? errno : 0;
}

static int do_read(const char *target)
{
	int fd = open(target, O_RDONLY);
	char byte;

	return finish(fd, fd < 0 || read(fd, &byte, 1) < 0);
}

static const struct {
	const char *name;
	int (*act)(const char *target);
} acts[] = { { "exec", do_exec },
	     { "connect", do_connect },
	     { "write", do_write },
	     { "delete", do_delete },
	     { "read", do_read } };

static void *work(void *argument)
{
	struct pollfd input = { .events = POLLIN };
	struct worker *worker = argument;

	pthread_barrier_wait(&start);
	for (long i = 0; worker->count ? i < worker->count : poll(&input, 1, 10) <= 0; i++) {
		int err = act(worker->target);

		if (err && !strerrorname_np(err))
			printf("errno %d\n", err);
		else
			puts(err ? strerrorname_np(err) : "ok");
	}
	return NULL;
}

static void attempt(const char *how_often, const char *target)
{
	static struct worker workers[THREADS_MAX];
	char *together;
	long count = strtol(how_often, &together, 10);
	long threads = *together || (count && count < 4) ? count : 4;

	pthread_barrier_init(&start, NULL, threads);
	for (long i = 0; i < threads; i++) {
		snprintf(workers[i].target, sizeof(workers[i].target), *together ? "%s%ld" : "%s",
			 target, i);
		workers[i].count = (count + i) / threads;
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	}
	for (long i = 0; i < threads; i++)
		pthread_join(workers[i].thread, NULL);
	pthread_barrier_destroy(&start);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; argc > 1 && i < sizeof(acts) / sizeof(acts[0]); i++)
		if (strcmp(argv[1], acts[i].name) == 0)
			act = acts[i].act;
	for (int i = 2; act && i + 1 < argc; i += 2)
		attempt(argv[i], argv[i + 1]);
	return !act;
}
