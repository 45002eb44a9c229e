/* One sandbox's evidence in one signed file, which reads, replays and verifies on its own. */
#pragma once

#include "journal/census.h"

#define DRAFT_SUFFIX ".draft" /* of a bundle that is being written */

/* Appends the checkpoint without what it holds of other sandboxes. Any thread may call it. */
typedef int checkpoint_reducer(const void *checkpoint, size_t len, const char *sandbox_id,
			       struct buf *out, struct error *err);

struct bundle_order {
	const char *folder; /* the journal's */
	const struct sandbox_extent *sandbox;
	const struct signing_key *key; /* NULL: unsigned */
	checkpoint_reducer *reduce; /* NULL: no checkpoint */
};

struct bundle_result {
	int64_t records, bytes;
	int64_t faults; /* in the segments that it was made from */
	struct error first_fault;
};

/* Writes the file whole or not at all. Faults in the journal are noted in it, and are no error. */
int bundle_write(const struct bundle_order *order, const char *path, struct bundle_result *result,
		 struct error *err);
