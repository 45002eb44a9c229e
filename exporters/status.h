/* How far each sink is. All of it is read from the state folder, so any process can ask. */
#pragma once

#include "exporters/selection.h"
#include "exporters/sink_state.h"

#define LAG_READ_MAX 500000

struct sink_status {
	struct position position;
	int64_t lag; /* the selected records that it does not have yet */
	bool lag_at_most; /* what follows the first LAG_READ_MAX records was counted unread */
};

/* last_seq is the journal's. With a NULL selection, that which the sink last ran with is taken. */
void sink_status_read(const char *state, const char *name, const struct sink_selection *selection,
		      int64_t last_seq, struct sink_status *status);
/*
 * Writes {name, type, seq, lag, lag_at_most, delivered, rejected, errors, last_error, updated}.
 * last_error is there only while the sink is failing, and lag_at_most only if it is true.
 */
void sink_status_to_json(struct buf *json, const char *name, const struct sink_status *status);

/* A JSON array of those objects, for all sinks. */
void exporters_status(const char *state, struct buf *json);

/*
 * For the end of "run": logs a line for each sink that is failing while records wait for it.
 * config_path may be NULL. A caller that may not read the state folder learns nothing.
 */
void exporters_warn_undelivered(const char *state, const char *config_path);
