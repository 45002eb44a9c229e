/*
 * Reads the journal for one sink and fills its batches. Sequence numbers have no holes, so a jump
 * means that records are gone, and the sink gets a gap record whatever it selects.
 */
#pragma once

#include "exporters/ledger.h"
#include "exporters/sink.h"

struct feed {
	const char *state;
	const struct sink *sink;
	struct reader *reader; /* NULL until the journal could be opened */
	int64_t seq; /* the last record read */
	bool damaged; /* since that record */
	bool told_of_cut;
};

/* Starts after the position, or from zero if that is a position in another journal. */
int feed_open(struct feed *feed, struct position *position, struct error *err);
void feed_close(struct feed *feed);
/* Resets the batch, fills it with what is on disk now, and seals it, also when it then fails. */
int feed_fill(struct feed *feed, struct batch *batch, struct error *err);
void feed_wait(struct feed *feed, int timeout_ms);
