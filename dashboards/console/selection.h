/* Which records a request asks for: the query parameters of /events and /stream. */
#pragma once

#include "dashboards/console/server.h"
#include "journal/filter.h"
#include "journal/reader.h"

#define SELECTION_DEFAULT_LIMIT 1000
#define SELECTION_MAX_LIMIT 10000

struct selection {
	struct arena arena;
	struct reader_query query; /* the part that the reader applies */
	struct conditions conditions;
	const char *text; /* to be found anywhere, in any case */
	int64_t before, limit;
	bool brief; /* without what every program does all the time */
	bool outcomes; /* each call comes with what became of it */
	bool newest_first;
	bool after_given;
	struct cancel *cancel;
	struct buf scratch;
};

/* selection starts out zeroed, and is to be freed also after a failure. */
int selection_parse(struct exchange *exchange, struct selection *selection);
/* For a record that the reader has let through. */
bool selection_matches(struct selection *selection, const struct event *event);
void selection_free(struct selection *selection);

static inline void selection_free_auto(struct selection *selection)
{
	selection_free(selection);
}
