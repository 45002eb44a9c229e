#include "exporters/batch_reader.h"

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

int batch_reader_open(struct batch_reader *self, struct position *position, struct error *err)
{
	if (!in_this_journal(self->state, position)) {
		log_line(
			"%s: the journal is not the one that its cursor was in; sending it from the start",
			self->sink->name);
		position->seq = 0;
		position->id[0] = '\0';
	}
	self->seq = position->seq;
	return reader_open(self->state,
			   &(struct reader_query){ .after_seq = position->seq, .durable = true },
			   &self->reader, err);
}

void batch_reader_close(struct batch_reader *self)
{
	if (self->reader)
		reader_close(MOVE(self->reader));
	descriptions_forget(&self->descriptions);
}

static void add(struct batch_reader *self, struct batch *batch, const struct event *event)
{
	const struct sink *sink = self->sink;
	AUTO(arena_free) struct arena arena = { 0 };
	size_t start = batch->lines.len;

	if (sink->describe_once)
		event = described_once(&self->descriptions, &arena, event);

	bool cut = sink_write(sink, &batch->lines, event);

	/* A description that was cut cannot stand for a whole one. */
	if (cut && event->described_in == event->seq)
		descriptions_forget(&self->descriptions);
	batch_add(batch, event, start);

	struct record *record = &batch->records[batch->count - 1];

	if (cut && record->len > (size_t)sink->max_record_size) {
		record_refuse(record,
			      "too large: %zu bytes even when cut, and max_record_size is %lld",
			      record->len, (long long)sink->max_record_size);
	} else if (cut && !self->told_of_cut) {
		self->told_of_cut = true;
		log_line(
			"%s: record %s is too large, so it and others like it are cut to %lld bytes and marked truncated; raise max_record_size if the receiver takes more",
			sink->name, record->id, (long long)sink->max_record_size);
	}
}

/* Everything in it follows from the missing range, so that a repeat is the same record. */
static void add_gap(struct batch_reader *self, struct batch *batch, const struct event *next)
{
	AUTO(free) char *id = xprintf("%s-gap%lld", next->id ?: "", (long long)self->seq + 1);
	AUTO(buf_free) struct buf detail = { 0 };

	json_open(&detail, NULL);
	json_str(&detail, "sink", self->sink->name);
	json_int(&detail, "first_seq", self->seq + 1);
	json_int(&detail, "last_seq", next->seq - 1);
	json_close(&detail);

	struct event gap = {
		.id = id,
		.seq = next->seq - 1,
		.time = next->time,
		.host = next->host,
		.kind = KIND_GAP,
		.op = self->damaged ? OP_LOST : OP_EXPIRED,
		.count = next->seq - 1 - self->seq,
		.reason = self->damaged ?
				  "the journal was damaged before this sink had the records" :
				  "retention removed the records before this sink had them",
		.detail = detail.data,
	};

	log_line("%s: a gap of %lld records: %s", self->sink->name, (long long)gap.count,
		 gap.reason);
	add(self, batch, &gap);
}

static void take(struct batch_reader *self, struct batch *batch, const struct event *event)
{
	if (event->seq <= self->seq)
		return;
	if (event->seq > self->seq + 1)
		add_gap(self, batch, event);
	if (sink_selection_matches(&self->sink->selection, event))
		add(self, batch, event);
	/* So that the records under one seal can be verified without any before them. */
	if (event->op == OP_SEAL)
		descriptions_forget(&self->descriptions);
	self->damaged = false;
	self->seq = batch->last_seq = event->seq;
	buf_truncate(&batch->last_id, 0);
	buf_add_str(&batch->last_id, event->id ?: "");
}

static bool is_full(const struct sink *sink, const struct batch *batch)
{
	return batch->count >= (size_t)sink->batch_records ||
	       batch->lines.len >= (size_t)sink->batch_bytes;
}

int batch_reader_fill(struct batch_reader *self, struct batch *batch, struct error *err)
{
	int item = READER_EVENT;

	batch_reset(batch);
	for (int read = 0; read < READ_MAX && item > 0 && !is_full(self->sink, batch); read++) {
		struct event *event;

		item = reader_next(self->reader, &event, err);
		if (item == READER_EVENT) {
			take(self, batch, event);
		} else if (item == READER_DAMAGE) {
			log_line("%s: %s", self->sink->name, err->text);
			self->damaged = true;
		}
	}
	batch_seal(batch);
	return MIN(item, 0);
}

void batch_reader_wait(struct batch_reader *self, int timeout_ms)
{
	reader_wait(self->reader, timeout_ms);
}
