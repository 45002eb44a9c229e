/* What a reader is asked for, and what it can come upon. */
#pragma once

#include "common/record/event.h"

struct summary;

/* Turns a JSON document into the record that it holds, as event_from_value() does. */
typedef int record_decoder(struct arena *arena, const struct cJSON *document, struct event *event,
			   struct error *err);

/* Zeroes select everything. Blocks that cannot match are skipped unread. */
struct reader_query {
	int64_t after_seq;
	int64_t before_seq; /* reading ends there */
	int64_t since, until; /* both inclusive */
	const char *sandbox; /* as sandbox_is_called() takes it */
	bool with_global; /* with sandbox: also the records that have none */
	uint32_t kinds; /* a mask of 1 << kind */
	bool findings;
	int64_t first_segment; /* start at this segment's checkpoint */
	bool last_segment; /* start at the newest checkpoint */
	bool durable; /* yield only what is synced, syncing it if need be */
	record_decoder *decode; /* for JSON text; NULL reads only the native format */
};

enum reader_item {
	READER_END, /* for now: a journal may grow, so the caller may ask again */
	READER_EVENT,
	READER_CHECKPOINT, /* at the start of each segment, and of a bundle */
	READER_DAMAGE, /* err says where; reading goes on after it */
};

/* Whether a reader with this query would yield the record. */
bool reader_selects(const struct reader_query *query, const struct event *event);

/* The same in steps, so that a block or a record need not be unpacked to be passed over. */
bool query_selects_block(const struct reader_query *query, struct summary *summary);
bool query_selects_place(const struct reader_query *query, int64_t seq, int64_t time,
			 const struct sandbox_info *sandbox);
bool query_selects_content(const struct reader_query *query, const struct event *event);
