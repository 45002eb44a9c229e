/* Which sandboxes a journal holds and where, from the summaries of its blocks alone. */
#pragma once

#include "journal/folder.h"

struct sandbox_extent {
	const char *id, *name;
	const char *container; /* its short id, or NULL */
	int64_t first_segment, last_segment;
	int64_t first_seq, last_seq; /* of the blocks that have it */
	struct tally tally;
};

/* It starts out zeroed. */
struct census {
	struct table sandboxes; /* id to struct sandbox_extent, in order of appearance */
	struct arena arena;
	struct tally tally;
	int64_t first_seq, last_seq;
};

/* Adds a segment that is later than those before. */
int census_add(struct census *census, const char *folder, int64_t segment, struct error *err);
void census_free(struct census *census);

static inline void census_free_auto(struct census *census)
{
	census_free(census);
}
