#include "exporters/pump.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "common/base/json.h"
#include "exporters/feed.h"

#define BACKOFF_MIN (250 * NS_PER_MS)
#define BACKOFF_MAX (10 * NS_PER_SEC)
#define BACKOFF_HURRIED (2 * NS_PER_SEC)
#define RETRY_AFTER_MAX (3600 * NS_PER_SEC)
#define LOG_INTERVAL (60 * NS_PER_SEC)
#define LOCK_INTERVAL (100 * NS_PER_MS)
#define WAIT_MS 100
/* A crash repeats what was delivered since the last save; passing over records repeats nothing. */
#define SAVE_AFTER_DELIVERY (100 * NS_PER_MS)
#define SAVE_AFTER_SKIPPING (2 * NS_PER_SEC)
#define TRIM_AFTER (10 * NS_PER_SEC)
#define GROW_AFTER 32 /* requests that succeed before a learned size limit is tried again */

struct pump {
	struct sink *sink;
	struct feed feed;
	pthread_t thread;
	atomic_bool hurried, started;
	struct position position;
	bool loaded, dirty, delivered_unsaved;
	int64_t saved_at, logged_at, refusal_logged_at;
	int64_t backoff;
	size_t max_records, max_bytes; /* of one request: lowered by what the destination refuses */
	int successes;
};

static void save(struct pump *pump)
{
	struct error err;

	if (!pump->loaded)
		return;
	pump->saved_at = clock_monotonic_ns();
	if (!ledger_save(pump->feed.state, pump->sink->name, &pump->position, &err)) {
		pump->dirty = pump->delivered_unsaved = false;
	} else if (!pump->logged_at || pump->saved_at - pump->logged_at > LOG_INTERVAL) {
		pump->logged_at = pump->saved_at;
		log_line("%s: %s; records will be sent again after a restart", pump->sink->name,
			 err.text);
	}
}

static void save_if_due(struct pump *pump)
{
	int64_t interval = pump->delivered_unsaved || pump->hurried ? SAVE_AFTER_DELIVERY :
								      SAVE_AFTER_SKIPPING;

	if (pump->dirty && clock_monotonic_ns() - pump->saved_at >= interval)
		save(pump);
}

/* Reports the failure, and waits until the next try is due. */
static void fail(struct pump *pump, const struct error *err, int64_t retry_after)
{
	int64_t now = clock_monotonic_ns();

	if (pump->sink->stopping)
		return;
	if (!pump->logged_at || now - pump->logged_at > LOG_INTERVAL) {
		pump->logged_at = now;
		log_line("%s: %s; retrying", pump->sink->name, err->text);
	}
	pump->position.errors++;
	pump->position.last_error = *err;
	save(pump);
	pump->backoff = MIN(MAX(2 * pump->backoff, BACKOFF_MIN), BACKOFF_MAX);

	/* The jitter keeps a fleet from coming back all at once. */
	int64_t wait = pump->backoff -
		       (int64_t)(hash_bytes(&now, sizeof(now), 0) % (uint64_t)(pump->backoff / 4));

	sink_sleep(pump->sink, MIN(retry_after, RETRY_AFTER_MAX));
	while (clock_monotonic_ns() - now < (pump->hurried ? MIN(wait, BACKOFF_HURRIED) : wait))
		if (!sink_sleep(pump->sink, WAIT_MS * NS_PER_MS / 2))
			break;
}

static void succeed(struct pump *pump)
{
	if (pump->backoff && pump->logged_at)
		log_line("%s: delivering again", pump->sink->name);
	if (pump->backoff)
		pump->logged_at = 0;
	pump->backoff = 0;
	pump->position.last_error.text[0] = '\0';
	pump->max_records = MIN(2 * pump->max_records, (size_t)pump->sink->batch_records);
	if (++pump->successes % GROW_AFTER == 0 && pump->max_bytes < SIZE_MAX / 2)
		pump->max_bytes *= 2;
}

static void open_entry(struct buf *lines, const struct record *record, const char *reason)
{
	json_open(lines, NULL);
	json_time(lines, "time", clock_wall_ns());
	json_str(lines, "id", record->id);
	json_str(lines, "reason", reason);
}

static void close_entry(struct buf *lines)
{
	json_close(lines);
	buf_add_char(lines, '\n');
}

