/* Where a job's output goes: JSON lines to the client that asked, and reports to the collector. */
#pragma once

#include "common/protocol/snapshot_job.h"
#include "common/record/event.h"

struct reporter {
	const char *state;
	int client, collector; /* either may be -1 */
	bool ends_with_client; /* the job changes nothing, so it is pointless once nobody listens */
	const char *doing; /* for progress: "saving" */
	int64_t files, bytes; /* so far */
	int64_t next_tick;
	struct buf lines; /* not yet sent */
};

/* Begins a step, and counts from zero. */
void reporter_step(struct reporter *reporter, const char *doing);
/* Call it often: it shows progress, and tells the collector that the job is not stuck. */
void reporter_tick(struct reporter *reporter);
/* One JSON object for the client. */
void reporter_line(struct reporter *reporter, const struct buf *json);
void reporter_flush(struct reporter *reporter);
/* False if no collector hears it. */
bool reporter_send(struct reporter *reporter, struct snapshot_report *report);

/* Has the collector journal a record, or keeps it for the next collector. */
void reporter_record(struct reporter *reporter, const struct workspace *workspace,
		     struct event *record);
/* Hands over the records that were kept. */
void reporter_send_kept(struct reporter *reporter);
