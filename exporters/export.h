/* Ships the journal to the configured sinks, each from its own cursor on its own thread. */
#pragma once

#include "common/config.h"

struct exporters;

/* Parses the "exporters" section and reads its secrets. It connects to nothing. */
int exporters_new(const char *state, const struct config *config, struct exporters **out,
		  struct error *err);
/* Follows the journal until exporters_free(). */
int exporters_start(struct exporters *exporters, struct error *err);
/* Waits until each sink has all that is on disk, or has made no progress for patience_ns. */
int exporters_drain(struct exporters *exporters, int64_t patience_ns, struct error *err);
void exporters_free(struct exporters *exporters);
DEFINE_AUTO(struct exporters *, exporters_free)

/*
 * From the state folder, for any process: a JSON array of
 * {name, type, seq, lag, delivered, rejected, errors, last_error, updated}.
 */
void exporters_status(const char *state, struct buf *json);
