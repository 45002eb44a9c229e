#include "exporters/sender.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "common/base/json.h"
#include "exporters/batch_reader.h"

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

struct sender {
	struct sink *sink;
	struct batch_reader reader;
	pthread_t thread;
	atomic_bool hurried, started;
	struct position position;
	bool loaded, dirty, delivered_unsaved;
	int64_t saved_at, logged_at, refusal_logged_at;
	int64_t backoff;
	size_t max_records, max_bytes; /* of one request: lowered by what the destination refuses */
	int successes;
};

static void save(struct sender *sender)
{
	struct error err;

	if (!sender->loaded)
		return;
	sender->saved_at = clock_monotonic_ns();
	if (!sink_state_save(sender->reader.state, sender->sink->name, &sender->position, &err)) {
		sender->dirty = sender->delivered_unsaved = false;
	} else if (!sender->logged_at || sender->saved_at - sender->logged_at > LOG_INTERVAL) {
		sender->logged_at = sender->saved_at;
		log_line("%s: %s; records will be sent again after a restart", sender->sink->name,
			 err.text);
	}
}

static void save_if_due(struct sender *sender)
{
	int64_t interval = sender->delivered_unsaved || sender->hurried ? SAVE_AFTER_DELIVERY :
									  SAVE_AFTER_SKIPPING;

	if (sender->dirty && clock_monotonic_ns() - sender->saved_at >= interval)
		save(sender);
}

/* Reports the failure, and waits until the next try is due. */
static void fail(struct sender *sender, const struct error *err, int64_t retry_after)
{
	int64_t now = clock_monotonic_ns();

	if (sender->sink->stopping)
		return;
	if (!sender->logged_at || now - sender->logged_at > LOG_INTERVAL) {
		sender->logged_at = now;
		log_line("%s: %s; retrying", sender->sink->name, err->text);
	}
	sender->position.errors++;
	sender->position.last_error = *err;
	save(sender);
	sender->backoff = MIN(MAX(2 * sender->backoff, BACKOFF_MIN), BACKOFF_MAX);

	/* The jitter keeps a fleet from coming back all at once. */
	int64_t wait = sender->backoff - (int64_t)(hash_bytes(&now, sizeof(now), 0) %
						   (uint64_t)(sender->backoff / 4));

	sink_sleep(sender->sink, MIN(retry_after, RETRY_AFTER_MAX));
	while (clock_monotonic_ns() - now < (sender->hurried ? MIN(wait, BACKOFF_HURRIED) : wait))
		if (!sink_sleep(sender->sink, WAIT_MS * NS_PER_MS / 2))
			break;
}

static void succeed(struct sender *sender)
{
	if (sender->backoff && sender->logged_at)
		log_line("%s: delivering again", sender->sink->name);
	if (sender->backoff)
		sender->logged_at = 0;
	sender->backoff = 0;
	sender->position.last_error.text[0] = '\0';
	sender->max_records = MIN(2 * sender->max_records, (size_t)sender->sink->batch_records);
	if (++sender->successes % GROW_AFTER == 0 && sender->max_bytes < SIZE_MAX / 2)
		sender->max_bytes *= 2;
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
static bool set_aside(struct sender *sender, const struct buf *lines, int64_t count,
		      const char *reason)
{
	const char *state = sender->reader.state, *name = sender->sink->name;
	AUTO(free) char *path = sink_state_path(state, name, ".rejected");
	int64_t now = clock_monotonic_ns();
	struct error err;

	while (sink_state_set_aside(state, name, lines, &err)) {
		if (sender->sink->stopping)
			return false;
		fail(sender, &err, 0);
	}
	if (!sender->refusal_logged_at || now - sender->refusal_logged_at > NS_PER_SEC) {
		sender->refusal_logged_at = now;
		log_line("%s: %lld rejected, set aside in %s: %s", name, (long long)count, path,
			 reason);
	}
	sender->position.rejected += count;
	return true;
}

static void set_aside_unnamed(struct sender *sender, const struct delivery *delivery)
{
	AUTO(buf_free) struct buf lines = { 0 };
	int64_t count = MIN(delivery->dropped, (int64_t)delivery->count);

	open_entry(&lines, delivery->records[0], delivery->err.text);
	json_str(&lines, "last_id", delivery->records[delivery->count - 1]->id);
	json_int(&lines, "count", count);
	close_entry(&lines);
	if (set_aside(sender, &lines, count, delivery->err.text))
		sender->position.delivered -= count;
}

/* Counts the records that are decided, and moves the others to the end. Returns how many went. */
static size_t settle(struct sender *sender, struct record **records, size_t count)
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
		sink_add_json(sender->sink, &lines, "record", record);
		close_entry(&lines);
		reason = reason ?: record->refusal;
		refused++;
	}
	if (refused && !set_aside(sender, &lines, refused, reason))
		return 0;
	for (size_t i = count; i--;) {
		sender->position.delivered += records[i]->state == RECORD_ACCEPTED;
		if (records[i]->state == RECORD_PENDING)
			records[--first_pending] = records[i];
	}
	if (first_pending)
		sender->dirty = sender->delivered_unsaved = true;
	return first_pending;
}

