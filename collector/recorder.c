#include "collector/parts.h"

#define FLUSH_DELAY (100 * NS_PER_MS)
#define SYNC_DELAY NS_PER_SEC
#define RETRY_DELAY (250 * NS_PER_MS)
#define MAINTAIN_INTERVAL NS_PER_SEC

/* While the journal fails, enforcing sandboxes are frozen and the ring is left unread. */
static void failure_set(struct collector *collector, const struct error *err)
{
	struct recorder *recorder = &collector->recorder;

	if (err) {
		recorder->failure = *err;
		recorder->flush_due = clock_monotonic_ns() + RETRY_DELAY;
	}
	if (recorder->failing == (err != NULL))
		return;
	recorder->failing = err;
	if (err)
		log_line("%s; enforcing sandboxes are frozen until the journal can be written",
			 err->text);
	else
		log_line("the journal can be written again");
	intake_listen(collector);
	sandboxes_enforce(collector);
	server_wake(collector);
}

static void sync_start(struct recorder *recorder)
{
	if (recorder->syncing || recorder->flushed <= recorder->durable)
		return;
	recorder->syncing = true;
	recorder->sync_due = 0;
	journal_sync_start(recorder->journal);
}

static void sync_done(void *context, UNUSED uint32_t events)
{
	struct collector *collector = context;
	struct recorder *recorder = &collector->recorder;
	bool awaited = recorder->wanted > recorder->durable;
	struct error err;
	int ret = journal_sync_finish(recorder->journal, &recorder->durable, &err);

	recorder->syncing = false;
	if (ret) {
		failure_set(collector, &err);
		return;
	}
	if (recorder->failing && !journal_backlog(recorder->journal))
		failure_set(collector, NULL);
	if (recorder->wanted > recorder->durable)
		sync_start(recorder);
	else if (recorder->flushed > recorder->durable)
		recorder->sync_due = clock_monotonic_ns() + SYNC_DELAY;
	if (awaited) {
		sandboxes_enforce(collector);
		server_wake(collector);
	}
}

int recorder_open(struct collector *collector, struct error *err)
{
	struct recorder *recorder = &collector->recorder;
	int ret = journal_open(collector->options->state, collector->settings->config->journal,
			       &recorder->journal, err);

	if (ret)
		return ret;
	journal_set_reducer(recorder->journal, engine_reduce);
	random_hex(recorder->prefix, ID_PREFIX_DIGITS);
	gethostname(recorder->host, sizeof(recorder->host) - 1);
	recorder->seq = journal_last_seq(recorder->journal);
	recorder->flushed = recorder->durable = recorder->seq;
	loop_watch(&collector->loop, journal_sync_fd(recorder->journal), EPOLLIN, sync_done,
		   collector);
	return 0;
}

int recorder_start(struct collector *collector, struct error *err)
{
	AUTO(buf_free) struct buf checkpoint = { 0 };

	engine_save(collector->engine, &checkpoint);
	return journal_rotate(collector->recorder.journal, checkpoint.data, checkpoint.len, err);
}

int64_t recorder_now(const struct recorder *recorder)
{
	int64_t now = recorder->clock ? recorder->clock : clock_wall_ns();

	return MAX(now, recorder->time);
}

static void id_format(const struct recorder *recorder, char id[EVENT_ID_SIZE])
{
	char digits[20], *at = digits + sizeof(digits);

	for (uint64_t rest = recorder->seq; rest; rest /= 10)
		*--at = (char)('0' + rest % 10);
	id = mempcpy(id, recorder->prefix, ID_PREFIX_DIGITS);
	*id++ = '-';
	*(char *)mempcpy(id, at, digits + sizeof(digits) - at) = '\0';
}

void recorder_write(struct collector *collector, struct event *event, char id[EVENT_ID_SIZE],
		    struct decision *decision)
{
	struct recorder *recorder = &collector->recorder;

