/*
 * Most of a record's bytes describe its process, and are the same in its next record. A sink can
 * send that description once: a record whose described_in is its own seq has it, and one with a
 * lower number leaves it to that record of the same host. Readers put it back, so nothing is lost.
 *
 * The description is process.invoked, argv, command, cwd, parent and ancestors, and
 * sandbox.workspace, agent and started_by. The journal itself never has described_in.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"

#define DESCRIPTIONS_SENT_MAX 4096
#define DESCRIPTIONS_READ_BYTES (64 << 20)

/* What a sink has sent. It starts out zeroed. */
struct descriptions_sent {
	struct table seqs; /* by the description's hash */
};

/*
 * The record as it is to be sent: without its description if that was sent before. An exec and a
 * record with findings or a request always have theirs. The result may point into the original.
 */
const struct event *described_once(struct descriptions_sent *sent, struct arena *arena,
				   const struct event *event);
/* Later records refer to none of those so far. This also frees it. */
void descriptions_forget(struct descriptions_sent *sent);

/* What a reader has met. It starts out zeroed. */
struct descriptions_read {
	struct table known; /* by host and seq */
	size_t bytes;
	bool told;
};

/*
 * Makes the record what it was in the journal. Each host's records must come by rising seq. Returns
 * false, and leaves the record as it is, if the one that it refers to has not come.
 */
bool described_restore(struct descriptions_read *read, struct arena *arena, struct event *event);
/* The same for whoever goes on to use the record: the first that stays incomplete is logged. */
void described_restore_or_warn(struct descriptions_read *read, struct arena *arena,
			       struct event *event, const char *source);
void descriptions_read_free(struct descriptions_read *read);

/* The record without a description, and without described_in. */
struct event *described_strip(struct arena *arena, const struct event *event);