/* As many of the first records as one request may hold. */
static struct delivery request_of(const struct sender *sender, struct record **records,
				  size_t count)
{
	size_t taken = 0, bytes = 0;

	while (taken < MIN(count, sender->max_records) &&
	       (!taken || bytes + records[taken]->len <= sender->max_bytes))
		bytes += records[taken++]->len;
	return (struct delivery){ .records = records, .count = taken };
}

/* The destination would not take these records together. */
static void narrow(struct sender *sender, struct delivery *delivery, int code)
{
	size_t bytes = 0;

	sender->successes = 0;
	for (size_t i = 0; i < delivery->count; i++)
		bytes += delivery->records[i]->len;
	if (delivery->count == 1) {
		record_refuse(delivery->records[0], "%s", delivery->err.text);
		sender->max_bytes = SIZE_MAX;
	} else if (code == -E2BIG) {
		if (sender->max_bytes == SIZE_MAX && !sender->position.rejected)
			log_line("%s: %s; sending smaller batches", sender->sink->name,
				 delivery->err.text);
		sender->max_bytes = bytes / 2;
	} else {
		sender->max_records = delivery->count / 2;
	}
}

/* One request. Returns how many records it settled. */
static size_t attempt(struct sender *sender, struct delivery *delivery)
{
	int ret = sender->sink->type->send(sender->sink, delivery);
	bool split = ret == -E2BIG || ret == -EBADMSG;

	if (split)
		narrow(sender, delivery, ret);
	if (delivery->dropped > 0)
		set_aside_unnamed(sender, delivery);

	size_t settled = settle(sender, delivery->records, delivery->count);

	/* A destination that takes part of each request is busy, not down. */
	if (ret && settled)
		sender->backoff = MIN(sender->backoff, BACKOFF_MIN / 2);
	if (!ret)
		succeed(sender);
	else if (!split)
		fail(sender, &delivery->err, delivery->retry_after);
	save_if_due(sender);
	return settled;
}

static void fill(struct sender *sender, struct batch *batch, struct error *err)
{
	struct error why;

	if (batch_reader_fill(&sender->reader, batch, &why))
		*err = why;
}

/* A request that hangs has not failed yet when a drain runs out of patience with it. */
static void give_up(struct sender *sender)
{
	if (!sender->hurried || *sender->position.last_error.text)
		return;
	error_set(&sender->position.last_error, 0, NO_ANSWER);
	sender->dirty = true;
}

/* Delivers the batch, and reads the next one meanwhile. False if it was stopped first. */
static bool deliver(struct sender *sender, struct batch *batch, struct batch *next,
		    struct error *err)
{
	struct sink *sink = sender->sink;
	size_t done = settle(sender, batch->pending, batch->count);
	bool ahead = false;

	batch_reset(next);
	while (done < batch->count) {
		struct delivery delivery =
			request_of(sender, batch->pending + done, batch->count - done);

		if (sink->stopping) {
			give_up(sender);
			return false;
		}
		if (sink->type->offer && !ahead) {
			sink->type->offer(sink, &delivery);
			fill(sender, next, err);
			ahead = true;
		}
		done += attempt(sender, &delivery);
	}
	sender->position.seq = batch->last_seq;
	snprintf(sender->position.id, sizeof(sender->position.id), "%s", buf_str(&batch->last_id));
	sender->dirty = true;
	return true;
}

