#include "exporters/feed.h"

#include "common/base/json.h"
#include "journal/reader.h"

/* Records read for one batch: it bounds how long a sink that selects little is not heard from. */
#define READ_MAX 100000

static bool in_this_journal(const char *state, const struct position *position)
{
	struct reader_query query = { .after_seq = position->seq - 1 };
	AUTO(reader_close) struct reader *reader = NULL;
	struct event *event = NULL;
	struct error ignored;
	int item;

	if (!position->seq || reader_open(state, &query, &reader, &ignored))
		return true;
	do
		item = reader_next(reader, &event, &ignored);
	while (item == READER_CHECKPOINT);
	if (item != READER_EVENT)
		return item != READER_END;
	return event->seq != position->seq || !*position->id || streq(event->id, position->id);
}

int feed_open(struct feed *feed, struct position *position, struct error *err)
{
	if (!in_this_journal(feed->state, position)) {
		log_line(
			"%s: the journal is not the one that its cursor was in; sending it from the start",
			feed->sink->name);
		position->seq = 0;
		position->id[0] = '\0';
	}
	feed->seq = position->seq;
	return reader_open(feed->state,
			   &(struct reader_query){ .after_seq = position->seq, .durable = true },
			   &feed->reader, err);
}

void feed_close(struct feed *feed)
{
	if (feed->reader)
		reader_close(MOVE(feed->reader));
}

static void add(struct feed *feed, struct batch *batch, const struct event *event)
{
	const struct sink *sink = feed->sink;
	size_t start = batch->lines.len;
	bool cut = sink_write(sink, &batch->lines, event);

	batch_add(batch, event, start);

	struct record *record = &batch->records[batch->count - 1];

	if (cut && record->len > (size_t)sink->max_record_size) {
		record_refuse(record,
			      "too large: %zu bytes even when cut, and max_record_size is %lld",
			      record->len, (long long)sink->max_record_size);
	} else if (cut && !feed->told_of_cut) {
		feed->told_of_cut = true;
		log_line(
			"%s: record %s is too large, so it and others like it are cut to %lld bytes and marked truncated; raise max_record_size if the receiver takes more",
			sink->name, record->id, (long long)sink->max_record_size);
	}
}

/* Everything in it follows from the missing range, so that a repeat is the same record. */
static void add_gap(struct feed *feed, struct batch *batch, const struct event *next)
{
	AUTO(free) char *id = xprintf("%s-gap%lld", next->id ?: "", (long long)feed->seq + 1);
	AUTO(buf_free) struct buf detail = { 0 };

	json_open(&detail, NULL);
	json_str(&detail, "sink", feed->sink->name);
	json_int(&detail, "first_seq", feed->seq + 1);
	json_int(&detail, "last_seq", next->seq - 1);
	json_close(&detail);

	struct event gap = {
		.id = id,
		.seq = next->seq - 1,
		.time = next->time,
		.host = next->host,
		.kind = KIND_GAP,
		.op = feed->damaged ? OP_LOST : OP_EXPIRED,
		.count = next->seq - 1 - feed->seq,
		.reason = feed->damaged ?
				  "the journal was damaged before this sink had the records" :
				  "retention removed the records before this sink had them",
		.detail = detail.data,
	};

	log_line("%s: a gap of %lld records: %s", feed->sink->name, (long long)gap.count,
		 gap.reason);
	add(feed, batch, &gap);
}

static void take(struct feed *feed, struct batch *batch, const struct event *event)
{
	if (event->seq <= feed->seq)
		return;
	if (event->seq > feed->seq + 1)
		add_gap(feed, batch, event);
	if (sink_selection_matches(&feed->sink->selection, event))
		add(feed, batch, event);
	feed->damaged = false;
	feed->seq = batch->last_seq = event->seq;
	buf_truncate(&batch->last_id, 0);
	buf_add_str(&batch->last_id, event->id ?: "");
}

static bool is_full(const struct sink *sink, const struct batch *batch)
{
	return batch->count >= (size_t)sink->batch_records ||
	       batch->lines.len >= (size_t)sink->batch_bytes;
}

int feed_fill(struct feed *feed, struct batch *batch, struct error *err)
{
	int item = READER_EVENT;

	batch_reset(batch);
	for (int read = 0; read < READ_MAX && item > 0 && !is_full(feed->sink, batch); read++) {
		struct event *event;

		item = reader_next(feed->reader, &event, err);
		if (item == READER_EVENT) {
			take(feed, batch, event);
		} else if (item == READER_DAMAGE) {
			log_line("%s: %s", feed->sink->name, err->text);
			feed->damaged = true;
		}
	}
	batch_seal(batch);
	return MIN(item, 0);
}

void feed_wait(struct feed *feed, int timeout_ms)
{
	reader_wait(feed->reader, timeout_ms);
}
