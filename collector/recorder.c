#include "collector/recorder.h"

#include "common/base/text.h"

#define FLUSH_DELAY (100 * NS_PER_MS)
#define SYNC_DELAY NS_PER_SEC
#define RETRY_DELAY (250 * NS_PER_MS)
#define MAINTAIN_INTERVAL NS_PER_SEC
#define HELD_FRACTION 8 /* of the ring may wait for a flush */
#define ROTATION_TRIES 16
#define CLOCK_STEP_MIN NS_PER_SEC /* a smaller step back is simply waited out */

/* While the journal fails, enforcing sandboxes are frozen and the ring is left unread. */
static void failure_set(struct recorder *recorder, const struct error *err)
{
	if (err) {
		recorder->failure = *err;
		recorder->flush_due = clock_monotonic_ns() + RETRY_DELAY;
	}
	if (recorder->failing == (err != NULL))
		return;
	recorder->failing = err;
	recorder->changed = true;
	if (err)
		log_line("%s; enforcing sandboxes are frozen until the journal can be written",
			 err->text);
	else
		log_line("the journal can be written again");
}

static void sync_start(struct recorder *recorder)
{
	if (recorder->syncing || recorder->flushed <= recorder->durable ||
	    !journal_has_segment(recorder->journal))
		return;
	recorder->syncing = true;
	recorder->sync_due = 0;
	journal_sync_start(recorder->journal);
}

static void sync_done(void *context, UNUSED uint32_t events)
{
	struct recorder *recorder = context;
	struct error err;

	recorder->changed |= recorder->wanted > recorder->durable;
	recorder->syncing = false;
	if (journal_sync_finish(recorder->journal, &recorder->durable, &err)) {
		failure_set(recorder, &err);
		return;
	}
	if (recorder->failing && !journal_backlog(recorder->journal) &&
	    journal_has_segment(recorder->journal))
		failure_set(recorder, NULL);
	if (recorder->wanted > recorder->durable)
		sync_start(recorder);
	else if (recorder->flushed > recorder->durable)
		recorder->sync_due = clock_monotonic_ns() + SYNC_DELAY;
}

static void ring_release(struct recorder *recorder)
{
	recorder->released = tracer_consumed(recorder->tracer);
	tracer_release(recorder->tracer, recorder->released);
}

int recorder_open(struct recorder *recorder, const char *state, const struct yaml *settings,
		  struct error *err)
{
	int ret = journal_open(state, settings, &recorder->journal, err);
	struct journal_mark mark;

	if (ret)
		return ret;
	journal_set_reducer(recorder->journal, engine_reduce);
	random_hex(recorder->prefix, ID_PREFIX_DIGITS);
	gethostname(recorder->host, sizeof(recorder->host) - 1);
	recorder->seq = journal_last_seq(recorder->journal);
	recorder->flushed = recorder->durable = recorder->seq;
	loop_watch(recorder->loop, journal_sync_fd(recorder->journal), EPOLLIN, sync_done,
		   recorder);
	mark = journal_last_mark(recorder->journal);
	if (mark.ring == tracer_ring_id(recorder->tracer))
		tracer_skip(recorder->tracer, mark.position);
	ring_release(recorder);
	return 0;
}

/* Starts the segment that recorder->checkpoint is for. */
static int segment_start(struct recorder *recorder, struct error *err)
{
	struct buf *checkpoint = &recorder->checkpoint;
	int ret = journal_rotate(recorder->journal, checkpoint->data, checkpoint->len, err);

	/* Records can go on in an old segment. Without one they wait, and so does the checkpoint.
	 */
	if (journal_has_segment(recorder->journal))
		buf_free(checkpoint);
	recorder->rotation_tries = 0;
	if (ret)
		failure_set(recorder, err);
	return ret;
}

int recorder_start(struct recorder *recorder, struct error *err)
{
	int ret;

	buf_truncate(&recorder->checkpoint, 0);
	engine_save(recorder->engine, &recorder->checkpoint);
	ret = segment_start(recorder, err);
	return ret == -ENOSPC || ret == -EDQUOT || ret == -EIO ? 0 : ret;
}

