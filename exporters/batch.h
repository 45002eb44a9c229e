/* A run of the journal on its way to one sink: the selected records, formatted. */
#pragma once

#include "common/record/event.h"

enum record_state {
	RECORD_PENDING,
	RECORD_ACCEPTED,
	RECORD_REFUSED, /* for good, for the reason in refusal */
};

/* One formatted record, and what protocols put around it. Its strings are never NULL. */
struct record {
	const char *data; /* one line; a newline follows it */
	size_t len;
	const char *id, *host, *sandbox_id;
	int64_t time;
	enum kind kind;
	enum level level;
	enum record_state state;
	char *refusal;
};

struct batch {
	struct buf lines;
	struct arena arena;
	struct record *records;
	struct record **pending; /* once sealed */
	size_t count, room;
	/* The last record that was read for it, selected or not; a zero seq if there was none. */
	int64_t last_seq;
	struct buf last_id;
};

/* Takes what was appended to lines from offset start as the event's record. */
void batch_add(struct batch *batch, const struct event *event, size_t start);
/* Ends the adding: only now do the records point at their lines. */
void batch_seal(struct batch *batch);
void batch_reset(struct batch *batch);
void batch_free(struct batch *batch);

PRINTF(2, 3) void record_refuse(struct record *record, const char *fmt, ...);