/* The cursor does not pass a refused record until this has stored it. */
static bool set_aside(struct pump *pump, const struct buf *lines, int64_t count, const char *reason)
{
	const char *state = pump->feed.state, *name = pump->sink->name;
	AUTO(free) char *path = ledger_path(state, name, ".rejected");
	int64_t now = clock_monotonic_ns();
	struct error err;

	while (ledger_set_aside(state, name, lines, &err)) {
		if (pump->sink->stopping)
			return false;
		fail(pump, &err, 0);
	}
	if (!pump->refusal_logged_at || now - pump->refusal_logged_at > NS_PER_SEC) {
		pump->refusal_logged_at = now;
		log_line("%s: %lld rejected, set aside in %s: %s", name, (long long)count, path,
			 reason);
	}
	pump->position.rejected += count;
	return true;
}

static void set_aside_unnamed(struct pump *pump, const struct delivery *delivery)
{
	AUTO(buf_free) struct buf lines = { 0 };
	int64_t count = MIN(delivery->dropped, (int64_t)delivery->count);

	open_entry(&lines, delivery->records[0], delivery->err.text);
	json_str(&lines, "last_id", delivery->records[delivery->count - 1]->id);
	json_int(&lines, "count", count);
	close_entry(&lines);
	if (set_aside(pump, &lines, count, delivery->err.text))
		pump->position.delivered -= count;
}

/* Counts the records that are decided, and moves the others to the end. Returns how many went. */
static size_t settle(struct pump *pump, struct record **records, size_t count)
{
	AUTO(buf_free) struct buf lines = { 0 };
	const char *reason = NULL;
	size_t first_pending = count;
	int64_t refused = 0;

	for (size_t i = 0; i < count; i++) {
		const struct record *record = records[i];

		if (record->state != RECORD_REFUSED)
			continue;
		open_entry(&lines, record, record->refusal);
		sink_add_json(pump->sink, &lines, "record", record);
		close_entry(&lines);
		reason = reason ?: record->refusal;
		refused++;
	}
	if (refused && !set_aside(pump, &lines, refused, reason))
		return 0;
	for (size_t i = count; i--;) {
		pump->position.delivered += records[i]->state == RECORD_ACCEPTED;
		if (records[i]->state == RECORD_PENDING)
			records[--first_pending] = records[i];
	}
	if (first_pending)
		pump->dirty = pump->delivered_unsaved = true;
	return first_pending;
}

/* As many of the first records as one request may hold. */
static struct delivery request_of(const struct pump *pump, struct record **records, size_t count)
{
	size_t taken = 0, bytes = 0;

	while (taken < MIN(count, pump->max_records) &&
	       (!taken || bytes + records[taken]->len <= pump->max_bytes))
		bytes += records[taken++]->len;
	return (struct delivery){ .records = records, .count = taken };
}

/* The destination would not take these records together. */
static void narrow(struct pump *pump, struct delivery *delivery, int code)
{
	size_t bytes = 0;

	pump->successes = 0;
	for (size_t i = 0; i < delivery->count; i++)
		bytes += delivery->records[i]->len;
	if (delivery->count == 1) {
		record_refuse(delivery->records[0], "%s", delivery->err.text);
		pump->max_bytes = SIZE_MAX;
	} else if (code == -E2BIG) {
		if (pump->max_bytes == SIZE_MAX && !pump->position.rejected)
			log_line("%s: %s; sending smaller batches", pump->sink->name,
				 delivery->err.text);
		pump->max_bytes = bytes / 2;
	} else {
		pump->max_records = delivery->count / 2;
	}
}

/* One request. Returns how many records it settled. */
static size_t attempt(struct pump *pump, struct delivery *delivery)
{
	int ret = pump->sink->type->send(pump->sink, delivery);
	bool split = ret == -E2BIG || ret == -EBADMSG;

	if (split)
		narrow(pump, delivery, ret);
	if (delivery->dropped > 0)
		set_aside_unnamed(pump, delivery);

	size_t settled = settle(pump, delivery->records, delivery->count);

	/* A destination that takes part of each request is busy, not down. */
	if (ret && settled)
		pump->backoff = MIN(pump->backoff, BACKOFF_MIN / 2);
	if (!ret)
		succeed(pump);
	else if (!split)
		fail(pump, &delivery->err, delivery->retry_after);
	save_if_due(pump);
	return settled;
}

static void fill(struct pump *pump, struct batch *batch, struct error *err)
{
	struct error why;

	if (feed_fill(&pump->feed, batch, &why))
		*err = why;
}

/* A request that hangs has not failed yet when a drain runs out of patience with it. */
static void give_up(struct pump *pump)
{
	if (!pump->hurried || *pump->position.last_error.text)
		return;
	error_set(&pump->position.last_error, 0, NO_ANSWER);
	pump->dirty = true;
}

