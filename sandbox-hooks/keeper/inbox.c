#include "sandbox-hooks/keeper/inbox.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "sandbox-hooks/keeper/filter.h"

#define CALLS_MAX 1024 /* further ones stay with the kernel */
#define MEMORY_SIZE (CALLS_MAX * sizeof(struct seccomp_notif))
#define STACK_SIZE (128 << 10)
#define STOP_SIGNAL SIGUSR1
#define SHORTEST_SLICE_NS 100000
#define HIGHEST_NICE (-20)

struct inbox {
	int listener, arrivals;
	struct seccomp_notif *calls;
	size_t used; /* all from this index on are free */
	size_t filling; /* the index of the one that the kernel may be writing */
	sem_t room; /* counts the free ones */
	int cpu;
	bool stopping, has_thread;
	pthread_t thread;
};

int inbox_memory_new(void)
{
	AUTO(close) int fd = memfd_create("cgwarden-calls", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, MEMORY_SIZE) < 0)
		return -errno;
	return MOVE_FD(fd);
}

/*
 * The kernel wakes this thread on the caller's CPU. With the highest weight and the shortest time
 * slice it is nearly always the next to run there.
 */
static void thread_hurry(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = { .size = sizeof(attributes),
			 .policy = SCHED_OTHER,
			 .nice = HIGHEST_NICE,
			 .runtime = SHORTEST_SLICE_NS };

	if (syscall(SYS_sched_setattr, 0, &attributes, 0) < 0)
		log_debug("the keeper cannot raise its priority: %s", strerror(errno));
}

/* Returns false when it is time to stop. */
static bool call_take(struct inbox *inbox, struct seccomp_notif *call)
{
	struct pollfd listener = { .fd = inbox->listener };

	while (!__atomic_load_n(&inbox->stopping, __ATOMIC_ACQUIRE)) {
		if (ioctl(inbox->listener, SECCOMP_IOCTL_NOTIF_RECV, call) == 0)
			return true;
		/* Either a caller was interrupted, or the listener has no task left. */
		if (poll(&listener, 1, 0) > 0)
			break;
	}
	return false;
}

static void *inbox_fill(void *argument)
{
	struct inbox *inbox = argument;

	thread_hurry();
	while (sem_wait(&inbox->room) == 0 ||
	       !__atomic_load_n(&inbox->stopping, __ATOMIC_ACQUIRE)) {
		size_t at = 0;

		while (at < CALLS_MAX && __atomic_load_n(&inbox->calls[at].pid, __ATOMIC_ACQUIRE))
			at++;
		if (at == CALLS_MAX)
			continue;
		memset(&inbox->calls[at], 0, sizeof(inbox->calls[at]));
		__atomic_store_n(&inbox->filling, at, __ATOMIC_SEQ_CST);
		if (at >= inbox->used)
			__atomic_store_n(&inbox->used, at + 1, __ATOMIC_RELEASE);
		if (!call_take(inbox, &inbox->calls[at]))
			break;
		/* A caller outside our pid namespace has no pid here, and its place must look
		 * taken. */
		if (!inbox->calls[at].pid)
			inbox->calls[at].pid = UINT32_MAX;
		__atomic_store_n(&inbox->cpu, sched_getcpu(), __ATOMIC_RELAXED);
		__atomic_store_n(&inbox->filling, CALLS_MAX, __ATOMIC_SEQ_CST);
		eventfd_write(inbox->arrivals, 1);
	}
	return NULL;
}

static void on_stop_signal(UNUSED int number)
{
}

/* A member of the group chooses what is sent as a listener, and root must not ioctl() just
 * anything. */
