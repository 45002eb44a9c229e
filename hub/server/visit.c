#include "hub/server/visit.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/lock.h"
#include "common/base/thread.h"

/* What a step returns that is not the last. Errors are negative. */
enum {
	STEP_WAITS = 1,
	STEP_MOVES
};

static const int lane_sizes[LANE_COUNT] = {
	[LANE_HOSTS] = 6, [LANE_PEOPLE] = 4,  [LANE_STREAMS] = 2,
	[LANE_LARGE] = 1, [LANE_BUNDLES] = 1, [LANE_SIGN_IN] = 2,
};

struct queue {
	struct workers *workers;
	struct visit *first, *last;
	pthread_cond_t filled;
};

struct workers {
	struct hub *hub;
	pthread_t *threads;
	size_t thread_count;

	pthread_mutex_t lock; /* over the rest, and the workers' part of each visit */
	struct queue lanes[LANE_COUNT];
	struct table topics; /* each a table of visits, by their address */
	size_t suspended;
	pthread_cond_t none_suspended;
	bool ended;
};

static void enqueue(struct workers *workers, struct visit *visit)
{
	struct queue *lane = &workers->lanes[visit->lane];

	visit->waiting = false;
	visit->next = NULL;
	if (lane->first)
		lane->last->next = visit;
	else
		lane->first = visit;
	lane->last = visit;
	pthread_cond_signal(&lane->filled);
}

/* NULL at the end. */
static struct visit *dequeue(struct queue *lane)
{
	LOCK(&lane->workers->lock);
	struct visit *visit;

	while (!lane->first && !lane->workers->ended)
		pthread_cond_wait(&lane->filled, &lane->workers->lock);
	visit = lane->first;
	if (visit) {
		lane->first = visit->next;
		visit->announced = false;
	}
	return visit;
}

/* Whether the visit goes on to another step. */
static bool goes_on(struct workers *workers, struct visit *visit)
{
	LOCK(&workers->lock);
	if (visit->code <= 0)
		return false;
	if (visit->code == STEP_MOVES || visit->announced || workers->hub->console.stopping)
		enqueue(workers, visit);
	else
		visit->waiting = true;
	return true;
}

static void count_resumed(struct workers *workers)
{
	LOCK(&workers->lock);
	if (!--workers->suspended)
		pthread_cond_signal(&workers->none_suspended);
}

static void *work(void *context)
{
	struct queue *lane = context;
	struct workers *workers = lane->workers;
	AUTO(db_close) struct db db = { .url = workers->hub->database, .serves = true };

	for (struct visit *visit; (visit = dequeue(lane));) {
		visit->db = &db;
		visit->code = visit->step(visit);
		if (goes_on(workers, visit))
			continue;
		/* From here on the HTTP server may free the visit. */
		MHD_resume_connection(visit->exchange.connection);
		count_resumed(workers);
	}
	return NULL;
}

void workers_start(struct hub *hub)
{
	struct workers *workers = hub->workers = xalloc(sizeof(*workers));

	workers->hub = hub;
	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->none_suspended, NULL);
	for (int lane = 0; lane < LANE_COUNT; lane++) {
		workers->lanes[lane].workers = workers;
		pthread_cond_init(&workers->lanes[lane].filled, NULL);
		for (int i = 0; i < lane_sizes[lane]; i++) {
			if (thread_start(ARRAY_PUSH(workers->threads, workers->thread_count), work,
					 &workers->lanes[lane]))
				abort();
		}
	}
}

void workers_drain(struct workers *workers)
{
	workers_announce(workers, NULL);
	LOCK(&workers->lock);
	while (workers->suspended)
		pthread_cond_wait(&workers->none_suspended, &workers->lock);
	workers->ended = true;
	for (int lane = 0; lane < LANE_COUNT; lane++)
		pthread_cond_broadcast(&workers->lanes[lane].filled);
}

void workers_free(struct workers *workers)
{
	for (size_t i = 0; i < workers->thread_count; i++)
		pthread_join(workers->threads[i], NULL);
	table_free(&workers->topics, NULL);
	free(workers->threads);
	free(workers);
}

static void wake_subscribers(struct workers *workers, const struct table *subscribers)
{
	TABLE_EACH(entry, subscribers) {
		struct visit *visit = entry->value;

		visit->announced = true;
		if (visit->waiting)
			enqueue(workers, visit);
	}
}

void workers_announce(struct workers *workers, const char *topic)
{
	LOCK(&workers->lock);
	if (!topic) {
		TABLE_EACH(entry, &workers->topics)
			wake_subscribers(workers, entry->value);
	} else if (table_get(&workers->topics, STR_KEY(topic))) {
		wake_subscribers(workers, table_get(&workers->topics, STR_KEY(topic)));
	}
}

void workers_check_deadlines(struct workers *workers)
{
	LOCK(&workers->lock);
	int64_t now = clock_monotonic_ns();

	TABLE_EACH(topic, &workers->topics) {
		TABLE_EACH(entry, (const struct table *)topic->value) {
			struct visit *visit = entry->value;

			if (visit->waiting && visit->deadline <= now)
				enqueue(workers, visit);
		}
	}
}

bool visit_submit(struct visit *visit, enum lane lane, visit_step *step)
{
	struct workers *workers = visit->hub->workers;

	LOCK(&workers->lock);
	if (visit->hub->console.stopping)
		return false;
	MHD_suspend_connection(visit->exchange.connection);
	workers->suspended++;
	visit->lane = lane;
	visit->step = step;
	enqueue(workers, visit);
	return true;
}

void visit_subscribe(struct visit *visit, const char *fmt, ...)
{
	struct table *topics = &visit->hub->workers->topics, *subscribers;
	uintptr_t address = (uintptr_t)visit;
	va_list args;

	va_start(args, fmt);
	vsnprintf(visit->topic, sizeof(visit->topic), fmt, args);
	va_end(args);

	LOCK(&visit->hub->workers->lock);
	subscribers = table_get(topics, STR_KEY(visit->topic));
	if (!subscribers) {
		subscribers = xalloc(sizeof(*subscribers));
		table_put(topics, STR_KEY(visit->topic), subscribers);
	}
	table_put(subscribers, KEY(address), visit);
}

void visit_unsubscribe(struct visit *visit)
{
	struct table *topics = &visit->hub->workers->topics, *subscribers;
	uintptr_t address = (uintptr_t)visit;

	if (!visit->topic[0])
		return;
	LOCK(&visit->hub->workers->lock);
	subscribers = table_get(topics, STR_KEY(visit->topic));
	table_remove(subscribers, KEY(address));
	if (!subscribers->count) {
		table_free(subscribers, NULL);
		free(table_remove(topics, STR_KEY(visit->topic)));
	}
}

int visit_wait(struct visit *visit, visit_step *next, int64_t deadline)
{
	visit->step = next;
	visit->deadline = deadline;
	return STEP_WAITS;
}

int visit_move(struct visit *visit, enum lane lane, visit_step *next)
{
	visit->step = next;
	visit->lane = lane;
	return STEP_MOVES;
}

bool visit_is_due(const struct visit *visit)
{
	return visit->hub->console.stopping || clock_monotonic_ns() >= visit->deadline;
}
