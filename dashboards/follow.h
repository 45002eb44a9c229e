/* A journal reader for views: it opens once there is a journal, and passes over what is no record.
 */
#pragma once

#include "journal/reader.h"

struct follower {
	const char *path;
	struct reader_query query;
	struct reader *reader;
	int64_t damaged; /* places that could not be read */
};

/* Returns 1 with the next record, 0 if there is none for now, or a negative errno. */
int follower_next(struct follower *follower, struct event **event, struct error *err);
void follower_close(struct follower *follower);

static inline void follower_close_auto(struct follower *follower)
{
	follower_close(follower);
}
