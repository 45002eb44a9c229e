/*
 * Reads the journal for one sink and fills its batches. Sequence numbers have no holes, so a jump
 * means that records are gone, and the sink gets a gap record whatever it selects.
 */
#pragma once

#include "common/record/described.h"
#include "exporters/sink.h"
#include "exporters/sink_state.h"

struct batch_reader {
	const char *state;
	const struct sink *sink;
	struct reader *reader; /* NULL until the journal could be opened */
	int64_t seq; /* the last record read */
	bool damaged; /* since that record */
	bool told_of_cut;
	struct descriptions_sent descriptions;
};

/* Starts after the position, or from zero if that is a position in another journal. */
int batch_reader_open(struct batch_reader *self, struct position *position, struct error *err);
void batch_reader_close(struct batch_reader *self);
/* Resets the batch, fills it with what is on disk now, and seals it, also when it then fails. */
int batch_reader_fill(struct batch_reader *self, struct batch *batch, struct error *err);
void batch_reader_wait(struct batch_reader *self, int timeout_ms);