/* Delivers the batch, and reads the next one meanwhile. False if it was stopped first. */
static bool deliver(struct pump *pump, struct batch *batch, struct batch *next, struct error *err)
{
	struct sink *sink = pump->sink;
	size_t done = settle(pump, batch->pending, batch->count);
	bool ahead = false;

	batch_reset(next);
	while (done < batch->count) {
		struct delivery delivery =
			request_of(pump, batch->pending + done, batch->count - done);

		if (sink->stopping) {
			give_up(pump);
			return false;
		}
		if (sink->type->offer && !ahead) {
			sink->type->offer(sink, &delivery);
			fill(pump, next, err);
			ahead = true;
		}
		done += attempt(pump, &delivery);
	}
	pump->position.seq = batch->last_seq;
	snprintf(pump->position.id, sizeof(pump->position.id), "%s", buf_str(&batch->last_id));
	pump->dirty = true;
	return true;
}

static void follow(struct pump *pump, struct batch *batch, struct batch *next)
{
	int64_t busy_at = 0;

	while (!pump->sink->stopping) {
		struct error err;

		err.text[0] = '\0';
		if (!batch->last_seq)
			fill(pump, batch, &err);
		if (batch->last_seq) {
			struct batch *sent = batch;

			if (!deliver(pump, batch, next, &err))
				return;
			batch = next;
			next = sent;
			busy_at = clock_monotonic_ns();
			save_if_due(pump);
		} else if (*err.text) {
			fail(pump, &err, 0);
		} else {
			/* Someone may be waiting to hear that the sink has it all. */
			if (pump->dirty && (pump->hurried || pump->delivered_unsaved))
				save(pump);
			save_if_due(pump);
			if (clock_monotonic_ns() - busy_at > TRIM_AFTER) {
				batch_free(batch);
				batch_free(next);
			}
			feed_wait(&pump->feed, WAIT_MS);
		}
	}
}

static int take_lock(struct pump *pump)
{
	while (!pump->sink->stopping) {
		struct error err;
		int fd = ledger_lock(pump->feed.state, pump->sink->name, &err);

		if (fd >= 0)
			return fd;
		pump->started = fd == -EAGAIN;
		if (fd == -EAGAIN)
			sink_sleep(pump->sink, LOCK_INTERVAL);
		else
			fail(pump, &err, 0);
	}
	return -ECANCELED;
}

static int resume(struct pump *pump, struct error *err)
{
	if (!pump->loaded) {
		int ret = ledger_load(pump->feed.state, pump->sink->name, &pump->position, err);

		if (ret == -EBADMSG)
			log_line("%s: %s; sending the journal from the start", pump->sink->name,
				 err->text);
		else if (ret)
			return ret;
		snprintf(pump->position.type, sizeof(pump->position.type), "%s",
			 pump->sink->type->name);
		pump->loaded = true;
	}
	return feed_open(&pump->feed, &pump->position, err);
}

static void *pump_run(void *arg)
{
	struct pump *pump = arg;
	UNUSED AUTO(close) int lock = take_lock(pump);
	struct batch batches[2] = { 0 };
	struct error err;

	while (!pump->sink->stopping && resume(pump, &err))
		fail(pump, &err, 0);
	if (!pump->sink->stopping) {
		if (ledger_save_selection(pump->feed.state, pump->sink->name,
					  &pump->sink->selection.text, &err))
			log_line("%s: %s; its lag may be counted wrongly", pump->sink->name,
				 err.text);
		save(pump);
		pump->started = true;
		follow(pump, &batches[0], &batches[1]);
	}
	if (pump->dirty)
		save(pump);
	feed_close(&pump->feed);
	batch_free(&batches[0]);
	batch_free(&batches[1]);
	return NULL;
}

int pump_start(const char *state, struct sink *sink, struct pump **out, struct error *err)
{
	AUTO(free) struct pump *pump = xalloc(sizeof(*pump));
	sigset_t all, before;

	pump->sink = sink;
	pump->feed = (struct feed){ .state = state, .sink = sink };
	pump->max_records = (size_t)sink->batch_records;
	pump->max_bytes = SIZE_MAX;

	/* Signals are the caller's, and a closed connection must be an error and not SIGPIPE. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int ret = pthread_create(&pump->thread, NULL, pump_run, pump);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (ret)
		return error_set(err, -ret, "cannot start a thread for %s: %s", sink->name,
				 strerror(ret));
	*out = MOVE(pump);
	return 0;
}

void pump_hurry(struct pump *pump)
{
	pump->hurried = true;
}

bool pump_has_started(const struct pump *pump)
{
	return pump->started;
}

void pump_free(struct pump *pump)
{
	pthread_join(pump->thread, NULL);
	free(pump);
}
