/* Calls that put the lsm gate under strain. Each mode prints one JSON object of counts. */
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t ticks;

static void tick(int signal)
{
	(void)signal;
	ticks++;
}

/* timer COUNT PATH: opens under a 1 kHz timer whose handler lacks SA_RESTART. */
static int timer_run(char **args)
{
	struct sigaction action = { .sa_handler = tick };
	struct itimerval timer = { { 0, 1000 }, { 0, 1000 } };
	long opened = 0, interrupted = 0;

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
	for (long left = strtol(args[0], NULL, 10); left > 0; left--) {
		int fd = open(args[1], O_RDONLY);

		interrupted += fd < 0 && errno == EINTR;
		opened += fd >= 0 && close(fd) == 0;
	}
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("{\"opened\":%ld,\"interrupted\":%ld,\"ticks\":%d}\n", opened, interrupted, ticks);
	return 0;
}

static char name[] = "a";

/* Dwells on each name for a changing time, so that some calls see one and some see both. */
static void *name_flip(void *unused)
{
	for (unsigned int turn = 1;; turn++) {
		*(volatile char *)name = turn % 2 ? 'b' : 'a';
		for (volatile unsigned int spin = 0; spin < 1U << turn / 2 % 20;)
			spin++;
	}
	return unused;
}

/* race COUNT: reads "a" or "b", as another thread has it, until both outcomes came COUNT times. */
static int race_run(char **args)
{
	long wanted = strtol(args[0], NULL, 10), read_a = 0, read_b = 0, refused = 0, other = 0;
	pthread_t thread;

	pthread_create(&thread, NULL, name_flip, NULL);
	while ((read_a < wanted || refused < wanted) && !read_b && !other) {
		int fd = open(name, O_RDONLY);
		char first = 0;

		if (fd < 0) {
			++*(errno == EPERM ? &refused : &other);
			continue;
		}
		++*(read(fd, &first, 1) == 1 && first == 'a' ? &read_a : &read_b);
		close(fd);
	}
	printf("{\"a\":%ld,\"b\":%ld,\"refused\":%ld,\"other\":%ld}\n", read_a, read_b, refused,
	       other);
	return 0;
}

/* argv COUNT PROGRAM: runs PROGRAM with the argument "a" or "b", as another thread has it. */
static int argv_run(char **args)
{
	long ran = 0, refused = 0, killed = 0;

	for (long left = strtol(args[0], NULL, 10); left > 0; left--) {
		int status = 0;
		pid_t child = fork();

		if (!child) {
			pthread_t thread;

			pthread_create(&thread, NULL, name_flip, NULL);
			execl(args[1], args[1], name, NULL);
			_exit(errno == EPERM ? 126 : 1);
		}
		waitpid(child, &status, 0);
		ran += status == 0;
		refused += WIFEXITED(status) && WEXITSTATUS(status) == 126;
		killed += WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
	}
	printf("{\"ran\":%ld,\"refused\":%ld,\"killed\":%ld}\n", ran, refused, killed);
	return 0;
}

/* The result of one request, on a ring of its own. */
static int ring_submit(struct io_uring_sqe request)
{
	struct io_uring_params params = { 0 };
	int fd = (int)syscall(SYS_io_uring_setup, 1, &params), both = PROT_READ | PROT_WRITE;
	char *rings = mmap(NULL, 4096, both, MAP_SHARED, fd, IORING_OFF_SQ_RING);
	struct io_uring_sqe *slot = mmap(NULL, 4096, both, MAP_SHARED, fd, IORING_OFF_SQES);

	if (rings == MAP_FAILED || slot == MAP_FAILED)
		return -ENOSYS;
	*slot = request;
	*(volatile unsigned int *)(rings + params.sq_off.tail) = 1;
	syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	return ((volatile struct io_uring_cqe *)(rings + params.cq_off.cqes))->res;
}

/* ring PATH: reads, in the submitter and in a worker, truncates and deletes through io_uring. */
static int ring_run(char **args)
{
	struct io_uring_sqe inline_read = { .opcode = IORING_OP_OPENAT, .fd = AT_FDCWD };

	inline_read.addr = (unsigned long)args[0];

	struct io_uring_sqe worker_read = inline_read, write = inline_read, delete = inline_read;

	worker_read.flags = IOSQE_ASYNC;
	write.open_flags = O_WRONLY | O_TRUNC;
	delete.opcode = IORING_OP_UNLINKAT;
	printf("{\"inline\":%d,", ring_submit(inline_read));
	printf("\"worker\":%d,", ring_submit(worker_read));
	printf("\"write\":%d,", ring_submit(write));
	printf("\"delete\":%d}\n", ring_submit(delete));
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int operands;
		int (*run)(char **args);
	} modes[] = {
		{ "timer", 2, timer_run },
		{ "race", 1, race_run },
		{ "argv", 2, argv_run },
		{ "ring", 1, ring_run },
	};

	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
		if (argc == modes[i].operands + 2 && strcmp(argv[1], modes[i].name) == 0)
			return modes[i].run(argv + 2);
	return 2;
}
