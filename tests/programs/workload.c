/* Work for the tracing tests that a script would do too slowly or not at all: workload MODE ARG...
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) checked((call), #call)
#define THREADS 4
#define RACES_MAX 100000

static long checked(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(number(port)),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static void say_and_wait(const char *line)
{
	puts(line);
	while (getchar() > '\n')
		;
}

/* COUNT FILE */
static void opens(char **args)
{
	say_and_wait("ready");
	for (long i = number(args[0]); i > 0; i--)
		close(CHECK(open(args[1], O_RDONLY)));
	say_and_wait("done");
}

static void *exec_true(void *unused)
{
	execl("/bin/true", "true", NULL);
	return unused;
}

/* COUNT: prints the pid of each child, whose second thread execs. */
static void thread_execs(char **args)
{
	for (long i = number(args[0]); i > 0; i--) {
		pthread_t thread;

		if (!CHECK(fork())) {
			pthread_create(&thread, NULL, exec_true, NULL);
			pthread_join(thread, NULL);
			_exit(1);
		}
		printf("%ld\n", CHECK(wait(NULL)));
	}
}

/* Enters at birth or by a move, in turn. */
static void true_in_cgroup(const char *name, int at_birth)
{
	int folder = CHECK(open(name, O_RDONLY | O_CLOEXEC));
	struct clone_args clone = { .flags = at_birth ? CLONE_INTO_CGROUP : 0,
				    .exit_signal = SIGCHLD,
				    .cgroup = folder };

	if (CHECK(syscall(SYS_clone3, &clone, sizeof(clone)))) {
		close(folder);
		return;
	}
	if (!at_birth)
		CHECK(write(openat(folder, "cgroup.procs", O_WRONLY), "0", 1));
	CHECK(execl("/bin/true", "true", name, NULL));
}

/* PARENT PREFIX COUNT AT_ONCE */
static void cgroups(char **args)
{
	long count = number(args[2]), at_once = number(args[3]);
	char name[64];

	CHECK(chdir(args[0]));
	for (long first = 0; first < count; first += at_once) {
		for (long i = first; i < first + at_once; i++) {
			snprintf(name, sizeof(name), "%s-%ld", args[1], i);
			CHECK(mkdir(name, 0755));
			true_in_cgroup(name, i % 50 != 1);
		}
		while (wait(NULL) > 0)
			;
		if (at_once == count)
			say_and_wait("all there");
		for (long i = first; i < first + at_once; i++) {
			snprintf(name, sizeof(name), "%s-%ld", args[1], i);
			CHECK(rmdir(name));
		}
	}
}

/* PORT PORT PORT: prints how many were sent. The mode is the call. */
static void datagrams(char **args)
{
	int fd = CHECK(socket(AF_INET, SOCK_DGRAM, 0)), sent = 0;
	struct iovec byte = { "x", 1 };
	struct sockaddr_in to[3];
	struct mmsghdr messages[3];

	for (int i = 0; i < 3; i++) {
		to[i] = loopback(args[i]);
		messages[i].msg_hdr = (struct msghdr){ .msg_name = &to[i],
						       .msg_namelen = sizeof(to[i]),
						       .msg_iov = &byte,
						       .msg_iovlen = 1 };
		if (strcmp(args[-1], "sendto") == 0)
			sent += CHECK(sendto(fd, "x", 1, 0, &to[i], sizeof(to[i])));
		if (strcmp(args[-1], "sendmsg") == 0)
			sent += CHECK(sendmsg(fd, &messages[i].msg_hdr, 0));
	}
	printf("%ld\n", sent ? sent : CHECK(sendmmsg(fd, messages, 3, 0)));
}

static int failures;

static void *connect_often(void *arguments)
{
	char **args = arguments;
	struct sockaddr_in to = loopback(args[1]);

	for (long i = number(args[0]); i > 0; i--) {
		int fd = CHECK(socket(AF_INET, SOCK_DGRAM, 0));

		if (connect(fd, &to, sizeof(to)) < 0)
			__atomic_add_fetch(&failures, 1, __ATOMIC_RELAXED);
		close(fd);
	}
	return NULL;
}

