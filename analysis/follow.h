/* Reads records for a view: it opens once there is a journal, and passes over what is no record. */
#pragma once

#include "journal/reader.h"

/* Lets long reading end early, once nobody waits for its result. */
struct cancel {
	bool (*is_wanted)(void *context);
	void *context;
	unsigned int records; /* read since it was last asked */
};

struct follower {
	const char *path;
	struct reader_query query;
	struct reader *reader;
	struct cancel *cancel; /* may be NULL */
	int64_t damaged; /* places that could not be read */
};

/* Returns 1 with the next record, 0 if there is none for now, -ECANCELED, or another error. */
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