	event->time = event->time ? MAX(event->time, recorder->time) : recorder_now(recorder);
	recorder->time = event->time;
	event->seq = ++recorder->seq;
	id_format(recorder, id);
	event->id = id;
	event->host = recorder->host;
	engine_decide(collector->engine, event, decision);
	journal_append(recorder->journal, event);
	recorder->kinds[event->kind]++;
	recorder->actions[event->action]++;
	if (!recorder->flush_due)
		recorder->flush_due = clock_monotonic_ns() + FLUSH_DELAY;
}

void recorder_note(struct collector *collector, struct event *event)
{
	struct decision decision;
	char id[EVENT_ID_SIZE];

	recorder_write(collector, event, id, &decision);
	event->id = NULL;
}

static bool block_write(struct collector *collector)
{
	struct recorder *recorder = &collector->recorder;
	struct journal_mark mark = { tracer_ring_id(collector->tracer),
				     tracer_consumed(collector->tracer) };
	struct error err;

	if (journal_flush(recorder->journal, mark, &err)) {
		failure_set(collector, &err);
		return false;
	}
	recorder->flushed = recorder->seq;
	recorder->flush_due = 0;
	if (!recorder->sync_due)
		recorder->sync_due = clock_monotonic_ns() + SYNC_DELAY;
	return true;
}

void recorder_flush(struct collector *collector)
{
	if (!collector->recorder.failing && collector->recorder.flushed < collector->recorder.seq)
		block_write(collector);
}

int64_t recorder_commit(struct collector *collector)
{
	struct recorder *recorder = &collector->recorder;

	recorder_flush(collector);
	recorder->wanted = recorder->seq;
	sync_start(recorder);
	return recorder->wanted;
}

static void notices_record(struct collector *collector)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct event notice = { 0 };

	for (; journal_take_notice(collector->recorder.journal, &arena, &notice);
	     notice = (struct event){ 0 })
		recorder_note(collector, &notice);
}

/* The journal works again once a block has been written and synced. */
static void failure_retry(struct collector *collector)
{
	struct recorder *recorder = &collector->recorder;

	if (!block_write(collector))
		return;
	if (recorder->flushed > recorder->durable)
		sync_start(recorder);
	else
		failure_set(collector, NULL);
}

static void segment_end(struct collector *collector)
{
	struct error err;

	if (recorder_start(collector, &err))
		failure_set(collector, &err);
	notices_record(collector);
}

int64_t recorder_poll(struct collector *collector, int64_t now)
{
	struct recorder *recorder = &collector->recorder;
	bool due = recorder->flush_due && now >= recorder->flush_due;
	int64_t next;

	if (recorder->failing && due)
		failure_retry(collector);
	else if (due || journal_block_full(recorder->journal) || intake_holds_space(collector))
		recorder_flush(collector);
	if (recorder->flushed == recorder->seq) {
		intake_release(collector);
		if (!recorder->failing && journal_segment_full(recorder->journal))
			segment_end(collector);
	}
	if (recorder->sync_due && now >= recorder->sync_due) {
		recorder->sync_due = 0;
		sync_start(recorder);
	}
	if (now >= recorder->maintain_due) {
		recorder->maintain_due = now + MAINTAIN_INTERVAL;
		journal_maintain(recorder->journal);
		notices_record(collector);
	}
	next = recorder->maintain_due;
	if (recorder->flush_due)
		next = MIN(next, recorder->flush_due);
	return recorder->sync_due ? MIN(next, recorder->sync_due) : next;
}

void recorder_close(struct collector *collector)
{
	struct recorder *recorder = &collector->recorder;

	buf_free(&recorder->path);
	buf_free(&recorder->from);
	if (!recorder->journal)
		return;
	/* The last seal is a record too, so that the sinks get it. */
	if (recorder->kinds[KIND_CONFIG] && block_write(collector)) {
		journal_seal(recorder->journal, NULL);
		notices_record(collector);
		if (block_write(collector))
			intake_release(collector);
	}
	loop_forget(&collector->loop, journal_sync_fd(recorder->journal));
	journal_close(MOVE(recorder->journal));
}
