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
/* On a follower that has read nothing yet: the record with that id, if it has findings. */
const struct event *follower_find_findings(struct follower *follower, const char *id);
void follower_close(struct follower *follower);

/* The seq in a record's id, or -1. */
int64_t record_id_seq(const char *id);

static inline void follower_close_auto(struct follower *follower)
{
	follower_close(follower);
}