static void follow(struct sender *sender, struct batch *batch, struct batch *next)
{
	int64_t busy_at = 0;

	while (!sender->sink->stopping) {
		struct error err;

		err.text[0] = '\0';
		if (!batch->last_seq)
			fill(sender, batch, &err);
		if (batch->last_seq) {
			struct batch *sent = batch;

			if (!deliver(sender, batch, next, &err))
				return;
			batch = next;
			next = sent;
			busy_at = clock_monotonic_ns();
			save_if_due(sender);
		} else if (*err.text) {
			fail(sender, &err, 0);
		} else {
			/* Someone may be waiting to hear that the sink has it all. */
			if (sender->dirty && (sender->hurried || sender->delivered_unsaved))
				save(sender);
			save_if_due(sender);
			if (clock_monotonic_ns() - busy_at > TRIM_AFTER) {
				batch_free(batch);
				batch_free(next);
			}
			batch_reader_wait(&sender->reader, WAIT_MS);
		}
	}
}

static int take_lock(struct sender *sender)
{
	while (!sender->sink->stopping) {
		struct error err;
		int fd = sink_state_lock(sender->reader.state, sender->sink->name, &err);

		if (fd >= 0)
			return fd;
		sender->started = fd == -EAGAIN;
		if (fd == -EAGAIN)
			sink_sleep(sender->sink, LOCK_INTERVAL);
		else
			fail(sender, &err, 0);
	}
	return -ECANCELED;
}

static int resume(struct sender *sender, struct error *err)
{
	if (!sender->loaded) {
		int ret = sink_state_load(sender->reader.state, sender->sink->name,
					  &sender->position, err);

		if (ret == -EBADMSG)
			log_line("%s: %s; sending the journal from the start", sender->sink->name,
				 err->text);
		else if (ret)
			return ret;
		snprintf(sender->position.type, sizeof(sender->position.type), "%s",
			 sender->sink->type->name);
		sender->loaded = true;
	}
	return batch_reader_open(&sender->reader, &sender->position, err);
}

static void *sender_run(void *arg)
{
	struct sender *sender = arg;
	UNUSED AUTO(close) int lock = take_lock(sender);
	struct batch batches[2] = { 0 };
	struct error err;

	while (!sender->sink->stopping && resume(sender, &err))
		fail(sender, &err, 0);
	if (!sender->sink->stopping) {
		if (sink_state_save_selection(sender->reader.state, sender->sink->name,
					      &sender->sink->selection.text, &err))
			log_line("%s: %s; its lag may be counted wrongly", sender->sink->name,
				 err.text);
		save(sender);
		sender->started = true;
		follow(sender, &batches[0], &batches[1]);
	}
	if (sender->dirty)
		save(sender);
	batch_reader_close(&sender->reader);
	batch_free(&batches[0]);
	batch_free(&batches[1]);
	return NULL;
}

int sender_start(const char *state, struct sink *sink, struct sender **out, struct error *err)
{
	AUTO(free) struct sender *sender = xalloc(sizeof(*sender));
	sigset_t all, before;

	sender->sink = sink;
	sender->reader = (struct batch_reader){ .state = state, .sink = sink };
	sender->max_records = (size_t)sink->batch_records;
	sender->max_bytes = SIZE_MAX;

	/* Signals are the caller's, and a closed connection must be an error and not SIGPIPE. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int ret = pthread_create(&sender->thread, NULL, sender_run, sender);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (ret)
		return error_set(err, -ret, "cannot start a thread for %s: %s", sink->name,
				 strerror(ret));
	*out = MOVE(sender);
	return 0;
}

void sender_hurry(struct sender *sender)
{
	sender->hurried = true;
}

bool sender_has_started(const struct sender *sender)
{
	return sender->started;
}

void sender_free(struct sender *sender)
{
	pthread_join(sender->thread, NULL);
	free(sender);
}