static int descriptors_check(int listener, int memory, struct error *err)
{
	AUTO(free) char *link = xprintf("/proc/self/fd/%d", listener);
	char kind[64] = "";
	struct stat status;

	if (readlink(link, kind, sizeof(kind) - 1) < 0 || !streq(kind, "anon_inode:seccomp notify"))
		return error_set(err, -EBADF, "what it sent is no seccomp listener");
	if (fcntl(memory, F_GET_SEALS) < 0 || fstat(memory, &status) < 0 || status.st_nlink ||
	    status.st_uid != geteuid())
		return error_set(err, -EBADF, "the memory for its calls is not the collector's");
	/* Release 0.1.0 made room for fewer. */
	if (status.st_size < (off_t)MEMORY_SIZE && ftruncate(memory, MEMORY_SIZE) < 0)
		return error_set(err, -errno, "%s", strerror(errno));
	return 0;
}

int inbox_open(int listener, int memory, struct inbox **out, struct error *err)
{
	int code = descriptors_check(listener, memory, err);

	if (code)
		return code;
	struct inbox *inbox = xalloc(sizeof(*inbox));
	unsigned int room = CALLS_MAX;
	pthread_attr_t attributes;

	inbox->listener = listener;
	inbox->filling = CALLS_MAX;
	inbox->cpu = -1;
	inbox->arrivals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	inbox->calls = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	code = inbox->arrivals < 0 || inbox->calls == MAP_FAILED ? errno : 0;

	/* Only pages that have been written are looked at, so that the others take no memory. */
	off_t written = code ? 0 : MAX(lseek(memory, 0, SEEK_HOLE), 0);

	inbox->used = MIN((written + sizeof(*inbox->calls) - 1) / sizeof(*inbox->calls), CALLS_MAX);
	for (size_t i = 0; i < inbox->used; i++)
		room -= inbox->calls[i].pid != 0;
	sem_init(&inbox->room, 0, room);
	sigaction(STOP_SIGNAL, &(struct sigaction){ .sa_handler = on_stop_signal }, NULL);
	filter_hand_over_cpu(listener);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (!code)
		code = pthread_create(&inbox->thread, &attributes, inbox_fill, inbox);
	pthread_attr_destroy(&attributes);
	inbox->has_thread = !code;
	if (code) {
		inbox_close(inbox);
		return error_set(err, -code, "%s", strerror(code));
	}
	*out = inbox;
	return 0;
}

void inbox_close(struct inbox *inbox)
{
	__atomic_store_n(&inbox->stopping, true, __ATOMIC_RELEASE);
	/* Older kernels do not wake a reader when the last task ends. One signal may come too
	 * early. */
	while (inbox->has_thread) {
		int64_t end = clock_monotonic_ns() + NS_PER_MS;

		pthread_kill(inbox->thread, STOP_SIGNAL);
		inbox->has_thread = pthread_clockjoin_np(
			inbox->thread, NULL, CLOCK_MONOTONIC,
			&(struct timespec){ end / NS_PER_SEC, end % NS_PER_SEC });
	}
	if (inbox->calls != MAP_FAILED)
		munmap(inbox->calls, MEMORY_SIZE);
	close_auto(&inbox->arrivals);
	free(inbox);
}

int inbox_fd(const struct inbox *inbox)
{
	return inbox->arrivals;
}

int inbox_cpu(const struct inbox *inbox)
{
	return __atomic_load_n(&inbox->cpu, __ATOMIC_RELAXED);
}

struct seccomp_notif *inbox_next(struct inbox *inbox)
{
	struct seccomp_notif *oldest = NULL;

	for (size_t i = 0; i < __atomic_load_n(&inbox->used, __ATOMIC_ACQUIRE); i++) {
		struct seccomp_notif *call = &inbox->calls[i];

		/* The kernel numbers calls in order, from a random start. */
		if (__atomic_load_n(&call->pid, __ATOMIC_SEQ_CST) &&
		    i != __atomic_load_n(&inbox->filling, __ATOMIC_SEQ_CST) &&
		    (!oldest || (int64_t)(call->id - oldest->id) < 0))
			oldest = call;
	}
	return oldest;
}

void inbox_remove(struct inbox *inbox, struct seccomp_notif *call)
{
	__atomic_store_n(&call->pid, 0, __ATOMIC_RELEASE);
	sem_post(&inbox->room);
}
