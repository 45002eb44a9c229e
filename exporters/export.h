/* Ships the journal to the configured sinks, each from its own cursor on its own thread. */
#pragma once

#include "common/protocol/config.h"
#include "exporters/status.h"

struct exporters;

/* Parses the "exporters" section and reads its secrets. It connects to nothing. */
int exporters_new(const char *state, const struct config *config, struct exporters **out,
		  struct error *err);
/* The sinks' names, in the order of the configuration. */
struct strlist exporters_names(const struct exporters *exporters);
/* Before starting: leaves out every sink but those with these names or types. */
int exporters_keep(struct exporters *exporters, struct strlist wanted, struct error *err);
/* Before starting: makes each sink go on from record seq. -EAGAIN if another process serves it. */
int exporters_seek(struct exporters *exporters, int64_t seq, struct error *err);
/* Follows the journal until exporters_free(). */
int exporters_start(struct exporters *exporters, struct error *err);
/*
 * Waits until each sink has all that is on disk, or has made no progress for patience_ns, whichever
 * process serves it. It starts the exporters if need be. -ETIMEDOUT names a sink that is behind.
 */
int exporters_drain(struct exporters *exporters, int64_t patience_ns, struct error *err);
void exporters_free(struct exporters *exporters);
DEFINE_AUTO(struct exporters *, exporters_free)

/* The status of a sink in exporters_names(), with its lag by the selection as it is configured. */
void exporters_sink_status(const struct exporters *exporters, const char *name, int64_t last_seq,
			   struct sink_status *status);