int64_t recorder_now(const struct recorder *recorder)
{
	int64_t now = recorder->ring_time;

	if (!now)
		now = clock_wall_ns() + recorder->ahead;
	return MAX(now, recorder->time);
}

void recorder_clock_update(struct recorder *recorder)
{
	/* The wall clock is read on both sides, so that a delay between readings is no step. */
	int64_t before = clock_wall_ns(), now = clock_monotonic_ns(), after = clock_wall_ns();
	int64_t known = recorder->ahead, ahead;
	AUTO(buf_free) struct buf reason = { 0 };

	recorder->epoch = MAX(recorder->epoch, MAX(before, recorder->time) - now);
	ahead = recorder->epoch + now - after;
	if (llabs(ahead - known) < CLOCK_STEP_MIN)
		return;
	recorder->ahead = ahead < CLOCK_STEP_MIN ? 0 : ahead;
	if (ahead < known)
		return;
	buf_add_str(&reason, "the clock was set back, so the times of records run ");
	duration_format(&reason, ahead);
	buf_add_str(&reason, " ahead of it until no sandbox is live");
	recorder_gap(recorder, NULL, reason.data);
}

void recorder_clock_reset(struct recorder *recorder)
{
	recorder->epoch = recorder->ahead = 0;
	recorder->time = MIN(recorder->time, clock_wall_ns());
}

static void id_format(const struct recorder *recorder, char id[EVENT_ID_SIZE])
{
	id = mempcpy(id, recorder->prefix, ID_PREFIX_DIGITS);
	*id++ = '-';
	*decimal_put(id, recorder->seq) = '\0';
}

void recorder_write(struct recorder *recorder, struct event *event, char id[EVENT_ID_SIZE],
		    struct decision *decision)
{
	event->time = event->time ? MAX(event->time, recorder->time) : recorder_now(recorder);
	recorder->time = event->time;
	event->seq = ++recorder->seq;
	id_format(recorder, id);
	event->id = id;
	event->host = recorder->host;
	engine_decide(recorder->engine, event, decision);
	journal_append(recorder->journal, event);
	recorder->kinds[event->kind]++;
	recorder->actions[event->action]++;
	if (!recorder->flush_due)
		recorder->flush_due = clock_monotonic_ns() + FLUSH_DELAY;
}

void recorder_note(struct recorder *recorder, struct event *event)
{
	struct decision decision;
	char id[EVENT_ID_SIZE];

	recorder_write(recorder, event, id, &decision);
	event->id = NULL;
}

void recorder_gap(struct recorder *recorder, const struct sandbox_info *sandbox, const char *reason)
{
	if (sandbox)
		log_line("%s: %s", sandbox->name, reason);
	else
		log_line("%s", reason);
	recorder_note(recorder, &(struct event){ .kind = KIND_GAP,
						 .op = OP_MISSING,
						 .sandbox = sandbox,
						 .reason = reason });
}

static bool block_write(struct recorder *recorder)
{
	struct journal_mark mark = { tracer_ring_id(recorder->tracer),
				     tracer_consumed(recorder->tracer) };
	struct error err;

	if (!journal_has_segment(recorder->journal) && segment_start(recorder, &err))
		return false;
	/* A rotation that was under way has lost its place: its checkpoint lacks these records. */
	buf_free(&recorder->checkpoint);
	if (journal_flush(recorder->journal, mark, &err)) {
		failure_set(recorder, &err);
		return false;
	}
	recorder->flushed = recorder->seq;
	recorder->flush_due = 0;
	if (!recorder->sync_due)
		recorder->sync_due = clock_monotonic_ns() + SYNC_DELAY;
	return true;
}

void recorder_flush(struct recorder *recorder)
{
	if (!recorder->failing && recorder->flushed < recorder->seq)
		block_write(recorder);
}