static void on_alarm(int signal)
{
	(void)signal;
}

/* COUNT PORT: in each of several threads, under a timer whose handler does not restart calls. */
static void connects(char **args)
{
	struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	pthread_t threads[THREADS];

	CHECK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	CHECK(setitimer(ITIMER_REAL, &often, NULL));
	for (int i = 1; i < THREADS; i++)
		pthread_create(&threads[i], NULL, connect_often, args);
	connect_often(args);
	for (int i = 1; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%d failed\n", failures);
}

/* Prints the outcome of one request. */
static void uring_run(struct io_uring_sqe request)
{
	struct io_uring_params params = { 0 };
	int fd = CHECK(syscall(SYS_io_uring_setup, 1, &params));
	char *rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
	struct io_uring_sqe *slot =
		mmap(NULL, sizeof(*slot), PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);

	if (rings == MAP_FAILED || slot == MAP_FAILED)
		err(1, "mmap");
	*slot = request;
	*(unsigned int *)(rings + params.sq_off.tail) = 1;
	CHECK(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));

	int result = ((struct io_uring_cqe *)(rings + params.cq_off.cqes))->res;

	puts(result < 0 ? strerrorname_np(-result) : "ok");
}

/* FILE */
static void uring_open(char **args)
{
	uring_run((struct io_uring_sqe){
		.opcode = IORING_OP_OPENAT, .fd = AT_FDCWD, .addr = (unsigned long)args[0] });
}

/* PORT */
static void uring_connect(char **args)
{
	struct sockaddr_in to = loopback(args[0]);

	uring_run((struct io_uring_sqe){ .opcode = IORING_OP_CONNECT,
					 .fd = CHECK(socket(AF_INET, SOCK_STREAM, 0)),
					 .addr = (unsigned long)&to,
					 .off = sizeof(to) });
}

static volatile char raced[] = "a";

static void *flip(void *unused)
{
	for (unsigned int seed = getpid();; raced[0] ^= 'a' ^ 'b')
		usleep(rand_r(&seed) % 40);
	return unused;
}

static const char *race_once(int of_path)
{
	pthread_t thread;
	int status;

	if (!CHECK(fork())) {
		pthread_create(&thread, NULL, flip, NULL);
		if (of_path)
			execl((char *)raced, "x", NULL);
		else
			execl("/usr/bin/test", "test", raced, "=", "a", NULL);
		_exit(errno == EPERM ? 2 : 3);
	}
	CHECK(wait(&status));
	if (WIFSIGNALED(status))
		return "killed";
	return (const char *[]){ "allowed", "slipped", "refused",
				 "failed" }[WEXITSTATUS(status) % 4];
}

/* COUNT: execs while a thread flips the path or an argument, at least until one is killed. */
static void race(char **args)
{
	int killed = 0;

	for (long i = 0; i < number(args[0]) || (!killed && i < RACES_MAX); i++) {
		const char *outcome = race_once(strcmp(args[-1], "race-path") == 0);

		killed |= strcmp(outcome, "killed") == 0;
		puts(outcome);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int count;
		void (*run)(char **args);
	} modes[] = {
		{ "opens", 2, opens },
		{ "thread-execs", 1, thread_execs },
		{ "cgroups", 4, cgroups },
		{ "sendto", 3, datagrams },
		{ "sendmsg", 3, datagrams },
		{ "sendmmsg", 3, datagrams },
		{ "connects", 2, connects },
		{ "uring-open", 1, uring_open },
		{ "uring-connect", 1, uring_connect },
		{ "race-path", 1, race },
		{ "race-argument", 1, race },
	};

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
		if (argc == modes[i].count + 2 && strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run(argv + 2);
			return 0;
		}
	errx(2, "unknown mode, or the wrong number of arguments");
}
