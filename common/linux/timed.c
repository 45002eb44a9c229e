#include "common/linux/timed.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "common/base/file.h"

#define STUCK_MAX 64
#define STACK_SIZE (256 << 10)
#define STATUS_MAX (1 << 20)

struct worker {
	pthread_t thread;
	pid_t tid;
	uint64_t key;
	void (*work)(void *job), (*release)(void *job);
	void *job;
};

static pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;
static struct worker *stuck[STUCK_MAX];

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	__atomic_store_n(&worker->tid, gettid(), __ATOMIC_RELAXED);
	worker->work(worker->job);
	return NULL;
}

/* One that only waits for a CPU is not stuck. */
static bool worker_is_asleep(const struct worker *worker)
{
	pid_t tid = __atomic_load_n(&worker->tid, __ATOMIC_RELAXED);
	AUTO(free) char *path = xprintf("/proc/self/task/%d/status", tid);
	AUTO(buf_free) struct buf status = { 0 };

	return tid && (file_read(AT_FDCWD, path, STATUS_MAX, &status) ||
		       !strstr(status.data, "\nState:\tR"));
}

/* Where a worker that gets stuck can be kept; NULL if that key has one, or there is no room. */
static struct worker **stuck_room(uint64_t key)
{
	struct worker **room = NULL;

	for (struct worker **at = stuck; at < stuck + STUCK_MAX; at++) {
		if (*at && pthread_tryjoin_np((*at)->thread, NULL) == 0) {
			(*at)->release((*at)->job);
			free(MOVE(*at));
		}
		if (!*at)
			room = at;
		else if ((*at)->key == key)
			return NULL;
	}
	return room;
}

static bool worker_await(const struct worker *worker)
{
	do {
		int64_t end = clock_monotonic_ns() + TIMED_PATIENCE_MS * NS_PER_MS;
		struct timespec deadline = { end / NS_PER_SEC, end % NS_PER_SEC };

		if (pthread_clockjoin_np(worker->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
			return true;
	} while (!worker_is_asleep(worker));
	return pthread_tryjoin_np(worker->thread, NULL) == 0;
}

/* A real-time caller waits for the worker, which must therefore not queue behind other tasks. */
static void priority_pass_on(pthread_attr_t *attributes)
{
	struct sched_param priority;

	if (sched_getparam(0, &priority) < 0 || !priority.sched_priority)
		return;
	pthread_attr_setinheritsched(attributes, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(attributes, SCHED_RR);
	pthread_attr_setschedparam(attributes, &priority);
}

bool timed_run(uint64_t key, void (*work)(void *job), void (*release)(void *job), void *job)
{
	AUTO(free) struct worker *worker = xalloc(sizeof(*worker));
	pthread_attr_t attributes;
	bool done = false;

	*worker = (struct worker){ .key = key, .work = work, .release = release, .job = job };
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	priority_pass_on(&attributes);
	pthread_mutex_lock(&stuck_lock);

	struct worker **room = stuck_room(key);

	if (!room || pthread_create(&worker->thread, &attributes, worker_main, worker))
		release(job);
	else if (!(done = worker_await(worker)))
		*room = MOVE(worker);
	pthread_mutex_unlock(&stuck_lock);
	pthread_attr_destroy(&attributes);
	return done;
}