int64_t recorder_commit(struct recorder *recorder)
{
	recorder_flush(recorder);
	recorder->wanted = recorder->seq;
	sync_start(recorder);
	return recorder->wanted;
}

static void notices_record(struct recorder *recorder)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct event notice = { 0 };

	for (; journal_take_notice(recorder->journal, &arena, &notice);
	     notice = (struct event){ 0 })
		recorder_note(recorder, &notice);
}

/* The journal works again once a block has been written and synced. */
static void failure_retry(struct recorder *recorder)
{
	if (!block_write(recorder))
		return;
	if (recorder->flushed > recorder->durable)
		sync_start(recorder);
	else
		failure_set(recorder, NULL);
}

/*
 * A segment must be on disk before the next exists. The loop does not wait for that: it keeps new
 * records in memory meanwhile. If one has to be flushed, the rotation is tried again later.
 */
static void rotation_advance(struct recorder *recorder)
{
	struct error err;

	if (!recorder->checkpoint.len) {
		if (recorder->flushed < recorder->seq || !journal_segment_full(recorder->journal))
			return;
		engine_save(recorder->engine, &recorder->checkpoint);
		recorder->rotation_tries++;
		if (journal_seal(recorder->journal, &err)) {
			failure_set(recorder, &err);
			return;
		}
		journal_sync_start(recorder->journal);
	}
	/* A segment cannot grow for ever, so in the end the loop does wait. */
	if (!journal_is_settled(recorder->journal) && recorder->rotation_tries < ROTATION_TRIES)
		return;
	segment_start(recorder, &err);
	notices_record(recorder);
}

int64_t recorder_poll(struct recorder *recorder, int64_t now)
{
	uint64_t held = tracer_consumed(recorder->tracer) - recorder->released;
	bool due = recorder->flush_due && now >= recorder->flush_due;
	bool full = journal_block_full(recorder->journal) && !recorder->checkpoint.len;
	int64_t next;

	if (recorder->failing && due)
		failure_retry(recorder);
	else if (due || full || held > tracer_ring_size(recorder->tracer) / HELD_FRACTION)
		recorder_flush(recorder);
	if (recorder->flushed == recorder->seq)
		ring_release(recorder);
	if (!recorder->failing)
		rotation_advance(recorder);
	if (recorder->sync_due && now >= recorder->sync_due) {
		recorder->sync_due = 0;
		sync_start(recorder);
	}
	if (now >= recorder->maintain_due) {
		recorder->maintain_due = now + MAINTAIN_INTERVAL;
		journal_maintain(recorder->journal);
		notices_record(recorder);
	}
	next = recorder->maintain_due;
	if (recorder->flush_due)
		next = MIN(next, recorder->flush_due);
	if (recorder->sync_due)
		next = MIN(next, recorder->sync_due);
	return next;
}

bool recorder_mend(struct recorder *recorder)
{
	struct error err;

	if (!journal_notice_loss(recorder->journal))
		return false;
	error_set(
		&recorder->loss, 0,
		"the journal was deleted or replaced under the collector, which began it again: records up to seq %lld may be lost",
		(long long)recorder->seq);
	recorder->flushed = recorder->seq;
	recorder_start(recorder, &err);
	recorder_gap(recorder, NULL, recorder->loss.text);
	recorder_commit(recorder);
	return true;
}

void recorder_close(struct recorder *recorder)
{
	if (!recorder->journal)
		return;
	/* The last seal is a record too, so that the sinks get it. */
	if (recorder->kinds[KIND_CONFIG] && block_write(recorder)) {
		journal_seal(recorder->journal, NULL);
		notices_record(recorder);
		if (block_write(recorder))
			ring_release(recorder);
	}
	loop_forget(recorder->loop, journal_sync_fd(recorder->journal));
	journal_close(MOVE(recorder->journal));
	buf_free(&recorder->checkpoint);
	/* Closing has synced whatever was flushed. */
	recorder->durable = recorder->flushed;
}
